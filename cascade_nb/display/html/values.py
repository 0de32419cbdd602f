"""A tool's value or display as Jupyter would show it, within bounds on its size."""

import base64
import io
import sys
from collections.abc import Mapping
from typing import Any

from cascade_nb.core.text import counted, cut_middle, one_line
from cascade_nb.display.html.markup import escape, markdown, muted, preformatted, sanitised
from cascade_nb.values.frames import cell_text, ends, frame_of, index_levels, label_of
from cascade_nb.values.render import figure_of, is_frame, render

TABLE_ROWS, TABLE_COLUMNS, CELL_CHARACTERS = 10, 20, 60
LONGEST_HTML = 80_000
LARGEST_IMAGE = 4 * 2**20
_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
}


def value_html(value: Any) -> str:
    """Empty where the text that the model saw says it all."""
    try:
        if is_frame(value):
            return table_html(value)
        if (figure := figure_of(value)) is not None:
            return bundle_html({"image/png": _png_of(figure)})
        for mime, method in _METHODS.items():
            data = getattr(value, method)() if hasattr(type(value), method) else None
            if data:
                return bundle_html({mime: data[0] if isinstance(data, tuple) else data})
    except Exception as error:  # A value's own display code must not end the run.
        return muted(f"This value cannot be shown: {one_line(repr(error), 120)}")
    return ""


def _png_of(figure: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight", dpi=90)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)  # Or the inline backend would show it again after the cell.
    return image.getvalue()


def bundle_html(bundle: Mapping[str, Any]) -> str:
    for mime in _METHODS:
        data = bundle.get(mime)
        if not isinstance(data, str | bytes):
            continue
        if len(data) > (LARGEST_IMAGE if mime.startswith("image") else LONGEST_HTML):
            return muted(f"An output of {len(data) // 1000:,} KB is too large to keep here.")
        if mime.startswith("image"):
            raw = data.encode() if mime == "image/svg+xml" and isinstance(data, str) else data
            encoded = base64.b64encode(raw).decode() if isinstance(raw, bytes) else escape(raw)
            source = f"data:{mime};base64,{encoded.strip()}"
            return f'<div><img alt="A tool\'s picture" style="max-width:100%" src="{source}"></div>'
        shown = sanitised(str(data)) if mime == "text/html" else markdown(str(data))
        if shown.strip():
            return _scrolling(shown.replace("<table>", '<table style="margin:4px 0">'))
    return preformatted(cut_middle(str(bundle.get("text/plain", "")), 5000))


def _scrolling(body: str) -> str:
    return f'<div style="overflow:auto;max-height:420px">{body}</div>'


def table_html(value: Any) -> str:
    frame = frame_of(value)
    rows, columns = frame.shape
    shown = rows if rows <= TABLE_ROWS + 2 else TABLE_ROWS
    part = frame.iloc[ends(rows, shown)].iloc[:, ends(columns, TABLE_COLUMNS)]

    def cells(tag: str, values: list[Any]) -> str:
        texts = (cell_text(v, lambda cell: render(cell, 1000).text, digits=7) for v in values)
        opening = f'<{tag} style="padding:2px 10px;white-space:nowrap;max-width:none">'
        return "".join(f"{opening}{escape(one_line(t, CELL_CHARACTERS))}</{tag}>" for t in texts)

    levels, data = index_levels(part), [column.array for _, column in part.items()]
    header = [label_of(level.name or "") for level in levels] + list(map(label_of, part.columns))
    lines = [
        cells("th", [level[row] for level in levels]) + cells("td", [one[row] for one in data])
        for row in range(len(part))
    ]
    if shown < rows:
        lines.insert(shown // 2, cells("td", ["…"] * len(header)))
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    table = (
        f'<table style="margin:4px 0;font-size:12px;table-layout:auto"><thead><tr>'
        f"{cells('th', header)}</tr></thead><tbody>{body}</tbody></table>"
    )
    size = f"{counted(rows, 'row')} × {counted(columns, 'column')}"
    return _scrolling(table) + (muted(size) if part.shape != frame.shape else "")
