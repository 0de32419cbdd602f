"""The SELECT list that makes Arrow's and Parquet's columns behave as they do in pandas."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from cascade_nb.toolkits.data.code import literal
from cascade_nb.toolkits.data.duck.session import INTEGER_TYPES, written
from cascade_nb.toolkits.data.duck.syntax import Relation, text_literal
from cascade_nb.toolkits.data.duck.table import in_days

#: Below this many rows one thread is fast enough, and the answer is to the digit that of pandas.
LARGE_ROWS = 2_000_000
_TO_MICROSECONDS = {"s": " * 1000000", "ms": " * 1000", "us": "", "ns": " // 1000"}


def zones_of(schema: pa.Schema) -> set[str]:
    return {field.type.tz for field in schema if getattr(field.type, "tz", None)}


def labels_of(dictionaries: list[Any]) -> list[str]:
    """The categories of some dictionary arrays, in order."""
    return list(dict.fromkeys(v for array in dictionaries for v in array.dictionary.to_pylist()))


class Layout:
    """What a table's schema says that DuckDB ignores."""

    def __init__(self, schema: pa.Schema) -> None:
        self._types = {field.name: field.type for field in schema}
        self._index = (schema.pandas_metadata or {}).get("index_columns", [])

    def as_in_pandas(
        self, relation: Relation, code: str, categories: Callable[[str], list[str]]
    ) -> tuple[Relation, str]:
        """NaN is missing, a duration counts days, ordered categories keep their order, and an index
        that pandas stored comes first."""
        fields, index = self._types, self._index
        first: list[str] = []
        columns, changed = [], []
        for name, kind in zip(relation.columns, relation.types, strict=True):
            column = _converted(name, kind.id, fields.get(name), categories)
            is_unnamed = name in index and name.startswith("__index_level_")
            if column != written(name) or is_unnamed:
                label = ("row_label" + f"_{len(first) + 1}" * bool(first)) if is_unnamed else name
                changed.append(column := f"{column} AS {written(label)}")
            if name not in index:
                columns.append(column)
            elif not (is_unnamed and kind.id in INTEGER_TYPES and len(index) == 1 < len(fields)):
                first.append(column)
        if len(columns) < len(relation.columns):
            sql = ", ".join(first + columns) or "*"
        elif changed:
            sql = f"* REPLACE ({', '.join(changed)})"
        else:
            return relation, code
        return relation.select(sql), f"{code}.select({literal(sql)})"


def _converted(name: str, kind: str, stored: Any, categories: Callable[[str], list[str]]) -> str:
    column = written(name)
    if kind in ("float", "double"):
        return f"if(isnan({column}), NULL, {column})"
    if isinstance(stored, pa.DurationType):  # DuckDB reads it from Parquet as a bare number.
        is_bare = kind != "interval"
        return in_days(column + _TO_MICROSECONDS[stored.unit] if is_bare else f"epoch_us({column})")
    is_ordered = isinstance(stored, pa.DictionaryType) and stored.ordered and kind == "varchar"
    if is_ordered and (labels := categories(name)):
        return f"{column}::ENUM({', '.join(map(text_literal, labels))})"
    return column
