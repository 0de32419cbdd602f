import os

import pytest
from pypdf.generic import NameObject, NumberObject

from cascade_nb import CascadeError, CommonTools, read_documents
from cascade_nb.toolkits.documents import markup
from cascade_nb.values.matching import find_quote
from tests.support.documents import (
    SAMPLES,
    paragraph,
    pdf,
    pdf_object,
    pdf_writer,
    saved,
    scan,
    word,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*could not be read in full")


@pytest.fixture
def read(tmp_path):
    def run(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_documents(tmp_path / name)

    return run


@pytest.mark.parametrize(
    "name",
    [
        "libreoffice.docx",
        "libreoffice.html",
        "libreoffice.pdf",
        "chromium.pdf",
        "latex.pdf",
        "latex-bitmap.pdf",
    ],
)
def test_files_as_real_programs_save_them(name):
    pages = read_documents(SAMPLES / name)
    assert pages.page.tolist() == ([1, 2] if name.endswith("pdf") else [1])
    assert pages.error.isna().all()
    first, last = pages.text.iloc[0], pages.text.iloc[-1]
    assert find_quote("The office confirmed a significant difference in efficiency between", first)
    rows = [line.replace("|", " ").split() for line in first.splitlines()]
    at = rows.index(["Ward", "Patients", "Rate"])
    assert rows[at + 1 : at + 3] == [["North", "120", "4.5"], ["South", "98", "12.25"]]
    assert "The café in Zürich stayed open." in last
    if "latex" not in name:
        assert "北方医院的患者人数增加了一倍。\nارتفع عدد المرضى في المستشفى" in last


def test_a_table_keeps_each_cell_in_its_column(read):
    html = """<style>p {color: red}</style><table>
    <tr><td></td><th colspan=2><p>Dose</p><p>in mg</p></th><th>n</th></tr>
    <tr><td rowspan=2>North<td>1<td><td>10<sup>2</sup>
    <tr><td>3<td>4<td>5</table>After"""
    assert read("a.html", html).text[0].splitlines() == [
        "| | Dose in mg | | n",
        "| North | 1 | | 10^2",
        "| | 3 | 4 | 5",
        "After",
    ]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<s>950</s>900", "~~950~~900"),
        ("<dl><dd>2</dl>12<footer>3</footer><figcaption>4</figcaption>", "2\n12\n3\n4"),
        (
            "<input value=Ann><input type=password value=x><input type=radio checked>Yes",
            "Ann ☒ Yes",
        ),
        ("<select><option>No<option selected>Yes</select>", "☐ No\n☒ Yes"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "frac( 1 2 )"),
        ("<table><tr><td>a|b<td>c</table>", "| a\\|b | c"),
        ("<table><tr><td>a<td><table><tr><td>x</table><td>c</table>", "| a |\n| x\n| | | c"),
    ],
)
def test_a_web_pages_values_stay_apart_and_in_their_columns(read, html, text):
    assert read("a.html", html).text[0] == text


@pytest.mark.parametrize(
    ("xml", "text"),
    [
        ('<w:fldSimple w:instr="MERGEFIELD rent"><w:r><w:t>900</w:t></w:r></w:fldSimple>', "900"),
        ('<w:dir w:val="rtl"><w:r><w:t>لا</w:t></w:r></w:dir>', "لا"),
        ("<w:r><w:ruby><w:rt><w:r><w:t>ひ</w:t></w:r></w:rt>"
         "<w:rubyBase><w:r><w:t>日</w:t></w:r></w:rubyBase></w:ruby></w:r>", "日"),
        ("<w:r><w:t>1</w:t><w:ptab/><w:t>2</w:t><w:cr/><w:t>3</w:t></w:r>", "1 2\n3"),
        ("<w:r><w:rPr><w:strike/></w:rPr><w:t>950</w:t></w:r><w:r><w:t>900</w:t></w:r>",
         "~~950~~900"),
        ('<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox><w:checked/></w:checkBox>'
         "</w:ffData></w:fldChar><w:instrText>FORMCHECKBOX</w:instrText>"
         '<w:fldChar w:fldCharType="end"/><w:t>Smoker</w:t></w:r>', "☒ Smoker"),
    ],
)  # fmt: skip
def test_words_fields_boxes_and_breaks_are_read(read, xml, text):
    assert read("a.docx", word(f"<w:p>{xml}</w:p>")).text[0] == text


def test_a_document_that_was_inserted_in_a_word_file_is_named_as_unread(read):
    pages = read("a.docx", word(paragraph("Ada") + "<w:altChunk/>"))
    assert "inserted documents were not read" in pages.error[0]


def test_a_web_page_in_the_encoding_that_it_declares(read):
    html = '<meta http-equiv=Content-Type content="text/html; charset=windows-1252"><p>“Zürich”'
    assert read("a.htm", html.encode("cp1252")).text[0] == "“Zürich”"


def test_word_with_tracked_changes_controls_and_equations(read):
    changed = (
        "<w:p><w:del><w:r><w:delText>800</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t>900</w:t></w:r></w:ins></w:p>"
    )
    control = f"<w:sdt><w:sdtContent>{paragraph('Ada')}</w:sdtContent></w:sdt>"
    assert read("a.docx", word(changed + control)).text[0] == "900\nAda"
    maths = '<w:p><oMath xmlns="http://schemas.openxmlformats.org/officeDocument/2006/math"/></w:p>'
    assert "equations were not read" in read("b.docx", word(control + maths)).error[0]


async def test_read_document_gives_the_text_of_word_and_html(call):
    tools = CommonTools.bundle(SAMPLES)
    for name in ("libreoffice.docx", "libreoffice.html"):
        seen = (await call(tools, "read_document", path=name)).seen
        assert seen.startswith("Trial report") and "| South | 98 | 12.25" in seen


