"""The manual: its examples run, its links lead somewhere, and it names every flag."""

import re
from pathlib import Path

import pytest

from cascade_nb.notebook.magic.flags import FLAGS
from cascade_nb.notebook.magic.subcommands import SUBCOMMANDS
from tests.support.kernel import ROOT, Kernel

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path):
    with Kernel(tmp_path, env={"CASCADE_MODEL": "local/360m"}) as kernel:
        for code in examples(page):
            kernel.run(code, timeout=280)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = Path(page.parent, file) if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_magics_page_is_complete():
    text = (ROOT / "docs" / "reference" / "magic.md").read_text()
    names = [*(flag.spelling for flag in FLAGS.values()), *SUBCOMMANDS]
    assert [name for name in names if f"`{name}" not in text] == []
