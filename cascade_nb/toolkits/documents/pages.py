"""One file as its pages. What cannot be read becomes a page with an error, and never a gap."""

import logging
import re
import threading
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cascade_nb.core.pdf import LockedPdf, entry, open_pdf, page_text
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.documents.markup import (
    LEFT_OUT,
    html_encoding,
    html_file_text,
    word_text,
)
from cascade_nb.toolkits.paging import PART_CHARS

if TYPE_CHECKING:
    from pypdf import PageObject

MAX_BYTES = 100_000_000
MAX_TEXT_BYTES = 20_000_000
MAX_PAGES = 10_000
#: About a printed page. It leaves room for an answer in the default model's window.
PAGE_CHARS = 4_000
HTML = (".html", ".htm", ".xhtml")
_TEXT = (".txt", ".text", ".md", ".markdown", ".rst", ".qmd", ".rmd", ".tex", ".csv", ".tsv", "")
_SAVE_AS_UTF8 = "If it is text, save it as UTF-8 (in Excel, 'CSV UTF-8')"

# A scan often has a line of real text, such as a page number or a library's stamp.
_STAMP_CHARS, _SCAN_PIXELS = 200, 500_000
# LaTeX's bitmap fonts give their own codes for quote marks, dashes and ligatures.
_TEX_CODES = dict(
    zip(
        "\x10\x11\x15\x16\x1b\x1c\x1d\x1e\x1f",
        ["“", "”", "–", "—", "ff", "fi", "fl", "ffi", "ffl"],
        strict=True,
    )
)
_TEX_ACCENTS = {"´": "\u0301", "¨": "\u0308", "ˆ": "\u0302", "˜": "\u0303", "¸": "\u0327"}
_LOOSE_ACCENT = re.compile("([¨ˆ˜¸][A-Za-z]|´[aeiouyAEIOUY])")
# Fonts map some letters to look-alikes: ligatures, Chinese radicals and joined Arabic forms.
_GLYPHS = re.compile("[\u2f00-\u2fdf\ufb00-\ufdff\ufe70-\ufefc]+")
_SKIPPED = re.compile("Impossible to decode|content is skipped|contents are not a stream")
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffd]")


class Page(NamedTuple):
    #: None if the whole file could not be read.
    number: int | None
    text: str | None
    #: Beside text, it says what the text lacks.
    error: str | None = None


def read_pages(file: Path) -> list[Page]:
    try:
        suffix, data = file.suffix.lower(), read_bytes(file)
        return _pdf_pages(data) if suffix == ".pdf" else _text_pages(text_of(data, suffix))
    except OSError as error:  # Its own text would hold the absolute path.
        return [Page(None, None, f"The file cannot be read: {error.strerror}.")]
    except ToolConfigurationError as error:
        return [Page(None, None, str(error))]
    except ValueError as error:
        return [Page(None, None, f"The file {error}.")]


def read_bytes(file: Path) -> bytes:
    """As elsewhere here, a ValueError's text completes a sentence that begins with the file."""
    suffix, size = file.suffix.lower(), file.stat().st_size
    if suffix not in (".pdf", ".docx", *HTML, *_TEXT):
        raise ValueError("is not PDF, Word (.docx), HTML, Markdown or text. Save it as one of them")
    if not file.is_file():  # Opening a pipe or a device could block for ever.
        raise ValueError("is not a regular file")
    if size > (limit := MAX_BYTES if suffix in (".pdf", ".docx") else MAX_TEXT_BYTES):
        raise ValueError(f"is {size:,} bytes, over the limit of {limit // 10**6} MB. Split it")
    return file.read_bytes()


def text_of(data: bytes, suffix: str) -> str:
    """The text of any file but a PDF."""
    if suffix == ".docx":
        return word_text(data)
    declared = html_encoding(data) if suffix in HTML else None
    try:
        text = data.decode(declared or "utf-8-sig")
    except (UnicodeError, LookupError):
        raise ValueError(f"is not {declared or 'UTF-8'} text. {_SAVE_AS_UTF8}") from None
    if "\0" in text:
        raise ValueError(f"holds NUL bytes, as binary and UTF-16 files do. {_SAVE_AS_UTF8}")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return html_file_text(text) if suffix in HTML else text


