"""A long answer reads well while it streams, when it ends, reopened untrusted, and exported."""

import itertools
import threading

import nbformat
from playwright.sync_api import expect

from tests.support.kernel import wait_for
from tests.support.server import Say, calls, in_turn

ANSWER = r"""## Penguin masses

**Gentoo** are the heaviest, at 5,076 g. That is 37% over Adélie, and costs $1,200 to $900 a head.

| Species | Mean mass (g) | Birds | Main island | Cost to feed | Conservation status | Notes |
|---|--:|--:|---|--:|---|---|
| Adélie | 3,700.7 | 152 | Torgersen | $1,250.00 | Least concern | Breeds on every island of the survey |
| Gentoo | 5,076.0 | 124 | Biscoe | $2,310.50 | Least concern | The fastest swimmer |

### Method

1. Group by species, as on 2024-03-01.
   - Drop missing masses.
   - Take \( \bar{x} \) and $s^2$.
2. Compare the means:

\[ t = \frac{\bar{x}_a - \bar{x}_b}{s_p} \]

```python
for name, group in penguins.groupby("species"):
    print(name, round(group.body_mass_g.mean(), 77))
```

3. Check that 152*2 + 124*2 is not count(*), in __init__.py.

The mean is $900, from `mean(df$price)`. Rated $$ and $$$, and 2$\times$ as dear for bird 13.

<script>window.hacked = true</script> <img src=x onerror='window.hacked = true'>
![remote](remote.png) [link](javascript:window.hacked=true)
"""  # noqa: E501
TOOLS = """from IPython.display import SVG

@tool
def ids():
    return {"id": list(range(1, 101))}

@tool
def sketch():
    return SVG('<svg viewBox="0 0 160 30" onload="hacked=1"><text y="20">Black ink</text></svg>')
"""
LINES_OF_EACH_WORD = """view => [...view.querySelectorAll('td')].flatMap(cell => {
    const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), counts = []
    while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\S+/g)) {
        const range = new Range()
        range.setStart(walker.currentNode, word.index)
        range.setEnd(walker.currentNode, word.index + word[0].length)
        counts.push(new Set([...range.getClientRects()].map(box => box.top)).size)
    }
    return counts
})"""


def assert_whole_and_inert(page, view):
    for text in ("$1,200 to $900", "<script>", "![remote]", "[link](javascript:", "$1,250.00"):
        expect(view).to_contain_text(text)
    for text in ("3. Check that 152*2 + 124*2 is not count(*), in __init__.py", "$$ and $$$"):
        expect(view).to_contain_text(text)
    expect(view.locator("code", has_text="mean(df$price)")).to_be_visible()
    expect(view.locator("li")).to_have_count(2)
    expect(view.locator("pre", has_text="for name")).to_contain_text(":\n    print(name")
    assert max(view.evaluate(LINES_OF_EACH_WORD)) == 1
    pictures = view.locator("img[src^='data:image']:visible")
    assert pictures.evaluate_all("all => all.map(one => one.naturalWidth > 100)") == [True, True]
    assert view.locator("a, script").count() == 0 and page.evaluate("window.hacked") is None
    for raw in ("<details", "<span", "<div", "widget"):
        assert raw not in view.inner_text()


def look_in_each_theme_and_width(notebook, photograph, name, height):
    view = notebook.output(1)
    for theme, width in itertools.product(("Dark", "Light"), (600, 1280)):
        notebook.theme(theme)
        notebook.page.set_viewport_size({"width": width, "height": height})
        wait_for(lambda width=width: width / 2 < view.bounding_box()["width"] < width)
        expect(view.locator("mjx-container")).to_have_count(4)
        photograph(view, f"{name}-{theme}-{width}")
        assert_whole_and_inert(notebook.page, view)
        fits = "all => all.every(one => one.scrollWidth <= one.clientWidth + 1)"
        assert view.locator(".cascade-nb, .jp-OutputArea-output").evaluate_all(fits)


def test_a_long_answer(lab, write, server, photograph):
    gate = threading.Event()
    server.script = in_turn(
        Say("Let me look.", [("masses", {})]),
        Say("And again.", [("nope", {})]),
        *[calls("ids")] * 3,
        Say("Now pictures.", [("chart", {}), ("sketch", {})]),
        Say(ANSWER.splitlines(keepends=True), gate=gate),
    )
    question = "%%cascade --budget 0.5 --max-iterations 9\nWho is heaviest?"
    with lab.open(write(question, setup=TOOLS)) as notebook:
        notebook.run_all()
        view = notebook.output(1)
        expect(view).to_contain_text("[link]")
        expect(view.get_by_text("live view is gone")).to_be_hidden()
        look_in_each_theme_and_width(notebook, photograph, "streaming", 1000)
        gate.set()
        expect(view).to_contain_text("completed")
        notebook.wait_until_idle()
        look_in_each_theme_and_width(notebook, photograph, "ended", 2100)

        pointer = view.get_by_text("5,076", exact=True).get_attribute("title")
        assert pointer == "Rounded from 5076.016260163, in the column “mean” of call 1, masses()"
        marked = ["37%", "$1,200", "$900", "$1,250.00", "$2,310.50", "2", "2", "$900", "2", "13"]
        assert view.locator("abbr").all_inner_texts() == marked
        expect(view).to_contain_text("may match only by chance: 2; 13")
        expect(view).to_contain_text("5 numbers are in no tool result")

        saved = notebook.save()
        exported = notebook.export()
        view = exported.locator(".jp-CodeCell").nth(1).locator(".jp-OutputArea")
        for width in (600, 1280):
            exported.set_viewport_size({"width": width, "height": 900})
            photograph(view, f"exported-{width}")
            assert_whole_and_inert(exported, view)
        expect(view.get_by_text("Let me look.").first).to_be_hidden()  # This is the folded copy.
        expect(view.get_by_text("Let me look.").last).to_be_visible()
        expect(view.get_by_role("cell", name="5076.016")).to_be_visible()
    assert "widgets" not in saved.metadata and "widget-view" not in nbformat.writes(saved)

    saved.metadata.title = "Changed elsewhere, so no longer trusted"
    nbformat.write(saved, copy := notebook.path.with_name("Copy.ipynb"))
    with lab.open(copy) as notebook:
        is_trusted = "window.jupyterapp.shell.currentWidget.model.cells.get(1).trusted"
        assert not notebook.page.evaluate(is_trusted)
        look_in_each_theme_and_width(notebook, photograph, "untrusted", 2100)
        notebook.output(1).locator("summary", has_text="earlier steps").press("Enter")
        notebook.output(1).locator("summary", has_text="masses()").press("Enter")
        expect(notebook.output(1).get_by_text("dtypes:")).to_be_visible()
