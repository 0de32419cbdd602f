import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_nb import Agent, Quote, ScriptedModel, document_tools, testing
from cascade_nb.notebook.magic.flags import read_flags
from cascade_nb.notebook.magic.mcp_servers import McpServers
from cascade_nb.notebook.magic.resolve import Resolver
from tests.support.documents import SAMPLES, pdf, scan


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "docs").mkdir()
    (root / "lease.pdf").write_bytes(pdf("The parties agree.", "The rent is 900.", "Pets: none."))
    return root


def search(root, query):
    return document_tools(root)[0].execute({"query": query})


@pytest.mark.parametrize(
    ("name", "query", "page"),
    [
        ("chromium.pdf", "患者人数是多少？", 2),
        ("chromium.pdf", "كم مَرضى", 2),
        ("chromium.pdf", "ZURICH", 2),
        ("chromium.pdf", "offices", 1),
        ("latex.pdf", "documentation", 1),
    ],
)
def test_a_hit_names_its_file_and_page(root, name, query, page):
    shutil.copy(SAMPLES / name, root)
    assert search(root, query).startswith(f"[{name}, page {page}]\n")


@pytest.mark.parametrize(
    ("text", "query"),
    [("Straße", "STRASSE"), ("Łódź", "lodz"), ("서울에서", "서울"), ("1,900 euros", "1900")],
)
def test_a_word_is_found_as_people_type_it(root, text, query):
    (root / "a.txt").write_text(text, encoding="utf-8")
    assert search(root, query) == f"[a.txt, page 1]\n{text}"


def test_a_name_that_a_mac_saved_is_read_as_a_model_types_it(root):
    (root / "cafe\u0301.txt").write_text("Open")
    assert document_tools(root)[1].execute({"file": "caf\u00e9.txt"}).endswith("\nOpen")


def test_any_question_is_a_safe_search(root):
    syntax = [*"\"'()*^:-+{},;\\\0\ud800", "AND", "OR", "NOT", "NEAR(", "words:", " ", "--"]

    @settings(max_examples=200, derandomize=True, deadline=None, database=None)
    @given(*[st.lists(st.sampled_from(syntax) | st.text(max_size=3)).map("".join)] * 2)
    def check(before, after):
        assert "[lease.pdf, page 2]\nThe rent is 900." in search(root, f"{before} rent {after}")
        search(root, before)

    check()
    assert "No page has" in search(root, "")
    assert "first 200 words" in search(root, " ".join(f"w{n}" for n in range(50_000)))


@pytest.mark.parametrize("age", [0, 3600])
def test_the_index_notices_a_changed_file(root, age):
    def write(text):
        note.write_text(text)
        os.utime(note, (moment, moment))

    note, moment = root / "note.txt", root.stat().st_mtime - age
    write("An otter.")
    assert "An otter." in search(root, "otter")
    if age:  # A copy that keeps its times, as rsync makes, is a new file under the old name.
        note.rename(root / ".kept")
    write("An eagle.")
    assert "No page has" in search(root, "otter") and "An eagle." in search(root, "eagle")
    note.unlink()
    assert "No page has" in search(root, "eagle")


async def test_reading_a_page_and_what_could_not_be_read(root, call):
    (root / "scan.pdf").write_bytes(scan())
    (root / "cut.pdf").write_bytes(b"%PDF-")
    assert search(root, "otter").endswith("so may hold more: cut.pdf, scan.pdf (1 page).]")

    async def read(file, page):
        return (await call(document_tools(root), "read_page", file=file, page=page)).seen

    assert await read("lease.pdf", 2) == "[lease.pdf, page 2 of 3]\nThe rent is 900."
    assert "last page of 'lease.pdf' is 3" in await read("lease.pdf", 4)
    assert "OCR" in await read("scan.pdf", 1) and "not a readable" in await read("cut.pdf", 1)


async def test_nothing_outside_the_folder_or_hidden_is_read(root, tmp_path, call):
    (outside := tmp_path / "docs-private").mkdir()
    for file in (outside / "key.txt", root / ".key.txt"):
        file.write_text("swordfish")
    links = {"link.txt": outside / "key.txt", "linked": outside, "dot.txt": ".key.txt", "up": ".."}
    for name, target in (links | {"loop": "loop"}).items():
        (root / name).symlink_to(target)
    assert search(root, "swordfish").startswith("No page has")
    for path in ("../docs-private/key.txt", str(outside / "key.txt"), "linked/key.txt", *links):
        error = (await call(document_tools(root), "read_page", file=path)).error
        assert "outside" in error or "hidden" in error


async def test_a_quote_comes_from_a_hit_and_never_from_the_question(root):
    wrong, right = '"rent is 800"', '"rent is 900"'
    model = ScriptedModel([testing.call("search_documents", query="rent is 800"), wrong, right])
    agent = Agent(model=model, tools=document_tools(root))
    result = await agent.run("Is it true that the rent is 800?", output=Quote)
    quote = result.output
    assert result.tool_results[0].seen[quote.start : quote.end] == quote == "rent is 900"


@pytest.mark.parametrize("line", ["--docs docs", "--docs folder", "--docs {folder}"])
def test_the_flag_takes_a_path_or_a_variable(root, line):
    namespace = {"folder": root}
    options, _ = read_flags(line, namespace)
    [tool, _] = Resolver(namespace, McpServers(), root / "store").tools(options)
    assert tool.execute({"query": "pets"}) == "[lease.pdf, page 3]\nPets: none."
