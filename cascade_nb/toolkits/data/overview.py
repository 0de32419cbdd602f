"""What a model is told about the tables: their columns, and a summary of their values."""

import pandas as pd

from cascade_nb.core.text import one_line, suggestion
from cascade_nb.toolkits.data.code import literals, program
from cascade_nb.toolkits.data.reader import Reader

#: Of a database with more tables, the rest are only named, and then only counted.
MAX_TABLES_DESCRIBED = 40
MAX_TABLES_NAMED = 500
_SUMMARY_COLUMNS = ["table", "column", "type", "rows", "missing", "values"]


def schema(reader: Reader) -> str:
    """A line for each table, with its columns."""
    tables = reader.tables()
    described = MAX_TABLES_DESCRIBED if reader.is_database else len(tables)
    lines = [reader.heading(table) for table in tables[:described]]
    if named := tables[described:MAX_TABLES_NAMED]:
        listed = ", ".join(map(reader.written, named))
        unnamed = len(tables[MAX_TABLES_NAMED:])
        rest = f" and {unnamed:,} more" if unnamed else ""
        lines.append(f"Also, with columns that describe_data lists: {listed}{rest}")
    return program(*lines, left_out(reader))


def left_out(reader: Reader) -> str:
    """A sentence that names the columns which SQL cannot read rightly, if there are any."""
    listed = ", ".join(
        f"{table}.{column} ({one_line(kind, 80)})"
        for table in reader.tables()
        for column, kind in reader.left_out(table).items()
    )
    return listed and f"Left out, because SQL cannot read them rightly: {one_line(listed, 2_000)}."


def summary(
    reader: Reader, table: str | None, columns: list[str] | None
) -> tuple[pd.DataFrame, str]:
    """A row for each column, worked out from all of its values, and the code for it."""
    tables = reader.tables()
    if table and table not in tables:
        raise ValueError(f"There is no table {one_line(table, 80)!r}.{suggestion(table, tables)}")
    if not table and reader.is_database and len(tables) > MAX_TABLES_DESCRIBED:
        raise ValueError(f"There are {len(tables):,} tables. Name one in `table`.")
    found = {name: reader.columns(name) for name in ([table] if table else tables)}
    if columns:
        names = [name for kinds in found.values() for name in kinds]
        if unknown := [name for name in columns if name not in names]:
            hint = suggestion(unknown[0], names) or " Leave `columns` out to see them all."
            raise ValueError(f"There is no column {one_line(unknown[0], 80)!r}.{hint}")
        found = {
            owner: {name: kind for name, kind in kinds.items() if name in columns}
            for owner, kinds in found.items()
        }
    rows, code = reader.profile({owner: kinds for owner, kinds in found.items() if kinds})
    last = f"pd.DataFrame(summary, columns={literals(_SUMMARY_COLUMNS)})"
    return pd.DataFrame(rows, columns=_SUMMARY_COLUMNS), program("import pandas as pd", code, last)
