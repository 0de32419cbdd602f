"""Makes the manual's pictures of the view: `make pictures`, or this module with some pages.

An image that is named after its page shows the output of the example above it. Each page's
examples run in JupyterLab, on the page's recording, so no model is asked.
"""

import io
import os
import re
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.support.lab import start_lab
from tests.test_docs import DOCS, EXAMPLE, PAGES, ROOT, recording_of

WINDOW = {"width": 940, "height": 2400}


def notebook_of(lab, page, cells):
    recording = recording_of(page)
    load = f"\n%cascade replay import {recording}" if recording.exists() else ""
    return lab.open(lab.write(f"%load_ext cascade_nb{load}", *cells), **WINDOW)


def save(element, name):
    picture = Image.open(io.BytesIO(element.screenshot())).convert("RGB")
    # A palette makes the file a third of the size.
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(DOCS / "images" / f"{name}.png", optimize=True)
    print(f"docs/images/{name}.png")


def finished_view(lab, page, text_above):
    cells = [example[1].rstrip() for example in EXAMPLE.finditer(text_above)]
    with notebook_of(lab, page, cells) as notebook:
        notebook.run_all()
        output = notebook.output(len(cells)).locator(".jp-OutputArea-output:visible").last
        output.wait_for(timeout=240_000)
        notebook.wait_until_idle()
        save(output, page.stem)


def live_view(lab):
    """The README's question, which --step holds at its second call."""
    readme = ROOT / "README.md"
    tools, question = (example[1].rstrip() for example in EXAMPLE.finditer(readme.read_text()))
    with notebook_of(lab, readme, [tools, question.replace("\n", " --step\n", 1)]) as notebook:
        notebook.run_all()
        notebook.button("Approve").wait_for(timeout=240_000)
        notebook.page.wait_for_timeout(1000)  # A new question ignores clicks at first.
        notebook.button("Approve").click()
        expect(notebook.output(2)).to_contain_text("count(")
        notebook.button("Approve").wait_for()
        notebook.page.mouse.move(0, 0)
        notebook.page.wait_for_timeout(1000)
        save(notebook.page.locator(".jp-CodeCell").nth(2), "live")


if __name__ == "__main__":
    os.environ["CASCADE_REPLAY"] = "only"
    with tempfile.TemporaryDirectory() as folder, start_lab(folder) as lab:
        for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
            if page.name == "README.md":
                live_view(lab)
            elif image := re.search(rf"(?m)^!\[.*/images/{page.stem}\.png\)", page.read_text()):
                if EXAMPLE.search(above := image.string[: image.start()]):
                    finished_view(lab, page, above)
