"""The text of an HTML or a Word file, with each row of a table on one line."""

import io
import re
import zipfile
from dataclasses import dataclass, field

from cascade_nb.toolkits.extras import require
from cascade_nb.toolkits.web.html_text import PageText

MAX_UNPACKED_BYTES = 50_000_000
#: The first line of a Word file's text, if a part of it could not be read.
LEFT_OUT = re.compile(r"\[(This file's [a-z ]+ were not read\. Export it as PDF to keep them\.)\]")
_UNREAD_IN_WORD = {"oMath": "equations", "altChunk": "inserted documents"}
# mammoth drops these elements with what they hold, so each becomes one that it reads.
_READ_IN_WORD_AS = {
    **dict.fromkeys([b"fldSimple", b"dir", b"bdo", b"ruby", b"rubyBase"], b"smartTag"),
    b"cr": b"br",
    b"ptab": b"tab",
}
_RENAMED_IN_WORD = re.compile(rb"(</?w:)(%b)(?=[\s/>])" % b"|".join(_READ_IN_WORD_AS))
# A browser gives these a line or a box of their own, as it does the blocks that `PageText` knows.
_MORE_BLOCKS = re.compile(
    "address|aside|button|caption|center|details|dialog|[dou]l|fieldset|figcaption|figure|footer"
    "|form|header|legend|main|menu|nav|option|summary|textarea"
)
# Run together, 10² would read as 102, and a price that was struck out as part of the new one.
_AROUND = {"sup": ("^", ""), **dict.fromkeys(["s", "strike", "del"], ("~~", "~~"))}
# A formula's parts would run together too, so each that has parts is written as a call.
_AROUND |= {
    f"m{name}": (f" {name}(", ")")
    for name in ("frac", "sqrt", "root", "sup", "sub", "subsup", "over", "under", "underover")
}
_AROUND |= dict.fromkeys(["mn", "mi", "mo", "annotation"], (" ", " "))
_NO_VALUE_SHOWN = ("hidden", "password", "submit", "reset", "button", "image", "file")
# Merged cells are padded only up to this column, so that a small file cannot give a huge text.
_MOST_COLUMNS = 200
_CHARSET = re.compile(rb"""<meta[^<>]{0,200}?charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_Attributes = list[tuple[str, str | None]]


@dataclass
class _Table:
    #: The last row that a merged cell reaches, for each column.
    covered: dict[int, int] = field(default_factory=dict)
    row: int = 0
    column: int = 0
    #: The columns that the latest cell spans.
    width: int = 0


class _DocumentText(PageText):
    """Keeps each cell in its column. `http_fetch` does not, since its text is in replay keys."""

    def __init__(self) -> None:
        super().__init__()
        self._tables: list[_Table] = []
        self._in_cell = False

    def handle_starttag(self, tag: str, attrs: _Attributes) -> None:
        if tag in ("table", "tr"):
            self._in_cell = False
        if tag == "table":
            self._tables.append(_Table())
        elif tag == "tr" and self._tables:
            table = self._tables[-1]
            table.row, table.column, table.width = table.row + 1, 0, 0
        if tag in ("td", "th") and self._tables:
            self._start_cell(self._tables[-1], dict(attrs))
        elif tag == "input":
            self.handle_data(_shown_by_input(dict(attrs)))
        elif tag in _AROUND:
            self.handle_data(_AROUND[tag][0])
        else:
            super().handle_starttag("div" if _MORE_BLOCKS.fullmatch(tag) else tag, attrs)
        if tag == "option":
            self.handle_data(_box("selected" in dict(attrs)))

    def _start_cell(self, table: _Table, attributes: dict[str, str | None]) -> None:
        bars = max(1, table.width)
        table.column += table.width
        if not self._in_line():  # A table in the cell before has ended the row's line.
            bars = min(table.column, _MOST_COLUMNS) + 1
        while table.covered.get(table.column, 0) >= table.row > 0:
            table.column, bars = table.column + 1, bars + 1
        spans = (attributes.get(name) or "" for name in ("colspan", "rowspan"))
        table.width, height = (
            int(span) if re.fullmatch("[1-9][0-9]{0,5}", span) else 1 for span in spans
        )
        columns = range(table.column, min(table.column + table.width, _MOST_COLUMNS))
        table.width = max(1, len(columns))
        if height > 1:
            table.covered |= dict.fromkeys(columns, table.row + height - 1)
        self.handle_data(" ")
        self.pieces.append("| " * bars)
        self._in_cell = True

    def handle_endtag(self, tag: str) -> None:
        if tag in ("table", "tr"):
            self._in_cell = False
        if tag == "table" and self._tables:
            self._tables.pop()
        elif tag in _AROUND:
            self.handle_data(_AROUND[tag][1])
        super().handle_endtag("div" if _MORE_BLOCKS.fullmatch(tag) else tag)

    def handle_data(self, data: str) -> None:
        follows_a_space = self.pieces and self.pieces[-1].endswith(" ") and not self.preformatted
        data = data.replace("|", "\\|") if self._in_cell else data
        super().handle_data(data.lstrip() if follows_a_space else data)

    def break_line(self) -> None:
        if self._in_cell:
            self.handle_data(" ")
        else:
            super().break_line()


def _box(is_ticked: bool) -> str:
    return " ☒ " if is_ticked else " ☐ "


def _shown_by_input(attributes: dict[str, str | None]) -> str:
    kind = (attributes.get("type") or "text").lower()
    if kind in ("checkbox", "radio"):
        return _box("checked" in attributes)
    return "" if kind in _NO_VALUE_SHOWN else f" {attributes.get('value') or ''} "


def html_encoding(data: bytes) -> str | None:
    """The encoding that the page declares, unless it is UTF-8."""
    declared = None if data.startswith(b"\xef\xbb\xbf") else _CHARSET.search(data[:4096])
    name = declared[1].decode().lower() if declared else "utf-8"
    # Browsers read these names as the larger character sets that Windows writes under them.
    wider = {"iso-8859-1": "cp1252", "us-ascii": "cp1252", "gb2312": "gb18030"}
    return None if name in ("utf-8", "utf8") else wider.get(name, name)


def html_file_text(html: str) -> str:
    page = _DocumentText()
    page.feed(html + "</table><p>")  # This flushes the last text, which close() does slowly.
    return "".join(page.pieces).strip()


def word_text(data: bytes) -> str:
    """The body, tables, text boxes and notes, as they read with tracked changes accepted."""
    require("Reading a Word file", "documents", "mammoth")
    import mammoth

    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("has a password, or is an old .doc file. Save it as a plain .docx")
    try:
        package = zipfile.ZipFile(io.BytesIO(data))
        parts = [part for part in package.infolist() if "/media/" not in part.filename]
        if (size := sum(part.file_size for part in parts)) <= MAX_UNPACKED_BYTES:
            converted = mammoth.convert_to_html(
                _for_mammoth(package, parts),
                convert_image=lambda image: [],
                include_embedded_style_map=False,
            )
    except Exception:  # A damaged file raises errors of every type.
        raise ValueError("is not a readable Word file. Open it and save it again") from None
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(f"unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB. Split it")
    text = html_file_text(converted.value)
    notes = " ".join(note.message for note in converted.messages)
    if unread := " and ".join(what for tag, what in _UNREAD_IN_WORD.items() if tag in notes):
        return f"[This file's {unread} were not read. Export it as PDF to keep them.]\n{text}"
    return text


def _for_mammoth(package: zipfile.ZipFile, parts: list[zipfile.ZipInfo]) -> io.BytesIO:
    with zipfile.ZipFile(rewritten := io.BytesIO(), "w") as new:
        for part in parts:
            xml = _RENAMED_IN_WORD.sub(lambda m: m[1] + _READ_IN_WORD_AS[m[2]], package.read(part))
            new.writestr(part.filename, xml)
    return rewritten
