"""A tool's value or display as Jupyter would show it, within bounds on its size."""

import base64
import numbers
import re
from collections.abc import Mapping
from typing import Any

import nh3

from cascade_nb.core.content import File
from cascade_nb.core.text import cut_middle, one_line, printable
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import pictures
from cascade_nb.display.html.markdown import LINK, markdown
from cascade_nb.display.html.pictures import Block, Image
from cascade_nb.display.screen import as_left_on_screen
from cascade_nb.values.frames import cell_text, excerpts, is_frame, is_lazy_frame
from cascade_nb.values.render import figure_of, render

TABLE_ROWS, TABLE_COLUMNS, CELL_CHARACTERS = 10, 20, 60
LONGEST_HTML = 80_000
LARGEST_IMAGE = 4 * 2**20
MOST_ITEMS = 20
_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
}
_SAFE_VALUES = {
    "href": LINK,
    "src": re.compile(r"data:image/(png|jpeg|gif|webp);base64,"),
    **dict.fromkeys(("colspan", "rowspan", "start"), re.compile(r"\d+$")),
}


def value_blocks(value: Any, with_figures: bool) -> list[Block]:
    """The value's tables and pictures. A value that is only text has none."""
    try:
        figures = pictures.figures_in(value)
        items = [value] if hasattr(type(value), "_repr_html_") else pictures.items_of(value)
        shown = [block for item in items if (block := _block_of(item))]
        for figure in figures[: MOST_ITEMS * with_figures]:
            shown.append(pictures.image_of(figure))
            pictures.close_figure(figure)
    except Exception as error:  # A value's own display code must not end the run.
        return [ui.muted(f"This value cannot be shown: {one_line(repr(error), 120)}")]
    more = len(shown) - MOST_ITEMS
    return shown[:MOST_ITEMS] + [ui.muted(f"and {more} more")] * (more > 0)


def _block_of(value: Any) -> Block:
    if is_frame(value) or is_lazy_frame(value):
        return table_html(value)
    if isinstance(value, File):
        return pictures.thumbnails([value])
    for mime, method in _METHODS.items() if figure_of(value) is None else ():
        if data := hasattr(type(value), method) and getattr(value, method)():
            return bundle_block({mime: data[0] if isinstance(data, tuple) else data})
    return ""


def bundle_block(bundle: Mapping[str, Any]) -> Block:
    for mime in _METHODS:
        data = bundle.get(mime)
        if not isinstance(data, str | bytes):
            continue
        if len(data) > (LARGEST_IMAGE if mime.startswith("image") else LONGEST_HTML):
            return ui.muted(f"An output of {len(data) // 1000:,} KB is too large to keep here.")
        if mime == pictures.SVG:
            return pictures.svg_image(
                data if isinstance(data, str) else data.decode(errors="replace")
            )
        if mime.startswith("image"):
            encoded = base64.b64encode(data).decode() if isinstance(data, bytes) else data
            return Image(mime, re.sub(r"[^A-Za-z0-9+/=]", "", encoded))
        shown = _sanitised(str(data)) if mime == "text/html" else markdown(str(data))
        if shown.strip():
            return ui.scrolling(shown.replace("<table>", '<table style="margin:4px 0">'))
    return ui.preformatted(cut_middle(as_left_on_screen(str(bundle.get("text/plain", ""))), 5000))


def _sanitised(markup: str) -> str:
    """An object's own HTML, less scripts, styles, and anything that loads from elsewhere."""

    def safe(tag: str, name: str, value: str) -> str | None:
        is_safe = name in _SAFE_VALUES and _SAFE_VALUES[name].match(value)
        return value if is_safe and not re.search("[<>]", value) else None

    schemes = {"http", "https", "mailto", "data"}
    cleaned = nh3.clean(printable(markup), attribute_filter=safe, url_schemes=schemes)
    return cleaned.replace("<img ", f'<img style="{pictures.ON_WHITE}" ')


def table_html(value: Any) -> str:
    part = excerpts(value, TABLE_COLUMNS)(TABLE_ROWS + 2, TABLE_ROWS)
    columns = [*part.levels, *part.columns]

    def cell(value: Any) -> str:
        text = cell_text(value, lambda inner: render(inner, 1000).text, digits=7)
        return ui.escape(one_line(text, CELL_CHARACTERS))

    rows = [[cell(values[row]) for _, values in columns] for row in range(part.rows)]
    if part.gap is not None:
        rows.insert(part.gap, ["…"] * len(columns))
    header = [cell(name) for name, _ in columns]
    align = [
        "right" if any(isinstance(one, numbers.Number) and one == one for one in values) else "left"
        for _, values in columns
    ]
    size = f"<div>{ui.muted(part.size('×'))}</div>" if part.portion else ""
    return ui.table(header, rows, align) + size