async def test_a_filled_in_form_has_its_values(read, call, tmp_path):
    writer = pdf_writer("Name:")
    notes = [
        {"FT": "/Tx", "T": "name", "V": "Zoë Ng"},
        {"FT": "/Tx", "T": "left blank"},
        {"FT": "/Btn", "T": "c1", "TU": "Smoker", "V": "/Yes"},
        {"FT": "/Ch", "T": "ward", "V": "2", "Opt": [["1", "North"], ["2", "South"]]},
        *[{"Parent": {"FT": "/Btn", "T": "plan", "V": "/Monthly"}}] * 2,
        {"Subtype": "/FreeText", "Contents": "Signed in Bern"},
    ]
    writer.pages[0][NameObject("/Annots")] = pdf_object([{"Subtype": "/Widget"} | n for n in notes])
    text = read("form.pdf", saved(writer)).text[0]
    assert text.splitlines() == [
        "Name:",
        "[Form field] name: Zoë Ng",
        "[Form field] Smoker: Yes",
        "[Form field] ward: South",
        "[Form field] plan: Monthly",
        "[Typed on the page] Signed in Bern",
    ]
    assert text in (await call(CommonTools.bundle(tmp_path), "read_document", path="form.pdf")).seen


@pytest.mark.parametrize("unit", ["Some words here.\n\n", "一句话。", "x"])
def test_long_text_comes_in_parts_that_lose_nothing(read, unit):
    parts = read("long.md", text := unit * 9_000)
    assert "".join(parts.text) == text
    assert parts.page.tolist() == list(range(1, len(parts) + 1))
    assert all(len(part) <= 4_000 and part.endswith(unit) for part in parts.text)


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_as_any_system_saves_it(read, start, newline):
    assert read("A.TXT", f"{start}Zürich{newline}Bern").text[0] == "Zürich\nBern"


def test_every_page_is_a_row_or_a_named_error(tmp_path):
    torn = pdf_writer("one", "\n".join(f"line {n**3}" for n in range(60)), "three")
    stream = torn.pages[1]["/Contents"]
    stream._data = stream._data[:150] + b"\xff" * 40 + stream._data[190:]
    short = pdf_writer("only")
    short.root_object["/Pages"][NameObject("/Count")] = NumberObject(2)
    files = {
        "a/b/deep.txt": (b"deep", [(1, None)]),
        "blank.pdf": (pdf("one", "", "three"), [(1, None), (2, "no text"), (3, None)]),
        "cut.pdf": (pdf("one")[:300], [(0, "not a readable PDF")]),
        "cut.docx": (word("")[:900], [(0, "not a readable Word file")]),
        "empty.txt": (b" \n", [(0, "no text")]),
        "latin.txt": ("Zürich".encode("cp1252"), [(0, "save it as UTF-8")]),
        "locked.pdf": (pdf("one", user_password="x"), [(0, "encrypted")]),
        "no-printing.pdf": (pdf("one", user_password="", owner_password="x"), [(1, None)]),
        "old.doc": (b"\xd0\xcf", [(0, "is not PDF, Word")]),
        "scan.pdf": (scan(), [(1, "OCR")]),
        "short.pdf": (saved(short), [(1, None), (0, "1 of its 2 pages")]),
        "stamped.pdf": (scan("Downloaded from a library"), [(1, "mostly a picture")]),
        "torn.pdf": (saved(torn), [(1, None), (2, "damaged"), (3, None)]),
        "~$lock.docx": (b"x", []),
        ".git/config": (b"x", []),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with pytest.warns(RuntimeWarning, match=r"11 of 18 rows .*blank.pdf"):
        pages = read_documents(tmp_path)
    assert list(pages) == ["file", "page", "text", "error"]
    for name, (_, wanted) in files.items():
        rows = pages[pages.file == name]
        assert rows.page.fillna(0).tolist() == [page for page, _ in wanted], name
        for row, (_, cause) in zip(rows.itertuples(), wanted, strict=True):
            assert cause in row.error if cause else row.text and row.error is None, name


def test_files_past_a_limit_are_refused_unread(tmp_path, monkeypatch):
    for name in ("huge.pdf", "huge.txt"):
        with open(tmp_path / name, "wb") as file:
            file.truncate(10**11)
    os.mkfifo(tmp_path / "pipe.txt")
    monkeypatch.setattr(markup, "MAX_UNPACKED_BYTES", 10**6)
    (tmp_path / "packed.docx").write_bytes(word(paragraph("x" * 10**6)))
    causes = ["limit of 100 MB", "limit of 20 MB", "unpacks to over 1 MB", "not a regular file"]
    for error, cause in zip(read_documents(tmp_path).error, causes, strict=True):
        assert cause in error


def test_a_glob_and_names_that_look_like_one(tmp_path):
    (folder := tmp_path / "papers [2026]" / "old").mkdir(parents=True)
    for file in (folder / "a.txt", folder.parent / "b[1].txt", folder.parent / "c.md"):
        file.write_text("words")
    (folder / "loop").symlink_to(folder.parent)
    assert read_documents("papers [2026]").file.tolist() == ["b[1].txt", "c.md", "old/a.txt"]
    (folder / "loop").unlink()
    assert read_documents("papers [2026]/**/*.txt").file.tolist() == ["b[1].txt", "old/a.txt"]
    assert read_documents("papers [2026]/b[1].txt").file.tolist() == ["b[1].txt"]
    for missing in ("paper", "*.pdf"):
        with pytest.raises(CascadeError, match="No file was found"):
            read_documents(missing)
