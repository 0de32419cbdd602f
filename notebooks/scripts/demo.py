"""Run the README's example as it is printed, live on the default model."""

import os
import re
import sys
import tempfile
import textwrap
from contextlib import chdir
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

README = Path(__file__).resolve().parents[2] / "README.md"


def main() -> None:
    os.environ["CASCADE_REPLAY"] = "off"
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, colors="nocolor")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for cell in re.findall(r"(?ms)^```python\n(.*?)\n```", README.read_text(encoding="utf-8")):
            print("\n" + textwrap.indent(cell, "| ", lambda line: True), flush=True)
            if not shell.run_cell(cell, store_history=True).success:
                sys.exit(1)


if __name__ == "__main__":
    main()
