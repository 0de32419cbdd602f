"""Users' images and figures as `File`s."""

import io
from typing import Any

from cascade_nb.core.content import File
from cascade_nb.values.render import figure_of, is_instance

_ITEMS_SEARCHED = 200


def as_file(value: Any) -> File | None:
    if isinstance(value, File):
        value.check_unchanged()  # A replay would otherwise answer for the file as it was.
        return value
    if is_instance(value, "PIL.Image", "Image"):
        return File(value)
    if is_instance(value, "IPython.core.display", "Image") and isinstance(value.data, bytes):
        return File(value.data)
    return None if (figure := figure_of(value)) is None else File(png_of(figure))


def png_of(figure: Any) -> bytes:
    png = io.BytesIO()
    # Without matplotlib's version in it, the same picture has the same key.
    figure.savefig(png, format="png", dpi=100, bbox_inches="tight", metadata={"Software": None})
    return png.getvalue()


def files_in(value: Any) -> list[File]:
    """The value as a file, or the files among its items, as in `df, fig` or `df.hist()`."""
    if isinstance(value, dict):
        value = list(value.values())
    elif is_instance(value, "numpy", "ndarray") and value.dtype == object:
        value = value.ravel().tolist()
    items = value[:_ITEMS_SEARCHED] if isinstance(value, list | tuple) else [value]
    distinct = {id(one): one for one in (figure_of(item) or item for item in items)}
    return [file for file in map(as_file, distinct.values()) if file]
