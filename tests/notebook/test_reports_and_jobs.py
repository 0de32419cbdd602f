"""Notebooks that nobody watches, under the real papermill, Quarto, Pandoc and nbconvert."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter, LatexExporter

from tests.support.kernel import PYTHONPATH
from tests.support.server import calls

ANSWER = """Sales rose by **$42** to $50, and $x^2$ too.

1. `{{< env HOME >}}`, <script>alert(1)</script>
2. ![pixel](http://127.0.0.1:1/pixel.png) \\input{secrets} {{< env HOME >}} $\\input{secrets}$

| a | b |
|---|---|
| north | 7 |
"""


def run(*command, **env):
    env = os.environ | {"PYTHONPATH": PYTHONPATH, "IPYTHONDIR": ".ipython"} | env
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.fixture
def quarto():
    if not (program := shutil.which("quarto")):
        assert not os.environ.get("CI"), "CI must not skip this: `make .quarto-env`."
        pytest.skip("THE QUARTO TEST WAS SKIPPED: install Quarto, or run `make .quarto-env`.")
    # conda-forge's build finds its parts through variables that activation sets.
    script = Path(program).parents[1] / "etc/conda/activate.d/quarto.sh"
    activate = f'CONDA_PREFIX="{script.parents[3]}"; . "{script}"; ' * script.exists()
    return lambda *words: run("bash", "-c", f'{activate}exec "$@"', "-", program, *words)


def test_a_strict_job_fails_keeps_its_work_and_makes_a_report(server, quarto):
    server.script = lambda asked: calls("ping") if asked.may_call else ANSWER
    sources = [
        f"%load_ext cascade_nb\n%cascade config {server.flags} --strict\n"
        "@tool\ndef ping():\n    return 'pong'",
        "%%cascade --max-iterations 1\n#| echo: false\nHow were sales?",
    ]
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    book.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(book, "in.ipynb")
    job = run(sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb")
    assert job.returncode == 1
    assert "The limit of 1 iteration was reached" in job.stderr
    done = nbformat.read("out.ipynb", 4)
    assert "Sales rose" in json.dumps(done.cells[-1].outputs)

    assert "Sales rose" in HTMLExporter().from_notebook_node(done)[0]
    latex = LatexExporter().from_notebook_node(done)[0]
    assert r"Sales rose by \textbf{\$42} to \$50" in latex
    assert r"\input{secrets}" not in latex

    rendered = quarto("render", "out.ipynb", "--to", "html,docx", "--no-execute")
    assert rendered.returncode == 0, rendered.stderr
    page = Path("out.html").read_text()
    assert "Sales rose" in page and "<script>alert" not in page
    word = zipfile.ZipFile("out.docx").read("word/document.xml").decode()
    for wanted in ("Sales rose by", "$42", "<m:oMath>", "<w:tbl>", "north", "iteration limit"):
        assert wanted in word
    assert os.environ["HOME"] not in word + page
    assert run("pandoc", "out.ipynb", "-o", "pandoc.docx").returncode == 0
    assert b"Sales rose by" in zipfile.ZipFile("pandoc.docx").read("word/document.xml")
