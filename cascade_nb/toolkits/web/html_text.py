"""The readable text of a web page."""

import asyncio
import re
from html.parser import HTMLParser

_UNSEEN = {"script", "style", "template", "svg"}
_BLOCKS = re.compile(r"h[1-6r]|p|br|div|li|tr|d[td]|title|pre|section|article|table|blockquote")
_CHUNK_CHARS = 32_000


class PageText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._inside: str | None = None
        self.preformatted = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._inside is None and tag in _UNSEEN:
            self._inside = tag
        self.preformatted |= tag == "pre"
        if _BLOCKS.fullmatch(tag):
            self.break_line()
        elif tag in ("td", "th") and self._in_line():
            self.pieces.append(" | ")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._inside:
            self._inside = None
        self.preformatted &= tag != "pre"
        if _BLOCKS.fullmatch(tag):
            self.break_line()

    def handle_data(self, data: str) -> None:
        if not self.preformatted:
            data = re.sub(r"\s+", " ", data if self._in_line() else data.lstrip())
        if data and self._inside is None:
            self.pieces.append(data)

    def _in_line(self) -> bool:
        return bool(self.pieces) and self.pieces[-1] != "\n"

    def break_line(self) -> None:
        if self._in_line():
            self.pieces[-1:] = [self.pieces[-1].rstrip(), "\n"]


async def html_text(html: str) -> str:
    page = PageText()
    html += "<p>"  # Flushes the last text; close() takes quadratic time on unclosed tags.
    for start in range(0, len(html), _CHUNK_CHARS):
        page.feed(html[start : start + _CHUNK_CHARS])
        await asyncio.sleep(0)  # Lets a time-out or Stop end a large page.
    return "".join(page.pieces).strip()
