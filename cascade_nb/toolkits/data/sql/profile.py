"""A column's summary in any database. The function's source is also the user's code."""

import sqlalchemy as sa


def describe_column(
    connection: sa.Connection, schema: str | None, table_name: str, name: str, kind: str
) -> tuple[object, ...]:
    """The counts of rows and missing values, and the range or the commonest values."""
    x = sa.table(table_name, sa.column(name), schema=schema).c[name]
    is_number = kind in ("int", "double", "decimal")
    is_ordered = is_number or kind.startswith(("time", "date", "interval"))
    span = [sa.func.min(x), sa.func.max(x)] * is_ordered + [sa.func.avg(x)] * is_number
    totals = sa.select(sa.func.count(), sa.func.count(x), *span)
    rows, present, *found = connection.execute(totals).one()
    if not present:
        values = "none"
    elif is_ordered:
        low, high = (
            str(end).removesuffix(".000000").removesuffix(" 00:00:00") for end in found[:2]
        )
        values = f"{low} to {high}" + (f", mean {float(found[2]):.6g}" if is_number else "")
    else:
        text, count = sa.cast(x, sa.String), sa.func.count()
        counts = sa.select(text, count).where(x.is_not(None)).group_by(text)
        top = connection.execute(counts.order_by(count.desc(), text).limit(13)).all()
        listed = [f"{v[:40] + '…' * (len(v) > 40)!r} ({n})" for v, n in top]
        values = ", ".join(listed if len(top) <= 12 else listed[:3])
        values = values if len(top) <= 12 else f"over 12 distinct, commonest {values}"
    label = f"{schema}.{table_name}" if schema else table_name
    return label, name, kind, rows, rows - present, values
