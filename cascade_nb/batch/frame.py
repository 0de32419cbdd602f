"""The frame that comes out of a batch, in the library of the one that went in."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from cascade_nb.batch.calls import calls_of
from cascade_nb.batch.fields import OutputField, item_type, output_fields
from cascade_nb.batch.rows import Rows
from cascade_nb.batch.stage import Row
from cascade_nb.core import events as ev
from cascade_nb.core.checks import require
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import compact_json
from cascade_nb.values.quote import Filled, Quote

_DETAILS = {
    "prompt": str,
    "reply": str,
    "model": str,
    "input_tokens": int,
    "output_tokens": int,
    "confidence": float,
    "calls": list,
}
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_INT64 = range(-(2**63), 2**63)
_EXACT_AS_FLOAT = range(-(2**53), 2**53 + 1)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Which columns and lines a frame has."""

    #: The type of the output.
    kind: Any
    details: bool
    flatten: bool
    explode: bool
    join: bool
    repeats: int | None
    is_sample: bool
    has_source: bool

    def __post_init__(self) -> None:
        lists = [one.name for one in self.lists]
        require(
            len(lists) == 1 or not self.explode,
            "explode (--explode) gives each item of a list its own row, so output= must be a "
            f"list, or have one field that is. It has {' and '.join(lists) or 'none'}.",
        )

    @property
    def lists(self) -> list[OutputField]:
        return [one for one in output_fields(self.kind, flatten=True) if item_type(one.kind)]


def details_of(result: RunResult) -> dict[str, Any]:
    """What `details=` keeps of a row's run."""
    details: dict[str, Any] = {"prompt": str(result.messages[0].content), "calls": calls_of(result)}
    if replies := [event.reply for event in result.events if isinstance(event, ev.Replied)]:
        details |= {"reply": replies[-1].content, "confidence": replies[-1].confidence}
    return details


def result_frame(table: Rows, rows: Sequence[Row], costs: list[float], layout: Layout) -> Any:
    if layout.explode:
        rows, costs, answers = _exploded(rows, costs, layout)
    else:
        fields = output_fields(layout.kind, layout.flatten)
        answers = dict(_answers([row.output for row in rows], fields, layout))
    kinds: dict[str, Any] = {"status": str, "cost": float, "error": str}
    kinds |= {"cut": bool} if any(row.cut for row in rows) else {}
    kinds |= {"source": str} if layout.has_source else {}
    kinds |= _DETAILS if layout.details else {}
    last = {name: costs if name == "cost" else [_cell(row, name) for row in rows] for name in kinds}
    places = [table.places[row.index[0]] for row in rows]
    first: dict[str, list[Any]] = {}
    if table.index is None and (layout.is_sample or layout.repeats or layout.explode):
        first["row"] = places
    if layout.repeats:
        first["draw"] = [row.index[1] for row in rows]
    own = list(table.frame.columns) if layout.join else ["file", "page"] * table.holds_pages
    for field, values in answers.items():
        name = field
        while name in (*own, *first, *last) or (name != field and name in answers):
            name = f"output_{name}"
        first[name] = values
        if table.index is None and any(isinstance(value, Quote) for value in values):
            for end in ("start", "end"):  # polars keeps only the text of a quote.
                first[f"{name}_{end}"] = [getattr(value, end, None) for value in values]
    columns = {name: list(map(_whole, values)) for name, values in (first | last).items()}
    frame = _polars(columns, kinds) if table.index is None else _pandas(columns, kinds)
    return _beside_input(table, places, own, frame)


def _beside_input(table: Rows, places: list[int], own: list[Any], frame: Any) -> Any:
    """The frame on the input's index, after the input's `own` columns, which keep their names."""
    renamed = {name: name for name in frame.columns if name in own}
    for name in renamed:
        while renamed[name] in (*own, *frame.columns):
            renamed[name] = f"run_{renamed[name]}"
    if table.index is None:
        return table.frame[own][places].hstack(frame.rename(renamed)) if own else frame
    import pandas as pd

    if own:
        inputs = table.frame[own].take(places).reset_index(drop=True)
        frame = pd.concat([inputs, frame.rename(columns=renamed)], axis="columns")
    is_whole = places == list(range(len(table.index)))
    return frame.set_axis(table.index if is_whole else table.index.take(places))


