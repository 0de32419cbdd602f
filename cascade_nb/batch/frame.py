"""The frame that comes out of a batch, in the library of the one that went in."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from cascade_nb.batch.fields import output_fields
from cascade_nb.batch.rows import Rows
from cascade_nb.batch.stage import Row
from cascade_nb.core import events as ev
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import compact_json

_DETAILS = {
    "prompt": str,
    "reply": str,
    "model": str,
    "input_tokens": int,
    "output_tokens": int,
    "confidence": float,
}
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_INT64 = range(-(2**63), 2**63)
_EXACT_AS_FLOAT = range(-(2**53), 2**53 + 1)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Which columns a frame has."""

    #: The type of the output.
    kind: Any
    details: bool
    flatten: bool
    repeats: int | None
    is_sample: bool
    has_source: bool


def details_of(result: RunResult) -> dict[str, Any]:
    """What `details=` keeps of a row's run."""
    details: dict[str, Any] = {"prompt": result.messages[0].content}
    if replies := [event.reply for event in result.events if isinstance(event, ev.Replied)]:
        details |= {"reply": replies[-1].content, "confidence": replies[-1].confidence}
    return details


def result_frame(table: Rows, rows: Sequence[Row], costs: list[float], layout: Layout) -> Any:
    kinds: dict[str, type] = {"status": str, "cost": float, "error": str}
    kinds |= {"cut": bool} if any(row.cut for row in rows) else {}
    kinds |= {"source": str} if layout.has_source else {}
    kinds |= _DETAILS if layout.details else {}
    last = {name: costs if name == "cost" else [_cell(row, name) for row in rows] for name in kinds}
    places = [table.places[row.index[0]] for row in rows]
    first: dict[str, list[Any]] = {}
    if table.index is None and (layout.is_sample or layout.repeats):
        first["row"] = places
    if layout.repeats:
        first["draw"] = [row.index[1] for row in rows]

    answers = dict(_answers([row.output for row in rows], layout))
    for field, values in answers.items():
        name = field
        while name in first or name in last or (name != field and name in answers):
            name = f"output_{name}"
        first[name] = values
    columns = {name: list(map(_whole, values)) for name, values in (first | last).items()}
    if table.index is None:
        return _polars(columns, kinds)
    is_whole = places == list(range(len(table.index)))
    return _pandas(columns, kinds).set_axis(table.index if is_whole else table.index.take(places))


def _cell(row: Row, name: str) -> Any:
    if name == "source":
        return row.author if row.output is not None or row.status == "completed" else None
    return getattr(row, name) if name in Row.__slots__ else (row.kept or {}).get(name)


def _answers(outputs: list[Any], layout: Layout) -> Iterator[tuple[str, list[Any]]]:
    for field in output_fields(layout.kind, layout.flatten):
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
        if is_huge or name == "error" or held == {str, type(None)}:
            return pd.Series(values, dtype=object)
        if held in ({int, type(None)}, {bool, type(None)}):  # A gap must make no floats.
            return pd.Series(pd.array(values, dtype="Int64" if int in held else "boolean"))
        return pd.Series(values, dtype=object).infer_objects()

    return pd.DataFrame({name: column(name, values) for name, values in columns.items()})


def _polars(columns: dict[str, list[Any]], kinds: dict[str, type]) -> Any:
    import polars as pl
    from pydantic_core import to_jsonable_python

    dtypes = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}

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
