"""The tutorials, for tests that run them."""

import re
import shutil

import nbformat

from tests.support.kernel import ROOT

FOLDER = ROOT / "notebooks"
TUTORIALS = sorted(FOLDER.glob("*.ipynb"))


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def copy_beside(folder):
    for path in [*FOLDER.glob("*.py"), *FOLDER.glob("*.csv"), FOLDER / "recording.jsonl"]:
        shutil.copy(path, folder)


def answer_in(shown):
    """A run's plain output without its steps and its closing lines, so no tool's result counts."""
    return re.sub(r"(?s)\A\d+\. .*?\n\n(?=\S)|\n\n(?:[^\n]+\n)*\[[^\n]* \| [^\n]*\]\Z", "", shown)
