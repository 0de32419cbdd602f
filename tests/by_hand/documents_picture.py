"""Makes the picture in the documents guide: `python -m tests.by_hand.documents_picture`.

It runs the guide's cells in JupyterLab, on the guide's recording.
"""

import os
import tempfile

from tests.support.lab import start_lab
from tests.test_docs import DOCS, EXAMPLE, recording_of

GUIDE = DOCS / "guide" / "extracting.md"

if __name__ == "__main__":
    os.environ["CASCADE_REPLAY"] = "only"
    cells = [example[1] for example in EXAMPLE.finditer(GUIDE.read_text())]
    cells.insert(1, f"%cascade replay import {recording_of(GUIDE)}")
    table = next(number for number, cell in enumerate(cells) if "--explode" in cell)
    with (
        tempfile.TemporaryDirectory() as folder,
        start_lab(folder) as lab,
        lab.open(lab.write(*cells), height=1600) as notebook,
    ):
        notebook.run_all()
        notebook.output(table).get_by_text("replayed").first.wait_for()
        notebook.wait_until_idle()
        notebook.output(table).screenshot(path=DOCS / "images" / "quotes.png")