def _exploded(
    rows: Sequence[Row], costs: list[float], layout: Layout
) -> tuple[list[Row], list[float], dict[str, list[Any]]]:
    """A line for each item. A row with none keeps one line, and its first line has its cost."""
    (listed,) = layout.lists
    lines: list[Row] = []
    line_costs: list[float] = []
    items: list[Any] = []
    for row, cost in zip(rows, costs, strict=True):
        found = listed.read(row.output) or [None]
        items += sorted(found, key=str) if isinstance(found, set | frozenset) else found
        lines += [
            row,
            *[dataclasses.replace(row, input_tokens=0, output_tokens=0)] * (len(found) - 1),
        ]
        line_costs += [cost, *[0 * cost] * (len(found) - 1)]
    is_on_top = listed.path in [one.path for one in output_fields(layout.kind, flatten=False)]
    outer = output_fields(layout.kind, layout.flatten or not is_on_top)
    others = [one for one in outer if one.path != listed.path]
    answers = dict(_answers([row.output for row in lines], others, layout))
    fields = output_fields(item_type(listed.kind), layout.flatten)
    for name, values in _answers(items, fields, layout):
        name = listed.name if name == "output" else name
        answers[f"{listed.name}.{name}" if name in answers else name] = values
    return lines, line_costs, answers


def _cell(row: Row, name: str) -> Any:
    if name == "source":
        return row.author if row.has_answer else None
    return getattr(row, name) if name in Row.__slots__ else (row.kept or {}).get(name)


def _answers(
    outputs: list[Any], fields: list[OutputField], layout: Layout
) -> Iterator[tuple[str, list[Any]]]:
    for field in fields:
        values = list(map(field.read, outputs))
        if layout.flatten:
            yield from _spread(field.path, values)
        else:
            yield field.name, values


def _spread(path: tuple[str, ...], values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Dicts, whose keys no type tells, as a column for each key that the answers hold."""
    given = [value for value in values if value is not None]
    are_dicts = all(isinstance(value, dict) for value in given)
    keys = dict.fromkeys(key for value in given for key in value) if are_dicts else {}
    if not keys or len(keys) > 500:
        yield ".".join(path) or "output", values
        return
    for key in keys:
        inner = [value.get(key) if value else None for value in values]
        yield from _spread((*path, _whole(str(key))), inner)


def _whole(value: Any) -> Any:
    """Half an emoji cannot be stored by Arrow, and would take the whole frame with it."""
    value = str(value) if isinstance(value, Filled) else value
    if type(value) is str and not value.isascii():
        return _HALF_A_CHARACTER.sub("\ufffd", value)
    return value


def _pandas(columns: dict[str, list[Any]], kinds: dict[str, type]) -> Any:
    import pandas as pd

    def column(name: str, values: list[Any]) -> Any:
        if dtype := {float: "float64", int: "Int64"}.get(kinds.get(name, str)):
            return pd.Series(values, dtype=dtype)
        held = set(map(type, values))
        whole_numbers = [value for value in values if type(value) is int]
        exact = _EXACT_AS_FLOAT if float in held else _INT64
        is_huge = not all(number in exact for number in whole_numbers)
        if is_huge or name == "error" or Quote in held or held == {str, type(None)}:
            return pd.Series(values, dtype=object)
        if held in ({int, type(None)}, {bool, type(None)}):  # A gap must make no floats.
            return pd.Series(pd.array(values, dtype="Int64" if int in held else "boolean"))
        return pd.Series(values, dtype=object).infer_objects()

    return pd.DataFrame({name: column(name, values) for name, values in columns.items()})


def _polars(columns: dict[str, list[Any]], kinds: dict[str, type]) -> Any:
    import polars as pl
    from pydantic_core import to_jsonable_python

    dtypes: dict[type, Any] = {
        str: pl.String,
        int: pl.Int64,
        float: pl.Float64,
        bool: pl.Boolean,
        list: pl.List(pl.String),
    }

    def column(name: str, values: list[Any]) -> Any:
        if name in kinds:
            return pl.Series(
                name, [None if one != one else one for one in values], dtypes[kinds[name]]
            )
        plain = [_plain(value) for value in values]
        try:
            series = pl.Series(name, plain, strict=False)
            if series.to_list() == plain:  # Else polars has dropped or bent a value to fit a type.
                return series
        except Exception:  # It raises many kinds for values that share no type.
            pass
        as_json = (compact_json(to_jsonable_python(value, fallback=repr)) for value in plain)
        texts = [None if text == "null" else _whole(text) for text in as_json]
        return pl.Series(name, texts, pl.String)

    return pl.DataFrame([column(name, values) for name, values in columns.items()])


def _plain(value: Any) -> Any:
    """Models as dicts and enums as their values, which polars has types for."""
    if type(value) in (str, int, float, bool, type(None)):
        return value
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_plain, value))
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump())
    value = dataclasses.asdict(value) if dataclasses.is_dataclass(type(value)) else value
    return {key: _plain(one) for key, one in value.items()} if isinstance(value, dict) else value
