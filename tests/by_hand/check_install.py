"""`make install-check`: the package works outside the checkout, on the default model."""

import subprocess
import sys
from urllib.parse import quote

import pytest

from tests.support.kernel import ROOT

CELLS = """
%load_ext cascade_nb
@tool
def stock(item: str) -> int:
    "How many of an item are in stock."
    return 417

%%cascade
How many tents are in stock?


"""


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("extras", ["", "[data,sql,learn,mcp,otel,dask,tutorials,docs]"])
def test_an_installed_package_answers(source, extras, tmp_path):
    requirement = f"git+file://localhost{quote(str(ROOT))}"  # Older pips need a host.
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT], check=True)
        [requirement] = (wheel.as_uri() for wheel in tmp_path.glob("*.whl"))
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    python = tmp_path / "env" / "bin" / "python"
    subprocess.run(
        [python, "-m", "pip", "install", "-q", f"cascade-nb{extras} @ {requirement}"], check=True
    )
    subprocess.run([python, "-m", "pip", "check"], check=True)
    subprocess.run([python, "-c", "from cascade_nb import *"], check=True)
    assert list(tmp_path.glob("env/lib/*/site-packages/cascade_nb/py.typed"))
    shell = [python, "-m", "IPython", "--simple-prompt", f"--ipython-dir={tmp_path}"]
    printed = subprocess.run(shell, input=CELLS, text=True, stdout=subprocess.PIPE).stdout
    print(printed)
    assert printed.count("417") >= 2 and "[completed | 1 iteration" in printed
