"""The text that a model gets for a value. The work is bounded by the limit, not by the value."""

import dataclasses
import datetime
import enum
import heapq
import itertools
import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Reversible, Set
from decimal import Decimal
from pathlib import PurePath
from typing import Any, NamedTuple, cast

from cascade_nb.core.secrets import hide_secrets
from cascade_nb.core.text import compact_json, cut_middle
from cascade_nb.values.frames import is_frame as is_frame
from cascade_nb.values.frames import is_lazy_frame, render_frame
from cascade_nb.values.libraries import is_instance as is_instance
from cascade_nb.values.steady import steady_text

DEFAULT_LIMIT = 20_000
_MAX_DEPTH = 40
# Python may refuse to print a whole number of more bits than this.
_PRINTABLE_BITS = 2_000


class Rendered(NamedTuple):
    text: str
    #: How much of the value the text holds, when not all of it.
    portion: str | None = None


class _Part(str):
    """Text that stands for only a portion of a value."""

    portion: str


def _part(text: str, portion: str | None) -> str:
    if portion is None:
        return text
    part = _Part(text)
    part.portion = portion
    return part


def figure_of(value: Any) -> Any:
    """The matplotlib figure that a value is, or is drawn on, or None."""
    if is_instance(value, "matplotlib.figure", "Figure"):
        return value
    is_grid = is_instance(value, "seaborn.axisgrid", "_BaseGrid")
    return value.figure if is_grid or is_instance(value, "matplotlib.axes", "Axes") else None


def render(value: object, limit: int = DEFAULT_LIMIT) -> Rendered:
    if type(value) is str and len(value) <= limit:  # Most results are short text.
        return Rendered(value, None)
    if _is_table(value):
        return _render_table(value, limit)
    if picture := _describe_picture(value):
        return Rendered(picture, "a description of the picture")
    plain = _plain(value, limit)
    if isinstance(plain, str):
        if isinstance(plain, _Part):
            return Rendered(cut_middle(str(plain), limit), plain.portion)
        return Rendered(cut_middle(plain, limit), _portion(plain, limit))
    pieces = _take(_pieces(plain, limit), limit)
    if len(head := "".join(pieces)) <= limit:
        inner = (f"{piece.portion} of an item" for piece in pieces if isinstance(piece, _Part))
        return Rendered(head, next(inner, None))
    head = hide_secrets(head)  # Before it is cut, while each secret is still whole.
    if isinstance(plain, Iterator):
        marker = "\n[... cut: the iterator has more, and was not read further ...]"
        return Rendered(head[: max(0, limit - len(marker))] + marker, "the first items")
    size = f" of {len(plain):,} items" if isinstance(plain, Collection) else ""
    marker = f"\n[... the middle{size} cut to fit {limit:,} characters ...]\n"
    keep = max(3, limit - len(marker))
    tail = hide_secrets("".join(reversed(_take(_pieces(plain, limit, backwards=True), keep // 3))))
    text = head[: keep - keep // 3] + marker + tail[-(keep // 3) :]
    return Rendered(text, f"the start and end{size}")


def _is_table(value: object) -> bool:
    return is_frame(value) or is_lazy_frame(value) or _is_styler(value)


def _is_styler(value: object) -> bool:
    return is_instance(value, "pandas.io.formats.style", "Styler")


def _render_table(table: Any, limit: int) -> Rendered:
    if _is_styler(table):  # What it hides from the user is hidden from the model.
        rows, columns = (
            sorted(set(range(size)).difference(hidden))
            for size, hidden in zip(
                table.data.shape, (table.hidden_rows, table.hidden_columns), strict=True
            )
        )
        table = table.data.iloc[rows, columns]
    has_cut_cell = False

    def render_cell(cell: object, room: int) -> str:
        nonlocal has_cut_cell
        text, portion = render(cell, room)
        has_cut_cell |= portion is not None
        return text

    text, portion = render_frame(table, limit, render_cell)
    cells = "part of the long cells" if has_cut_cell else None
    return Rendered(cut_middle(text, limit), portion or _portion(text, limit) or cells)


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
        portion = value.portion if isinstance(value, _Part) else None
        yield _part(compact_json(cut_middle(value, limit + 1)), portion)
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
    if type(value) is int and value.bit_length() > _PRINTABLE_BITS:
        return _long_number(value, limit)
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
    if _is_table(value):
        return _part(*_render_table(value, limit))
    if picture := _describe_picture(value):
        return picture
    if is_instance(value, "pandas", "Index") or is_instance(value, "pandas", "Categorical"):
        return value.to_numpy()
    if is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return value.to_numpy()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | PurePath) or is_instance(value, "uuid", "UUID"):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return repr(bytes(value)) if len(value) <= limit else f"<{len(value):,} bytes>"
    if (fields := _fields(value)) is not None:
        return _plain(fields, limit)
    if isinstance(value, str | int | float | Mapping | Iterator | Set | Reversible):
        return value
    return _printed(value)


def _long_number(number: int, limit: int) -> Decimal | str:
    exponent, fraction = divmod(math.log10(abs(number)), 1)
    if exponent < max(limit, 4_300):
        return Decimal(number)
    text = f"about {'-' * (number < 0)}{10**fraction:.4f}e+{exponent:.0f}"
    return _part(text, "the size of the number, not its digits")


def _printed(value: object) -> str:
    try:
        text = steady_text(value, repr)
    except Exception:  # The call that gave the value still succeeded.
        return _part(f"<a {type(value).__name__} that cannot be printed>", "the name of its type")
    # The tables and arrays of other libraries print a few of their values, or none.
    is_table = any(hasattr(type(value), name) for name in ("shape", "columns", "column_names"))
    return _part(text, "the summary that its library prints" if is_table else None)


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
