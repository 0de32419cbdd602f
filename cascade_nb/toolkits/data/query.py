"""A query's result as a DataFrame of bounded size, with exact numbers."""

from decimal import Decimal

import duckdb
import pandas as pd

from cascade_nb.core.text import unfenced
from cascade_nb.toolkits.data.database import Connection, quoted
from cascade_nb.toolkits.data.sql_check import checked_select

MAX_ROWS = 10_000
MAX_CELLS = 200_000
MAX_CELL_CHARS = 2_000
# pandas would get these as floats, and sum() of whole numbers is one of them.
_EXACT = {"hugeint": int, "uhugeint": int, "decimal": Decimal}
INTEGER_TYPES = {
    sign + size + "int" for sign in ("", "u") for size in ("tiny", "small", "big", "huge")
} | {"integer", "uinteger"}
NUMBER_TYPES = INTEGER_TYPES | {"float", "double", "decimal"}


def select(connection: Connection, sql: str) -> duckdb.DuckDBPyRelation:
    sql = unfenced(sql).removeprefix("sql\n")
    # The line break ends a trailing comment.
    return connection.sql(checked_select(connection, sql) + "\n")


def fetch(relation: duckdb.DuckDBPyRelation, max_rows: int) -> tuple[pd.DataFrame, bool]:
    """The first rows, and whether there are more."""
    max_rows = min(max_rows, MAX_CELLS // len(relation.columns))
    kinds = [kind.id for kind in relation.types]
    columns = (
        f"{_bounded(f'#{position}', kind)} AS {quoted(name)}"
        for position, (name, kind) in enumerate(zip(relation.columns, kinds, strict=True), 1)
    )
    frame = relation.limit(max_rows + 1).project(", ".join(columns)).df()
    for name, kind in zip(frame.columns, kinds, strict=True):
        if exact := _EXACT.get(kind):
            values = [None if pd.isna(text) else exact(text) for text in frame[name]]
            fits = exact is int and all(abs(value or 0) < 2**63 for value in values)
            whole = "Int64" if None in values else "int64"
            frame[name] = pd.Series(values, dtype=whole if fits else object)
    return frame.iloc[:max_rows], len(frame) > max_rows


def query(connection: Connection, sql: str) -> pd.DataFrame:
    frame, has_more = fetch(select(connection, sql), MAX_ROWS)
    if has_more:  # The index's name shows both in the notebook and in the model's text.
        frame.index.name = f"cut: the query gave more than these {len(frame):,} rows"
    return frame


def _bounded(column: str, kind: str) -> str:
    text = f"CAST({column} AS VARCHAR)"
    if kind in _EXACT:
        return text
    # An interval goes as text, because pandas would make every month 30 days.
    if kind in NUMBER_TYPES or kind.startswith(("time", "date", "boolean", "enum")):
        return column
    return (
        f"CASE WHEN length({text}) > {MAX_CELL_CHARS} THEN left({text}, {MAX_CELL_CHARS}) || "
        f"' [... cut from ' || length({text}) || ' characters]' ELSE {text} END"
    )
