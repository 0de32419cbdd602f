"""`data_tools`: describe, query and plot DataFrames."""

from typing import TYPE_CHECKING

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.extras import require
from cascade_nb.tools.definition import Tool, ToolConfig

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def data_tools(**frames: object) -> list[Tool]:
    """`describe_data`, `query_sql` and `plot_sql` on DataFrames, each a table under its keyword.

    The frames are read in place at each call, and never changed.
    """
    require("data_tools", "data", "duckdb", "pandas", "matplotlib")
    from cascade_nb.toolkits.data import overview
    from cascade_nb.toolkits.data.database import as_tables, in_database, open_database
    from cascade_nb.toolkits.data.query import query

    names = sorted(frames)
    if not names:
        raise ToolConfigurationError("data_tools needs a frame, as in data_tools(sales=df).")
    if len({name.lower() for name in names}) < len(names):
        raise ToolConfigurationError("SQL ignores case. Give the frames names that differ in more.")
    with open_database(as_tables(frames)) as connection:
        schema = overview.schema(connection, names)

    async def describe_data(
        table: str | None = None, columns: list[str] | None = None
    ) -> "DataFrame":
        tables = [table] if table else names
        return await in_database(
            frames, lambda database: overview.summary(database, tables, columns)
        )

    async def query_sql(sql: str) -> "DataFrame":
        return await in_database(frames, lambda database: query(database, sql))

    async def plot_sql(sql: str, kind: str = "bar", title: str = "") -> "Figure":
        from cascade_nb.toolkits.data.chart import chart_data, draw

        lines, y_label = await in_database(frames, lambda database: chart_data(database, sql, kind))
        return draw(lines, y_label, kind, title)

    text = {"type": "string"}
    return [
        ToolConfig(
            "describe_data",
            "List the tables' columns, with row counts, missing values, ranges and common values.",
            {"table": text | {"enum": names}, "columns": {"type": "array", "items": text}},
            describe_data,
        ),
        ToolConfig(
            "query_sql",
            f"Answer a question about the data with one SQL SELECT (DuckDB). Tables:\n{schema}",
            {"sql": text},
            query_sql,
        ),
        ToolConfig(
            "plot_sql",
            "Show the user a chart of a SELECT on the tables of query_sql. Select x first, then "
            "the numbers to draw; or x, a group and a number. For hist, select one column.",
            {
                "sql": text,
                "kind": {"enum": ["bar", "line", "scatter", "hist"]} | text,
                "title": text,
            },
            plot_sql,
        ),
    ]
