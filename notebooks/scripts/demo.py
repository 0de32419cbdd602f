"""Run the first tutorial live in a terminal, and print each cell with its output."""

import os
import sys
import tempfile
import textwrap
from contextlib import chdir
from pathlib import Path
from shutil import copy

import nbformat
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

FOLDER = Path(__file__).resolve().parents[1]


def main() -> None:
    os.environ["CASCADE_REPLAY"] = "off"
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, colors="nocolor")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        copy(FOLDER / "recording.jsonl", scratch)
        for cell in nbformat.read(FOLDER / "01-first-loop.ipynb", 4).cells:
            if cell.cell_type == "code":
                print("\n" + textwrap.indent(cell.source, "| ", lambda line: True), flush=True)
                if not shell.run_cell(cell.source, store_history=True).success:
                    sys.exit(1)


if __name__ == "__main__":
    main()
