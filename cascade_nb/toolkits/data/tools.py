"""`data_tools`: describe, query and plot tables, wherever they are."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cascade_nb.core.text import digest, unfenced
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.extras import require
from cascade_nb.tools.definition import Tool, ToolConfig

if TYPE_CHECKING:
    from cascade_nb.toolkits.data.session import Session
    from cascade_nb.toolkits.data.sources import Sources

MAX_ROWS = 10_000
MAX_SQL_CHARS = 20_000
# A database is told to end a query by itself this long after the tool's time-out.
_GRACE_SECONDS = 5


class DataTool(ToolConfig):
    """`work(session, **arguments)` gives a value, and plain Python that gives it again."""

    def __init__(
        self,
        name: str,
        description: str,
        parameters: dict[str, Any],
        sources: "Sources",
        work: Callable[..., tuple[Any, str]],
        handler: Callable[..., Any],
    ) -> None:
        super().__init__(name, description, parameters, handler)
        self._sources, self._work = sources, work
        self._code: dict[str, str] = {}

    async def run(self, **arguments: Any) -> Any:
        from cascade_nb.toolkits.data.session import work_on_thread

        session = self._sources.session(
            self.timeout_seconds and self.timeout_seconds + _GRACE_SECONDS
        )
        value, code = await work_on_thread(session, lambda opened: self._work(opened, **arguments))
        self._code[digest(arguments)] = code
        return value

    def as_code(self, arguments: dict[str, Any]) -> str:
        """Source whose last statement is the call's value, given the tables' variables.

        It depends on the result's types, so a call that this tool has not made is made now.
        """
        from cascade_nb.toolkits.data.session import work_in

        call = inspect.signature(self.handler).bind(**self.validate(arguments))
        call.apply_defaults()
        if (key := digest(call.arguments)) not in self._code:
            session = self._sources.session(self.timeout_seconds)
            _, self._code[key] = work_in(
                session, lambda opened: self._work(opened, **call.arguments), session.close
            )
        return self._code[key]


def data_tools(**tables: object) -> list[Tool]:
    """`describe_data`, `query_sql` and `plot_sql` on the data given, read in place at each call.

    A pandas or polars frame, an Arrow table, a DuckDB relation, or a Parquet file, folder or glob
    is a table under its keyword. A DuckDB connection or a SQLAlchemy engine, given alone, offers
    its own tables. Nothing is ever changed.
    """
    require("data_tools", "data", "duckdb", "pandas", "matplotlib")
    from cascade_nb.toolkits.data import overview
    from cascade_nb.toolkits.data.session import work_in
    from cascade_nb.toolkits.data.sources import Sources

    sources = Sources(tables)
    session = sources.session()
    try:
        names, schema = work_in(
            session, lambda opened: (opened.tables(), overview.schema(opened)), session.close
        )
    except ValueError as error:
        raise ToolConfigurationError(f"{', '.join(tables)} cannot be read: {error}") from None
    if not names:
        raise ToolConfigurationError(f"The database {min(tables)!r} has no tables to query.")

    async def describe_data(table: str | None = None, columns: list[str] | None = None) -> Any:
        return await describe.run(table=table, columns=columns)

    async def query_sql(sql: str) -> Any:
        return await query.run(sql=sql)

    async def plot_sql(sql: str, kind: str = "bar", title: str = "") -> Any:
        return await plot.run(sql=sql, kind=kind, title=title)

    text = {"type": "string"}
    choices = {"enum": names} if len(names) <= overview.MAX_TABLES_NAMED else {}
    describe = DataTool(
        "describe_data",
        "List the tables' columns, with row counts, missing values, ranges and common values.",
        {"table": text | choices, "columns": {"type": "array", "items": text}},
        sources,
        overview.summary,
        describe_data,
    )
    query = DataTool(
        "query_sql",
        f"Answer a question about the data with one SQL SELECT ({session.dialect}). "
        f"Tables:\n{schema}",
        {"sql": text},
        sources,
        _query,
        query_sql,
    )
    plot = DataTool(
        "plot_sql",
        "Show the user a chart of a SELECT on the tables of query_sql. Select x first, then "
        "the numbers to draw; or x, a group and a number. For hist, select one column.",
        {"sql": text, "kind": {"enum": ["bar", "line", "scatter", "hist"]} | text, "title": text},
        sources,
        _plot,
        plot_sql,
    )
    return [describe, query, plot]


def _query(session: "Session", sql: str) -> tuple[Any, str]:
    frame, has_more, _, _, code = session.select(_bare(sql), MAX_ROWS)
    if has_more:  # The index's name shows both in the notebook and in the model's text.
        frame.index.name = f"cut: the query gave more than these {len(frame):,} rows"
        code += f'\nsql_result.index.name = "{frame.index.name}"'
    return frame, f"{code}\nsql_result"


def _plot(session: "Session", sql: str, kind: str, title: str) -> tuple[Any, str]:
    from cascade_nb.toolkits.data.chart import chart

    return chart(session, _bare(sql), kind, title)


def _bare(sql: str) -> str:
    sql = unfenced(sql).removeprefix("sql\n")
    if len(sql) > MAX_SQL_CHARS:
        raise ValueError(f"The query is over {MAX_SQL_CHARS:,} characters. Shorten it.")
    return sql
