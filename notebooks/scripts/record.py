"""Record the tutorials: ask the embedded models, and save their replies and the outputs.

Only what is not in `build/recording` is asked, so delete that folder to ask everything again.
"""

import os
import shutil
import tempfile
from pathlib import Path

import nbclient
import nbformat

from cascade_nb.replay.recording import export_recording
from cascade_nb.replay.store import Store

FOLDER = Path(__file__).resolve().parents[1]
SCRATCH = FOLDER.parent / "build" / "recording"
RECORDING = "recording.jsonl"


def execute(path: Path, folder: Path, mode: str) -> nbformat.NotebookNode:
    """Also keeps the replies that the notebook used, in a file named after it."""
    print(f"{path.name}: {'asking' if mode == 'auto' else 'replaying'}", flush=True)
    os.environ["CASCADE_REPLAY"] = mode
    notebook = nbformat.read(path, 4)
    export = f"%cascade replay export {path.stem}.jsonl --overwrite"
    notebook.cells.append(nbformat.v4.new_code_cell(export))
    nbclient.execute(notebook, cwd=str(folder), record_timing=False, coalesce_streams=True)
    notebook.cells.pop()
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def main() -> None:
    os.environ.pop("CASCADE_MODEL", None)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for script in FOLDER.glob("*.py"):
        shutil.copy(script, SCRATCH)
    export_recording(Store(SCRATCH / "empty.sqlite"), SCRATCH / RECORDING)
    lines: dict[str, None] = {}
    for path in sorted(FOLDER.glob("*.ipynb")):
        execute(path, SCRATCH, "auto")
        lines |= dict.fromkeys((SCRATCH / f"{path.stem}.jsonl").read_text().splitlines(True))
    (FOLDER / RECORDING).write_text("".join(lines))
    # The saved outputs are those of a replay in a new folder, which is what a reader gets.
    with tempfile.TemporaryDirectory() as fresh:
        for file in (*FOLDER.glob("*.py"), FOLDER / RECORDING):
            shutil.copy(file, fresh)
        for path in sorted(FOLDER.glob("*.ipynb")):
            nbformat.write(execute(path, Path(fresh), "only"), path)


if __name__ == "__main__":
    main()
