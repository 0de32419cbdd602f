"""Ask the embedded models everything in the tutorials again, and save replies and outputs."""

import os
import shutil
import tempfile
from pathlib import Path

import nbclient
import nbformat

from cascade_nb.replay.recording import export_recording
from cascade_nb.replay.store import FILE_NAME, FOLDER_NAME, Store

FOLDER = Path(__file__).resolve().parents[1]
RECORDING = "recording.jsonl"


def execute(path: Path, scratch: Path, mode: str) -> nbformat.NotebookNode:
    print(f"{path.name}: {'asking' if mode == 'auto' else 'replaying'}", flush=True)
    os.environ.update(CASCADE_REPLAY=mode, CASCADE_MODEL="local")
    notebook = nbformat.read(path, 4)
    nbclient.execute(notebook, cwd=str(scratch), record_timing=False, coalesce_streams=True)
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def main() -> None:
    tutorials = sorted(FOLDER.glob("*.ipynb"))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for script in FOLDER.glob("*.py"):
            shutil.copy(script, scratch)
        store = Store(scratch / FOLDER_NAME / FILE_NAME)
        export_recording(store, scratch / RECORDING)
        for path in tutorials:
            execute(path, scratch, "auto")
        export_recording(store, FOLDER / RECORDING)
        # The saved outputs are those of a replay, which is what a reader gets.
        for path in tutorials:
            nbformat.write(execute(path, scratch, "only"), path)


if __name__ == "__main__":
    main()
