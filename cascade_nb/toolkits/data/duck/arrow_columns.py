"""The SELECT list that makes Arrow's and Parquet's columns behave as they do in pandas."""

import json
from collections.abc import Callable, Collection
from typing import Any

import pandas as pd
import pyarrow as pa

from cascade_nb.toolkits.data.duck.reader import INTEGER_TYPES, written
from cascade_nb.toolkits.data.duck.syntax import Relation, text_literal
from cascade_nb.toolkits.data.duck.table import in_days

#: Below this many rows one thread is fast enough, and the answer is to the digit that of pandas.
LARGE_ROWS = 2_000_000
_TO_MICROSECONDS = {"s": " * 1000000", "ms": " * 1000", "us": "", "ns": " // 1000"}
# DuckDB would read any other extension type as the bare values that it is stored in.
_READ_BY_DUCKDB = {"arrow.uuid", "arrow.json", "arrow.bool8", "geoarrow.wkb"}

#: Gives a column's lists of categories: one for each file, or each part of one.
Categories = Callable[[str], list[list[Any]]]


class Unreadable(Exception):
    """A column has no SQL that gives its values rightly. The message says what it holds."""


def zones_of(schema: pa.Schema) -> dict[str, set[str]]:
    kinds = {field.name.lower(): getattr(field.type, "value_type", field.type) for field in schema}
    return {name: {kind.tz} for name, kind in kinds.items() if getattr(kind, "tz", None)}


def labels_of(dictionaries: list[Any]) -> list[list[Any]]:
    return [array.dictionary.to_pylist() for array in dictionaries]


def extension_of(field: pa.Field) -> tuple[str, bytes]:
    """Its extension type's name and settings, whether or not that type is registered."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    name = getattr(
        field.type, "extension_name", metadata.get(b"ARROW:extension:name", b"").decode()
    )
    return name, metadata.get(b"ARROW:extension:metadata", b"")


class Layout:
    """What a table's schema says that DuckDB ignores."""

    def __init__(self, schema: pa.Schema, categories: Categories, is_parquet: bool = False) -> None:
        self._categories, self._is_parquet = categories, is_parquet
        self._is_from_pandas = schema.pandas_metadata is not None
        self._index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._fields = {field.name: field for field in schema}
        self.left_out: dict[str, str] = {}
        for field in schema:
            try:
                self._converted(field.name, "", field)
            except Unreadable as error:
                self.left_out[field.name] = str(error)

    def select_list(self, relation: Relation, names: list[str], left_out: Collection[str]) -> str:
        """The columns of `relation`, of which the first are the fields with these `names`.

        An index that pandas stored comes first.
        """
        first: list[str] = []
        columns, changed = [], []
        for position, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True)):
            field = self._fields[names[position]] if position < len(names) else None
            if field and field.name in left_out:
                continue
            column = self._converted(name, kind.id, field) if field else written(name)
            is_unnamed = name in self._index and name.startswith("__index_level_")
            if column != written(name) or is_unnamed:
                label = ("row_label" + f"_{len(first) + 1}" * bool(first)) if is_unnamed else name
                changed.append(column := f"{column} AS {written(label)}")
            is_only_level = len(self._index) == 1 < len(self._fields)
            if name not in self._index:
                columns.append(column)
            elif not (is_unnamed and kind.id in INTEGER_TYPES and is_only_level):
                first.append(column)
        if len(columns) < len(relation.columns):
            return ", ".join(first + columns) or "NULL AS row_label"
        return f"* REPLACE ({', '.join(changed)})" if changed else "*"

    def _converted(self, name: str, kind: str, field: pa.Field) -> str:
        """SQL for a column that DuckDB calls `name` and reads as `kind`."""
        column, stored = written(name), field.type
        extension, settings = extension_of(field)
        if extension == "pandas.period":
            return _start_of_period(column, json.loads(settings)["freq"])
        if extension and extension not in _READ_BY_DUCKDB:
            raise Unreadable(extension)
        if kind in ("float", "double"):
            return f"if(isnan({column}), NULL, {column})"
        if pa.types.is_dictionary(stored):
            if labels := self._order_of(field):
                return f"{column}::VARCHAR::ENUM({', '.join(map(text_literal, labels))})"
            return self._converted(name, kind, pa.field(field.name, stored.value_type))
        if pa.types.is_duration(stored):  # Parquet has no such type, and holds a bare number.
            unit = _TO_MICROSECONDS[stored.unit]
            return in_days(f"epoch_us({column})" if kind == "interval" else column + unit)
        if self._has_misread_parts(stored):
            raise Unreadable(str(stored))
        return column

    def _has_misread_parts(self, stored: pa.DataType) -> bool:
        return any(
            (self._is_parquet and pa.types.is_duration(part.type))
            or extension_of(part)[0] not in {"", *_READ_BY_DUCKDB}
            or self._has_misread_parts(part.type)
            for part in map(stored.field, range(stored.num_fields))
        )

    def _order_of(self, field: pa.Field) -> list[str]:
        """The categories in their order, or none if the values' own order is right."""
        values = field.type.value_type
        if isinstance(values, pa.BaseExtensionType):
            raise Unreadable(f"categories of {values.extension_name}")
        # pandas also sorts by categories that are not marked as ordered.
        if not (field.type.ordered or self._is_from_pandas):
            return []
        lists = self._categories(field.name)
        is_text = "string" in str(values)
        if not (is_text and field.type.ordered) and all(one == sorted(one) for one in lists):
            return []
        longest_first = sorted(lists, key=len, reverse=True)
        merged = dict.fromkeys(label for labels in longest_first for label in labels)
        place = {label: position for position, label in enumerate(merged)}
        if all(labels == sorted(labels, key=place.__getitem__) for labels in lists):
            if is_text or pa.types.is_integer(values):
                return list(map(str, merged))
        elif not field.type.ordered:
            return []
        raise Unreadable("categories whose order SQL cannot follow")


def _start_of_period(column: str, frequency: str) -> str:
    """pandas stores a period as its number, counted from about 1970."""
    try:
        starts = [pd.Period(ordinal=number, freq=frequency).start_time for number in range(8)]
    except ValueError:
        raise Unreadable(f"periods of {frequency}") from None
    origin, step = starts[0], starts[1] - starts[0]
    months = 12 * (starts[1].year - origin.year) + starts[1].month - origin.month
    microseconds = step // pd.Timedelta(microseconds=1)
    if starts == [origin + pd.DateOffset(months=months * number) for number in range(8)]:
        length = f"to_months(({column} * {months})::INTEGER)"
    elif microseconds and starts == [origin + step * number for number in range(8)]:
        length = f"to_microseconds({column} * {microseconds})"
    else:
        raise Unreadable(f"periods of {frequency}")
    # The smallest number stands for a missing period.
    return f"if({column} > {-(2**63)}, TIMESTAMP '{origin}' + {length}, NULL)"