def split_text(text: str, limit: int) -> Iterator[str]:
    """Parts that join to the whole. Each ends at the best break in its second half."""
    start = 0
    while len(text) - start > limit:
        end = start + limit
        for mark in ("\n\n", "\n", ". ", "。", " "):
            if (found := text.rfind(mark, start + limit // 2, end)) >= 0:
                end = found + len(mark)
                break
        yield text[start:end]
        start = end
    yield text[start:]


def _text_pages(text: str) -> list[Page]:
    lacks = note[1] if (note := LEFT_OUT.match(text)) else None
    parts = list(filter(str.strip, split_text(text, PAGE_CHARS)))
    if not parts:
        raise ValueError("holds no text")
    return [Page(n, part, lacks if n == 1 else None) for n, part in enumerate(parts, 1)]


def _pdf_pages(data: bytes) -> list[Page]:
    try:
        reader = open_pdf(data)
        count = len(reader.pages)
        declared = int(entry(reader.root_object["/Pages"], "/Count") or count)
    except LockedPdf:
        raise
    except Exception as error:  # A damaged file raises errors of every type.
        cause = one_line(str(error), 100)
        raise ValueError(f"is not a readable PDF ({cause}). Save or download it again") from None
    if not 1 <= count <= MAX_PAGES:
        raise ValueError(f"has {count:,} pages, and 1 to {MAX_PAGES:,} are read. Split it")
    pages = []
    for number, page in enumerate(reader.pages, 1):
        text, problem = _read_page(page)
        parts = split_text(text, PART_CHARS) if text else [None]
        pages += [Page(number, part, problem) for part in parts]
    if declared > count:
        lost = f"The file is damaged: {count:,} of its {declared:,} pages were found."
        pages.append(Page(None, None, f"{lost} Their numbers may be too low."))
    return pages


class _Repairs(logging.Handler):
    """Hears that pypdf gave up on part of a page, which it reports only in its log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread, self.heard = threading.get_ident(), False

    def emit(self, record: logging.LogRecord) -> None:
        is_loss = record.name == "pypdf.filters" or bool(_SKIPPED.search(str(record.msg)))
        self.heard |= is_loss and record.thread == self._thread


def _read_page(page: "PageObject") -> tuple[str, str | None]:
    log, repairs = logging.getLogger("pypdf"), _Repairs()
    log.addHandler(repairs)
    try:
        text = _as_typed(page_text(page))
        is_scan = len(text) < _STAMP_CHARS and _pixels(page) >= _SCAN_PIXELS
    except Exception as error:  # A damaged page raises errors of every type.
        return "", f"The page is damaged ({one_line(str(error), 100)}). Save the file again."
    finally:
        log.removeHandler(repairs)
    if repairs.heard:
        return text, "The page is damaged, and text may be missing. Save the file again."
    if not text:
        return "", "The page holds no text. If it is a scan, run OCR on it first."
    if text.count("\ufffd") * 10 > len(text):
        return "", "The page's fonts do not say which letters they draw. Run OCR on it first."
    return (
        text,
        "The page is mostly a picture. If it is a scan, run OCR on it." if is_scan else None,
    )


def _as_typed(text: str) -> str:
    """The characters that the author typed, where the PDF holds those that drew them."""
    text = _GLYPHS.sub(lambda glyphs: unicodedata.normalize("NFKC", glyphs[0]), text)
    text = _LOOSE_ACCENT.sub(
        lambda pair: unicodedata.normalize("NFC", pair[0][1] + _TEX_ACCENTS[pair[0][0]]), text
    )
    if any(code in text for code in "\x1b\x1c\x1d\x1e\x1f"):
        text = text.translate(str.maketrans(_TEX_CODES))
    return _UNMAPPED.sub("\ufffd", text)


def _pixels(holder: Any, depth: int = 2) -> int:
    """The pixels of the pictures on a page, or in a form that is drawn on it."""
    drawn = entry(entry(holder, "/Resources"), "/XObject") or {}
    return sum(
        int(one["/Width"] * one["/Height"])
        if "/Width" in one
        else depth and _pixels(one, depth - 1)
        for one in (drawn[name] for name in drawn)
    )
