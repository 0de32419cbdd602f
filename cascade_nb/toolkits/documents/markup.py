"""The text of an HTML or a Word file, with each row of a table on one line."""

import io
import re
import zipfile
from dataclasses import dataclass, field

from cascade_nb.toolkits.extras import require
from cascade_nb.toolkits.web.html_text import PageText

MAX_UNPACKED_BYTES = 50_000_000
EQUATIONS_LEFT_OUT = "[This file's equations were not read. Export it as PDF to keep them.]"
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
        elif tag == "sup":  # Otherwise 10² would read as 102.
            self.handle_data("^")
        else:
            super().handle_starttag(tag, attrs)

    def _start_cell(self, table: _Table, attributes: dict[str, str | None]) -> None:
        bars = max(1, table.width)
        table.column += table.width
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
        super().handle_endtag(tag)

    def handle_data(self, data: str) -> None:
        follows_a_space = self.pieces and self.pieces[-1].endswith(" ") and not self.preformatted
        super().handle_data(data.lstrip() if follows_a_space else data)

    def break_line(self) -> None:
        if self._in_cell:
            self.handle_data(" ")
        else:
            super().break_line()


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
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        size = sum(part.file_size for part in parts if "/media/" not in part.filename)
        if size <= MAX_UNPACKED_BYTES:
            converted = mammoth.convert_to_html(
                io.BytesIO(data), convert_image=lambda image: [], include_embedded_style_map=False
            )
    except Exception:  # A damaged file raises errors of every type.
        raise ValueError("is not a readable Word file. Open it and save it again") from None
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(f"unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB. Split it")
    text = html_file_text(converted.value)
    if any("oMath" in note.message for note in converted.messages):
        return f"{EQUATIONS_LEFT_OUT}\n{text}"
    return text
