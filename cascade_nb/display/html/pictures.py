"""Figures, images and files in a view."""

import base64
import io
import itertools
import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from cascade_nb.core.content import File
from cascade_nb.core.text import counted, one_line
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html.export import hidden_in_export
from cascade_nb.exceptions import CascadeError
from cascade_nb.values.libraries import is_instance
from cascade_nb.values.render import figure_of

THUMBNAIL_SIDE, MOST_THUMBNAILS = 96, 12
SVG = "image/svg+xml"
#: On a dark theme, a transparent picture's black text would otherwise not show.
ON_WHITE = "max-width:100%;background-color:white"
_ITEMS_SEARCHED = 200
_LENGTH = r"\d[\d.]*(?:px|pt|pc|mm|cm|in|em|ex)?"


class Image(NamedTuple):
    """A picture. It is saved as its own output, since an export drops images inside HTML."""

    mime: str
    base64: str

    @classmethod
    def of(cls, mime: str, data: bytes) -> "Image":
        return cls(mime, base64.b64encode(data).decode())

    def html(self, alt: str = "A picture from a tool", style: str = ON_WHITE) -> str:
        source = f"data:{self.mime};base64,{self.base64}"
        return f'<img alt="{ui.escape(alt)}" style="{style}" src="{source}">'


#: A part of a view: HTML, or an image.
Block = str | Image


def inline(blocks: Iterable[Block]) -> str:
    return "".join(one if isinstance(one, str) else f"<div>{one.html()}</div>" for one in blocks)


def svg_image(svg: str) -> Image:
    """Wrap an SVG as an image on white, so that its scripts cannot run and black text shows."""
    root = "".join(re.findall(r"<svg\b[^<>]*>", svg)[:1])
    if "xmlns=" not in root:  # A page needs no namespace, but an image does.
        svg = svg.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
    size = dict(re.findall(rf"""\s(width|height)=["']({_LENGTH})["']""", root))
    box = re.search(r"""viewBox=["'](?:\s*[-\d.]+[\s,]+){2}([\d.]+)[\s,]+([\d.]+)""", root)
    width, height = box.groups() if box else ("300", "150")
    if len(size) == 2 or not box:
        width, height = size.get("width", width), size.get("height", height)
    inner, whole = Image.of(SVG, svg.encode(errors="replace")), 'width="100%" height="100%"'
    wrapped = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}">'
        f'<rect {whole} fill="white"/>'
        f'<image {whole} href="data:{SVG};base64,{inner.base64}"/></svg>'
    )
    return Image.of(SVG, wrapped.encode())


def svg_outputs(image: Image) -> list[dict[str, str]]:
    """The export keeps only an SVG output, and an untrusted notebook only an image inside HTML.

    A notebook that shows the first also keeps the style that hides the second.
    """
    style = "<style>style + .cascade-nb-untrusted{display:none}</style>"
    stand_in = f'{style}<span class="cascade-nb-untrusted">{image.html()}</span>'
    return [
        {"text/html": hidden_in_export(stand_in)},
        {SVG: base64.b64decode(image.base64).decode()},
    ]


def items_of(value: Any) -> list[Any]:
    """The first items of `df, fig`, of a dict or of `df.hist()`. Any other value is its own."""
    if is_instance(value, "numpy", "ndarray") and value.dtype == object:
        return list(value.flat[:_ITEMS_SEARCHED])
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return list(itertools.islice(items, _ITEMS_SEARCHED))
    return [value]


def figures_in(value: Any) -> list[Any]:
    found = (figure_of(inner) for item in items_of(value) for inner in items_of(item))
    return list(dict.fromkeys(figure for figure in found if figure is not None))


def image_of(figure: Any) -> Image:
    png = io.BytesIO()
    # A clear background would leave black labels on a dark theme.
    background = figure.get_facecolor() if figure.get_facecolor()[3] else "white"
    figure.savefig(png, format="png", bbox_inches="tight", dpi=90, facecolor=background)
    return Image.of("image/png", png.getvalue())


def close_figure(figure: Any) -> None:
    """An open figure would be drawn over by the next tool, and shown again after the cell."""
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)


def thumbnails(files: Iterable[File]) -> str:
    files = list(files)
    more = len(files) - MOST_THUMBNAILS
    shown = map(thumbnail, files[:MOST_THUMBNAILS])
    return ui.in_a_row(*shown, ui.muted(f"and {more:,} more") * (more > 0)) if files else ""


def file_label(file: File) -> str:
    about = (
        f"PDF, {counted(file.pages, 'page')}" if file.is_pdf else f"{file.width} × {file.height}"
    )
    return f"{one_line(file.name, 60)} ({about})" if file.name else about


def thumbnail(file: File) -> str:
    from PIL import Image as pillow

    label = file_label(file)
    if file.is_pdf:
        return ui.pill(label, ui.GREY)
    try:
        picture = file.scaled(THUMBNAIL_SIDE)
    except CascadeError:  # It has been moved or changed since it was sent.
        return ui.pill(label, ui.GREY)
    jpeg = io.BytesIO()
    pillow.open(io.BytesIO(picture.data)).save(jpeg, "JPEG", quality=75)
    style = (
        f"border:1px solid rgba({ui.GREY},0.4);border-radius:4px;vertical-align:middle;margin:2px"
    )
    return f"{Image.of('image/jpeg', jpeg.getvalue()).html(label, style)} {ui.muted(label)}"
