"""Real analyses by the default model in JupyterLab: `pytest -s tests/by_hand/check_analyses.py`.

It prints whether each answer is right. What it asserts is that the kept code gives, in a fresh
kernel, the numbers and figures that the run gave. The questions are model-written, and were not
used to tune the recipe.
"""

import json
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.kernel import Kernel
from tests.support.lab import start_lab

DATA = "from sklearn.datasets import load_iris\niris = load_iris(as_frame=True).frame\n"
DATA += "iris.columns = ['sepal_length', 'sepal_width', 'petal_length', 'petal_width', 'kind']"
KEEP = """import json, pathlib
runs = [[r.content, r.code, [t.seen for t in r.tool_results if not t.error]] for r in ({})]
pathlib.Path("runs.json").write_text(json.dumps(runs))"""
QUESTIONS = {
    "With statsmodels, regress petal_width on petal_length. What is R squared?": r"0\.9(27|3)",
    "Fit a scikit-learn decision tree of depth 2 for kind from the petal columns, on all rows. "
    "What is its accuracy?": r"0\.960*\b|\b96(\.0+)?%",
    "Is sepal width different between kinds 1 and 2? Give the p-value of a t-test.": r"0\.00(18|2)",
    "Draw a box plot of petal length by kind with matplotlib.": r"^(?!.*could not).*box ?plot",
    "What share of the variance does the first principal component of the four measurements "
    "explain, unscaled?": r"92(\.[45]|%)|0\.92",
}


@pytest.mark.timeout(3000)
def test_analyses(tmp_path):
    cells = [f"%%cascade --python --out r{n}\n{text}" for n, text in enumerate(QUESTIONS)]
    keep = KEEP.format(", ".join(f"r{n}" for n in range(len(cells))))
    with start_lab(tmp_path) as lab:
        path = lab.write(f"%load_ext cascade_nb\n{DATA}", *cells, keep)
        with lab.open(path, height=1600) as notebook:
            notebook.run(0)
            figures = []
            for index in range(1, len(cells) + 1):
                notebook.run(index)
                notebook.button("Approve the rest of this run").click(timeout=600_000)
                expect(notebook.button("Stop")).to_have_count(0, timeout=600_000)
                notebook.wait_until_idle()
                figures.append(notebook.output(index).locator("img").count())
                if folder := os.environ.get("SCREENSHOTS"):
                    notebook.output(index).screenshot(path=Path(folder, f"analysis-{index}.png"))
            notebook.run(len(cells) + 1)
            notebook.wait_until_idle()
    runs = json.loads(path.with_name("runs.json").read_text())
    for (question, right), (answer, code, seen), drawn in zip(
        QUESTIONS.items(), runs, figures, strict=True
    ):
        mark = "right" if re.search(right, answer, re.IGNORECASE) else "WRONG"
        print(f"\n{mark}: {question}\n{answer}\n{code}")
        with Kernel(tmp_path, load=False) as kernel:
            again = kernel.run(f"{DATA}\n{code}")
        assert all(number in again.text for number in re.findall(r"\d+\.\d+", " ".join(seen)))
        assert len(again.shown("image/png").split()) == drawn
