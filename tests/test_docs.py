"""The manual: its examples give the output shown, its links lead somewhere, and it is complete.

A `text` block straight after a `python` block is its output. `python -m tests.test_docs PAGE`
runs a page live, keeps the embedded models' replies in docs/recordings/, and writes those.
"""

import re
import sys
import tempfile
from pathlib import Path

import pytest

import cascade_nb
from cascade_nb.notebook.magic.flags import FLAGS
from cascade_nb.notebook.magic.subcommands import SUBCOMMANDS
from tests.support.kernel import ROOT, Kernel

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
EXAMPLE = re.compile(r"(?ms)^```python\n(.*?)^```\n(?:\n?```text\n(.*?)^```\n)?")
DOCSTRING = re.compile(r"(?m)^::: (\S+)(?:\s+options:\s+members: (.*))?")


def recording_of(page):
    return DOCS / "recordings" / f"{page.stem}.jsonl"


def outputs(page, folder, live=False):
    """Without a recording, a page runs on a small model. With one, it asks no model."""
    recording = recording_of(page)
    env = {"CASCADE_REPLAY": "only"} if recording.exists() else {"CASCADE_MODEL": "local/360m"}
    with Kernel(folder, env={} if live else env) as kernel:
        if recording.exists():
            kernel.run(f"%cascade replay import {recording}")
        shown = [
            kernel.run(example[1], timeout=3600 if live else 280, allow_stdin=False).indented_text
            for example in EXAMPLE.finditer(page.read_text())
        ]
        if live:
            kernel.run("%cascade replay export used.jsonl --used")
    if live and '"local/' in (used := Path(folder, "used.jsonl").read_text()):
        recording.parent.mkdir(exist_ok=True)
        recording.write_text(used)
    return [re.sub(r"(?m)[ \t]+$", "", text) for text in shown]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples(page, tmp_path):
    for example, output in zip(
        EXAMPLE.finditer(page.read_text()), outputs(page, tmp_path), strict=True
    ):
        if example[2] is not None:
            assert output == example[2].rstrip()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    found = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    for name, members in DOCSTRING.findall(page.read_text()):
        found |= {name, *(f"{name}.{member}" for member in re.findall(r"\w+", members))}
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = Path(page.parent, file) if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_magics_page_is_complete():
    text = (DOCS / "reference" / "magic.md").read_text()
    names = [*(flag.spelling for flag in FLAGS.values()), *SUBCOMMANDS]
    assert [name for name in names if f"`{name}" not in text] == []


def test_every_public_class_and_function_is_in_the_reference():
    text = (DOCS / "reference" / "names.md").read_text()
    names = [name for name in cascade_nb.__all__ if callable(getattr(cascade_nb, name))]
    assert [name for name in names if not re.search(rf"[.`]{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_prices_are_taken_for_maths(page):
    """JupyterLab's preview typesets whatever is between two dollar signs of a paragraph."""
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
    assert [block for block in prose.split("\n\n") if block.count("$") > 1] == []


def record(page):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        outputs(page, first, live=True)
        shown = iter(outputs(page, second))

    def with_output(example):
        output = next(shown)
        block = f"\n```text\n{output}\n```\n" * (example[2] is not None)
        return f"```python\n{example[1]}```\n{block}"

    page.write_text(EXAMPLE.sub(with_output, page.read_text()))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        record(Path(name).resolve())
