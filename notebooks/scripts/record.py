"""Record the tutorials: ask the embedded models, and save their replies and the outputs.

Only what `recording.jsonl` and `build/recording` lack is asked, unless `--fresh` is given.
"""

import argparse
import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbclient
import nbformat

from cascade_nb.replay.recording import export_recording
from cascade_nb.replay.store import Store

FOLDER = Path(__file__).resolve().parents[1]
SCRATCH = FOLDER.parent / "build" / "recording"
RECORDING = "recording.jsonl"
TUTORIALS = sorted(FOLDER.glob("*.ipynb"))


def copy_beside(folder: Path) -> None:
    for file in (*FOLDER.glob("*.py"), *FOLDER.glob("*.csv"), FOLDER / RECORDING):
        shutil.copy(file, folder)


def execute(notebook: nbformat.NotebookNode, folder: Path, mode: str) -> None:
    os.environ["CASCADE_REPLAY"] = mode
    nbclient.execute(notebook, cwd=str(folder), record_timing=False, coalesce_streams=True)


def ask(path: Path) -> list[str]:
    """Runs a tutorial with the models at hand, and returns the replies that it used."""
    print(f"{path.name}: asking", flush=True)
    notebook, used = nbformat.read(path, 4), SCRATCH / f"{path.stem}.jsonl"
    export = f"%cascade replay export {used.name} --overwrite"
    notebook.cells.append(nbformat.v4.new_code_cell(export))
    execute(notebook, SCRATCH, "auto")
    return used.read_text().splitlines(True)


def record(paths: list[Path], fresh: bool) -> None:
    """Replies that no tutorial uses are dropped only when all of them are recorded."""
    if fresh:
        shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    copy_beside(SCRATCH)
    if fresh:
        (SCRATCH / RECORDING).unlink()
        export_recording(Store(SCRATCH / "empty.sqlite"), SCRATCH / RECORDING)
    lines = [] if paths == TUTORIALS else (FOLDER / RECORDING).read_text().splitlines(True)
    lines += [line for path in paths for line in ask(path)]
    (FOLDER / RECORDING).write_text("".join(dict.fromkeys(lines)))


def save_outputs(path: Path) -> None:
    """The saved outputs are those of a replay in a new folder, which is what a reader gets."""
    print(f"{path.name}: replaying", flush=True)
    notebook = nbformat.read(path, 4)
    with tempfile.TemporaryDirectory() as folder:
        copy_beside(Path(folder))
        execute(notebook, Path(folder), "only")
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", help="only these tutorials, such as 03")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--fresh", action="store_true", help="ask every question again")
    choice.add_argument("--outputs", action="store_true", help="save the outputs, with no model")
    options = parser.parse_args()
    by_number = {path.name[:2]: path for path in TUTORIALS}
    if unknown := set(options.numbers) - set(by_number):
        parser.error(f"There is no tutorial {min(unknown)}. They are {', '.join(by_number)}.")
    if options.fresh and options.numbers:
        parser.error("--fresh takes no numbers, since the tutorials share replies.")
    paths = [by_number[number] for number in options.numbers or by_number]
    os.environ.pop("CASCADE_MODEL", None)
    if not options.outputs:
        record(paths, options.fresh)
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(save_outputs, paths))


if __name__ == "__main__":
    main()
