"""A column's summary in DuckDB. The function's source is also the user's code."""

import duckdb


def describe_column(
    table: "duckdb.DuckDBPyRelation", table_name: str, name: str, kind: str
) -> tuple[object, ...]:
    """The counts of rows and missing values, and the range or the commonest values."""
    column = table.select('"' + name.replace('"', '""') + '" AS x')
    is_number = kind in ("int", "float", "double", "decimal")
    is_ordered = is_number or kind.startswith(("time", "date", "interval"))
    span = "min(x)::VARCHAR, max(x)::VARCHAR" if is_ordered else "NULL, NULL"
    totals = f"count(*), count(x), {span}, {'avg(x)' if is_number else 'NULL'}"
    [(rows, present, low, high, mean)] = column.aggregate(totals).fetchall()
    if not present:
        values = "none"
    elif is_ordered:
        values = f"{low} to {high}".replace(" 00:00:00 ", " ").removesuffix(" 00:00:00")
        values += f", mean {mean:.6g}" if is_number else ""
    else:
        counts = column.filter("x NOT NULL").aggregate("left(x::VARCHAR, 200) v, count(*) n", "x")
        top = counts.order("n DESC, v").limit(13).fetchall()
        listed = [f"{v[:40] + '…' * (len(v) > 40)!r} ({n})" for v, n in top]
        values = ", ".join(listed if len(top) <= 12 else listed[:3])
        values = values if len(top) <= 12 else f"over 12 distinct, commonest {values}"
    return table_name, name, kind, rows, rows - present, values
