"""The frame that comes out of a batch, in the library of the one that went in."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from cascade_nb.batch.fields import output_fields
from cascade_nb.batch.options import MapOptions
from cascade_nb.batch.outcome import Outcome
from cascade_nb.batch.rows import Rows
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


def result_frame(
    rows: Rows, outcomes: Sequence[Outcome], output_type: Any, options: MapOptions
) -> Any:
    """`outcomes` has each row's draws in turn."""
    kinds: dict[str, type] = {"status": str, "cost": float, "error": str}
    kinds |= {"source": str} if options.agree is not None else {}
    kinds |= _DETAILS if options.details else {}
    last = {name: [getattr(one, name) for one in outcomes] for name in kinds}
    places = [place for place in rows.places for _ in range(options.draws)]
    first: dict[str, list[Any]] = {}
    if rows.index is None and (options.sample or options.repeats):
        first["row"] = places
    if options.repeats:
        first["draw"] = list(range(options.draws)) * len(rows)

    answers = dict(_answers(outcomes, output_type, options.flatten))
    for field, values in answers.items():
        name = field
        while name in first or name in last or (name != field and name in answers):
            name = f"output_{name}"
        first[name] = values
    columns = {name: list(map(_whole, values)) for name, values in (first | last).items()}
    if rows.index is None:
        return _polars(columns, kinds)
    is_whole = len(places) == len(rows.index) and options.draws == 1
    return _pandas(columns, kinds).set_axis(rows.index if is_whole else rows.index.take(places))


def _answers(
    outcomes: Sequence[Outcome], output_type: Any, flatten: bool
) -> Iterator[tuple[str, list[Any]]]:
    for field in output_fields(output_type, flatten):
        values = [field.read(outcome.output) for outcome in outcomes]
        if flatten:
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

    dtypes = {str: pl.String, int: pl.Int64, float: pl.Float64}

    def column(name: str, values: list[Any]) -> Any:
        if name in kinds:
            return pl.Series(name, values, dtypes[kinds[name]])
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
