import os

import nbformat.v4 as notebooks
import pytest

from cascade_nb import CommonTools
from cascade_nb.exceptions import ToolConfigurationError
from tests.support.documents import pdf


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "docs").mkdir()
    return root


@pytest.fixture
def read(root, call):
    async def run(path, content=None, **arguments):
        if content is not None:
            (root / path).write_bytes(content)
        return await call(CommonTools.bundle(root), "read_document", path=path, **arguments)

    return run


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
async def test_a_csv_arrives_as_it_is_written(read, start, newline):
    text = 'Sales 2026\n\ncity;total\nZürich;"1.234,50"\n007;01/02/2026\n'
    assert (await read("a.csv", (start + text.replace("\n", newline)).encode())).result == text


async def test_a_pdf_by_page(read):
    result = await read("a.PDF", pdf("first sheet", "", "end"))
    assert result.result == "[Page 1]\nfirst sheet\n\n[Page 2]\n(no text)\n\n[Page 3]\nend"


async def test_a_notebook_without_its_pictures(read):
    outputs = [
        notebooks.new_output("stream", text="hello\n"),
        notebooks.new_output("display_data", {"image/png": "AAAA", "text/plain": "<Figure>"}),
        notebooks.new_output("error", ename="KeyError", evalue="'a'"),
    ]
    cells = [
        notebooks.new_markdown_cell("# Title"),
        notebooks.new_code_cell("a\nb", outputs=outputs),
    ]
    result = await read("a.ipynb", notebooks.writes(notebooks.new_notebook(cells=cells)).encode())
    assert result.result.split("\n\n") == [
        "[Cell 1, markdown]\n# Title",
        "[Cell 2, code]\na\nb",
        "[Output]\nhello",
        "[Output]\n<Figure>",
        "[Output]\nKeyError: 'a'",
    ]


async def test_a_long_file_is_read_whole_in_parts(read):
    text = "".join(f"line {number}\n" for number in range(4000))
    parts = [await read("long.txt", text.encode(), part=number) for number in (1, 2, 3, 4)]
    assert parts[0].seen.startswith("[Part 1 of 3. Call again with part=2")
    assert "".join(part.seen.partition("\n")[2] for part in parts[:3]) == text
    assert "The last is part 3" in parts[3].error


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Zürich".encode("cp1252"), "save it as UTF-8"),
        ("a.csv", "Bern".encode("utf-16"), "save it as UTF-8"),
        ("a.csv", "Bern".encode("utf-16-le"), "save it as UTF-8"),
        ("a.xlsx", b"PK", "as CSV"),
        ("a.pdf", b"<html>", "not a readable PDF"),
        ("a.ipynb", b'{"cells": [', "not valid JSON"),
        ("a.ipynb", b'{"worksheets": []}', "not a notebook of format 4"),
        ("x" * 300, None, "too long"),
        ("a\0b", None, "not a path"),
    ],
    ids=lambda value: repr(value)[:20],
)
async def test_a_file_that_cannot_be_read_names_the_cause(read, root, name, content, message):
    error = (await read(name, content)).error
    assert message in error and str(root) not in error


async def test_pdfs_with_no_text_to_give(read):
    assert "OCR" in (await read("scan.pdf", pdf(""))).error
    assert "encrypted" in (await read("locked.pdf", pdf("words", user_password="x"))).error


async def test_an_oversized_file_and_a_pipe_are_refused_unread(read, root):
    with open(root / "huge.txt", "wb") as file:
        file.truncate(10**11)
    os.mkfifo(root / "pipe")
    assert "over the limit of 20 MB" in (await read("huge.txt")).error
    assert "not a regular file" in (await read("pipe")).error


@pytest.mark.parametrize(
    "path",
    [
        "../docs-private/key.txt",
        "{outside}/key.txt",
        "link.txt",
        "linked/key.txt",
        "linked",
        "loop/../link.txt",
        "..",
        ".env",
        ".git/config",
        "env-link",
    ],
)
async def test_nothing_outside_the_root_or_hidden_is_read(read, root, tmp_path, path):
    for file in (tmp_path / "docs-private/key.txt", root / ".env", root / ".git/config"):
        file.parent.mkdir(exist_ok=True)
        file.write_text("swordfish")
    outside = tmp_path / "docs-private"
    links = {"link.txt": outside / "key.txt", "linked": outside, "env-link": ".env", "loop": "loop"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    result = await read(path.format(outside=outside))
    assert any(word in result.error for word in ("outside", "hidden", "loop of links"))


async def test_folders_and_links_inside_the_root(read, root):
    (root / "notes").mkdir()
    await read("notes/plan.md", b"The plan")
    await read(".env", b"KEY=1")
    (root / "latest").symlink_to("notes/plan.md")
    assert (await read(".")).result == "latest\nnotes/"
    assert (await read("latest")).result == "The plan"
    assert "Did you mean 'plan.md'" in (await read("notes/plans.md")).error


async def test_the_root_is_fixed_when_the_tools_are_made(tmp_path, call, monkeypatch):
    (hidden := tmp_path / ".cache").mkdir()
    (hidden / "a.txt").write_text("inside")
    monkeypatch.chdir(hidden)
    tools = CommonTools.bundle()
    monkeypatch.chdir(tmp_path)
    assert (await call(tools, "read_document", path="a.txt")).result == "inside"
    with pytest.raises(ToolConfigurationError, match="not a folder"):
        CommonTools.bundle("missing")
