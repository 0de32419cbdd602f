"""Makes the manual's pictures of the view: `make pictures`, or this module with some pages.

An image that is named after its page shows the output of the example above it. Each page's
examples run in JupyterLab, on the page's recording, so no model is asked.
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import expect

from tests.support.lab import SESSION, start_lab
from tests.test_docs import DOCS, EXAMPLE, PAGES, ROOT, recording_of

WINDOW = {"width": 940, "height": 1600}
SHORTEN_PATH = """(output, folder) => {
    output.innerHTML = output.innerHTML.replace(new RegExp(folder + "/[^/]*", "g"), "…")
}"""


def run_cells(lab, window, page, cells):
    """Runs the cells in a new notebook and folder. Loading JupyterLab is slow, so it stays open."""
    recording = recording_of(page)
    replay = f"\n%env CASCADE_REPLAY=only\n%cascade replay import {recording}"
    window.path = lab.write("%load_ext cascade_nb" + replay * recording.exists(), *cells)
    window.page.evaluate(f"() => {SESSION}.shutdown()")
    window.page.evaluate("() => window.jupyterapp.shell.currentWidget.dispose()")
    window.command("docmanager:open", path=window.path.relative_to(lab.folder).as_posix())
    window.wait_until_open()
    window.page.wait_for_function(f"() => {SESSION}.session?.kernel?.status == 'idle'")
    window.run_all()


def save(element, name):
    picture = Image.open(io.BytesIO(element.screenshot())).convert("RGB")
    picture = ImageOps.expand(picture, 12, "white")
    # A palette makes the file a third of the size.
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(DOCS / "images" / f"{name}.png", optimize=True)
    print(f"docs/images/{name}.png")


def finished_view(lab, window, page, text_above):
    cells = [example[1].rstrip() for example in EXAMPLE.finditer(text_above)]
    run_cells(lab, window, page, cells)
    output = window.output(len(cells)).locator(".jp-OutputArea-output:visible").last
    output.wait_for()
    window.wait_until_idle()
    outputs = [one for cell in window.save().cells for one in cell.outputs]
    assert [one for one in outputs if one.output_type == "error"] == [], page
    output.evaluate(SHORTEN_PATH, str(lab.folder))
    save(output, page.stem)


def live_view(lab, window):
    """The README's question, which --step holds at its second call."""
    readme = ROOT / "README.md"
    tools, question = (example[1].rstrip() for example in EXAMPLE.finditer(readme.read_text()))
    run_cells(lab, window, readme, [tools, question.replace("\n", " --step\n", 1)])
    window.button("Approve").wait_for()
    window.page.wait_for_timeout(1000)  # A new question ignores clicks at first.
    window.button("Approve").click()
    expect(window.output(2)).to_contain_text("count(")
    window.button("Approve").wait_for()
    window.page.mouse.move(0, 0)
    window.page.wait_for_timeout(1000)
    save(window.page.locator(".jp-CodeCell").nth(2), "live")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        start_lab(folder) as lab,
        lab.open(lab.write(""), **WINDOW) as window,
    ):
        window.page.set_default_timeout(240_000)
        for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
            above, image, _ = page.read_text().partition(f"/images/{page.stem}.png)")
            if page.name == "README.md":
                live_view(lab, window)
            elif image and EXAMPLE.search(above):
                finished_view(lab, window, page, above)
