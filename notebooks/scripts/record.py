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


def copy_beside(folder: Path) -> None:
    for file in (*FOLDER.glob("*.py"), FOLDER / RECORDING):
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
    if fresh:
        shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    copy_beside(SCRATCH)
    if fresh:
        (SCRATCH / RECORDING).unlink()
        export_recording(Store(SCRATCH / "empty.sqlite"), SCRATCH / RECORDING)
    lines = [line for path in paths for line in ask(path)]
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
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--fresh", action="store_true", help="ask every question again")
    choice.add_argument(
        "--outputs",
        nargs="*",
        metavar="NUMBER",
        help="ask no model: only save the outputs again, of all tutorials or those given, as 03",
    )
    options = parser.parse_args()
    os.environ.pop("CASCADE_MODEL", None)
    paths = sorted(FOLDER.glob("*.ipynb"))
    if options.outputs is None:
        record(paths, options.fresh)
    elif options.outputs:
        paths = [path for path in paths if path.name[:2] in options.outputs]
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(save_outputs, paths))


if __name__ == "__main__":
    main()
