"""What a model is told about the tables: their columns, and a summary of their values."""

import re

import pandas as pd

from cascade_nb.core.text import one_line, suggestion
from cascade_nb.toolkits.data.database import Connection, quoted
from cascade_nb.toolkits.data.query import INTEGER_TYPES, NUMBER_TYPES

MAX_COLUMNS_NAMED = 100
VALUES_LISTED = 12
_PLAIN_TYPES = {
    **dict.fromkeys(INTEGER_TYPES, "int"),
    **dict.fromkeys(("varchar", "enum"), "text"),
    **dict.fromkeys(("timestamp_s", "timestamp_ms", "timestamp_ns"), "timestamp"),
    "timestamp with time zone": "timestamptz",
}


def schema(connection: Connection, tables: list[str]) -> str:
    """A line a table, with names as a query must write them. It holds none of the data."""
    keywords = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    reserved = {word for (word,) in connection.sql(keywords).fetchall()}

    def written(name: str) -> str:
        is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in reserved
        return name if is_plain else quoted(name)

    lines = []
    for table in tables:
        kinds = _kinds(connection, table)
        columns = [
            f"{written(name)} {_PLAIN_TYPES.get(kind, kind)}" for name, kind in kinds.items()
        ]
        if rest := len(columns[MAX_COLUMNS_NAMED:]):
            listing = f"FROM (DESCRIBE {written(table)}) LIMIT 100 OFFSET {MAX_COLUMNS_NAMED}"
            columns[MAX_COLUMNS_NAMED:] = [f"and {rest:,} more, listed by: {listing}"]
        lines.append(f"{written(table)}({', '.join(columns)})")
    return "\n".join(lines)


def summary(connection: Connection, tables: list[str], columns: list[str] | None) -> pd.DataFrame:
    """A row for each column, worked out from all of its values."""
    found = [(table, *column) for table in tables for column in _kinds(connection, table).items()]
    names = [name for _, name, _ in found]
    if unknown := [name for name in columns or () if name not in names]:
        hint = suggestion(unknown[0], names) or " Leave `columns` out to see them all."
        raise ValueError(f"There is no column {one_line(unknown[0], 80)!r}.{hint}")
    return pd.DataFrame(
        [
            (table, name, _PLAIN_TYPES.get(kind, kind), *_profile(connection, table, name, kind))
            for table, name, kind in found
            if not columns or name in columns
        ],
        columns=["table", "column", "type", "rows", "missing", "values"],
    )


def _kinds(connection: Connection, table: str) -> dict[str, str]:
    relation = connection.sql(f"FROM {quoted(table)}")
    return {name: kind.id for name, kind in zip(relation.columns, relation.types, strict=True)}


def _profile(connection: Connection, table: str, name: str, kind: str) -> tuple[int, int, str]:
    column, source = quoted(name), quoted(table)
    counts = f"SELECT count(*), count({column}) FROM {source}"
    [(rows, present)] = connection.sql(counts).fetchall()
    if not present:
        values = "none"
    elif kind in NUMBER_TYPES or kind.startswith(("time", "date", "interval")):
        values = _span(connection, source, column, kind in NUMBER_TYPES)
    else:
        values = _commonest(connection, source, column)
    return rows, rows - present, values


def _span(connection: Connection, source: str, column: str, has_mean: bool) -> str:
    mean = f"avg({column})" if has_mean else "NULL"
    [(low, high, average)] = connection.sql(
        f"SELECT min({column})::VARCHAR, max({column})::VARCHAR, {mean} FROM {source}"
    ).fetchall()
    span = f"{low} to {high}".replace(" 00:00:00 ", " ").removesuffix(" 00:00:00")
    return f"{span}, mean {average:.6g}" if has_mean else span


def _commonest(connection: Connection, source: str, column: str) -> str:
    rows = connection.sql(
        f"SELECT left({column}::VARCHAR, 200), count(*) FROM {source} WHERE {column} IS NOT NULL "
        f"GROUP BY {column} ORDER BY 2 DESC, 1 LIMIT {VALUES_LISTED + 1}"
    ).fetchall()
    is_all = len(rows) <= VALUES_LISTED
    listed = ", ".join(
        f"{value[:40] + '…' * (len(value) > 40)!r} ({count})"
        for value, count in (rows if is_all else rows[:3])
    )
    return listed if is_all else f"over {VALUES_LISTED} distinct, commonest {listed}"
