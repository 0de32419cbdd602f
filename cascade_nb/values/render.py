"""The text that a model gets for a value. The work is bounded by the limit, not by the value."""

import dataclasses
import datetime
import enum
import heapq
import itertools
import json
import re
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Reversible, Set
from decimal import Decimal
from pathlib import PurePath
from typing import Any, NamedTuple, cast

from cascade_nb.core.text import compact_json, cut_middle
from cascade_nb.values.frames import render_frame

DEFAULT_LIMIT = 20_000
_MAX_DEPTH = 40


class Rendered(NamedTuple):
    text: str
    #: How much of the value the text holds, when not all of it.
    portion: str | None = None


def is_instance(value: object, module: str, *names: str) -> bool:
    """`isinstance` for a library that may not be imported, in which case no value is from it."""
    loaded = sys.modules.get(module)
    return isinstance(value, tuple(getattr(loaded, name, ()) for name in names))


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame", "Series")


def figure_of(value: Any) -> Any:
    """The matplotlib figure that a value is, or is drawn on, or None."""
    if is_instance(value, "matplotlib.figure", "Figure"):
        return value
    is_grid = is_instance(value, "seaborn.axisgrid", "_BaseGrid")
    return value.figure if is_grid or is_instance(value, "matplotlib.axes", "Axes") else None


def render(value: object, limit: int = DEFAULT_LIMIT) -> Rendered:
    if is_frame(value):
        text, portion = render_frame(value, limit, lambda cell, room: render(cell, room).text)
        return Rendered(cut_middle(text, limit), portion or _portion(text, limit))
    if picture := _describe_picture(value):
        return Rendered(picture, "a description of the picture")
    plain = _plain(value, limit)
    if isinstance(plain, str):
        return Rendered(cut_middle(plain, limit), _portion(plain, limit))
    head = "".join(_take(_pieces(plain, limit), limit))
    if len(head) <= limit:
        return Rendered(head)
    if isinstance(plain, Iterator):
        marker = "\n[... cut: the iterator has more, and was not read further ...]"
        return Rendered(head[: max(0, limit - len(marker))] + marker, "the first items")
    size = f" of {len(plain):,} items" if isinstance(plain, Collection) else ""
    marker = f"\n[... the middle{size} cut to fit {limit:,} characters ...]\n"
    keep = max(3, limit - len(marker))
    tail = "".join(reversed(_take(_pieces(plain, limit, backwards=True), keep // 3)))
    text = head[: keep - keep // 3] + marker + tail[-(keep // 3) :]
    return Rendered(text, f"the start and end{size}")


def _portion(text: str, limit: int) -> str | None:
    return f"{limit:,} of {len(text):,} characters" if len(text) > limit else None


def _take(pieces: Iterable[str], limit: int) -> list[str]:
    """Pieces up to the first one that passes the limit."""
    taken = []
    for piece in pieces:
        taken.append(piece)
        limit -= len(piece)
        if limit < 0:
            break
    return taken


def _pieces(value: Any, limit: int, backwards: bool = False, depth: int = 0) -> Iterator[str]:
    """The JSON of a `_plain` value, lazily, from either end."""
    if isinstance(value, str):
        yield compact_json(cut_middle(value, limit + 1))
    elif isinstance(value, Decimal):
        yield str(value)
    elif not isinstance(value, Iterable):
        yield json.dumps(value)
    elif depth > _MAX_DEPTH:
        yield '"..."'
    else:
        step = -1 if backwards else 1
        is_mapping, container = isinstance(value, Mapping), cast(Any, value)
        opening, closing = list("{}" if is_mapping else "[]")[::step]
        yield opening
        for index, item in enumerate(_items(value, limit, backwards)):
            if index:
                yield ", "
            child = _plain(container[item] if is_mapping else item, limit)
            parts: list[Iterable[str]] = [_pieces(child, limit, backwards, depth + 1)]
            if is_mapping:
                parts.insert(0, [compact_json(render(item, limit).text) + ": "])
            yield from itertools.chain(*parts[::step])
        yield closing


def _items(value: Any, limit: int, backwards: bool) -> Iterable[Any]:
    if isinstance(value, set | frozenset):
        pick = heapq.nlargest if backwards else heapq.nsmallest
        kinds = set(map(type, value))
        if kinds == {str} or kinds <= {int, float}:
            return pick(limit, value)
        return pick(limit, value, key=lambda item: render(item, limit).text)
    if not backwards:
        return value  # type: ignore[no-any-return]
    can_reverse = isinstance(value, Reversible) and not isinstance(value, Iterator)
    return reversed(value) if can_reverse or is_instance(value, "numpy", "ndarray") else ["..."]


def _plain(value: Any, limit: int) -> Any:
    """One level of a value as text, a number, None, a mapping or some other iterable."""
    if type(value) in (str, int, float, bool, list, dict, Decimal) or value is None:
        return value
    if isinstance(value, enum.Enum):
        return _plain(value.value, limit)
    if is_instance(value, "numpy.ma", "MaskedArray"):
        return value if value.ndim else value.tolist()
    if is_instance(value, "numpy", "ndarray"):
        return value.__array__() if value.ndim else _plain(value[()], limit)
    if is_instance(value, "numpy", "floating"):
        return float(str(value))  # float32's 0.1 stays 0.1
    if is_instance(value, "numpy", "datetime64", "timedelta64"):
        return str(value)
    if is_instance(value, "numpy", "generic"):
        return _plain(value.item(), limit)
    if is_frame(value) or _describe_picture(value):
        return render(value, limit).text
    if is_instance(value, "pandas", "Index") or is_instance(value, "pandas", "Categorical"):
        return value.to_numpy()
    if is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return value.to_numpy()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | PurePath | uuid.UUID):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return repr(bytes(value)) if len(value) <= limit else f"<{len(value):,} bytes>"
    if (fields := _fields(value)) is not None:
        return _plain(fields, limit)
    if isinstance(value, str | int | float | Mapping | Iterator | Set | Reversible):
        return value
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _fields(value: Any) -> Any:
    if is_instance(value, "pydantic.root_model", "RootModel"):
        return value.root
    if is_instance(value, "pydantic.main", "BaseModel"):
        hidden = {name for name, info in type(value).model_fields.items() if info.exclude}
        names = [*dict(value), *type(value).model_computed_fields]
        return {name: getattr(value, name) for name in names if name not in hidden}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
    if is_instance(value, "sqlite3", "Row"):
        return dict(value)
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else None


def _describe_picture(value: Any) -> str | None:
    if (figure := figure_of(value)) is not None:
        labels = [figure.get_suptitle()]
        for axes in figure.axes[:4]:
            labels.append(axes.get_title())
            named = {"x": axes.get_xlabel(), "y": axes.get_ylabel()}
            labels += [f"{axis}: {label}" for axis, label in named.items() if label]
        details = " ".join("; ".join(filter(None, labels)).split())
        return f"A figure was shown to the user{f' ({details})' if details else ''}."
    if is_instance(value, "PIL.Image", "Image"):
        return f"An image of {value.width} x {value.height} pixels was shown to the user."
    if is_instance(value, "IPython.core.display", "Image", "SVG"):
        return "An image was shown to the user."
    if is_instance(value, "plotly.basedatatypes", "BaseFigure"):
        return "A Plotly figure was made."
    return None
