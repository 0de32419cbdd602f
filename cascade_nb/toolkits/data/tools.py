"""`data_tools`: describe, query and plot tables, wherever they are."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cascade_nb.core.context import current_context
from cascade_nb.core.text import digest, unfenced
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.runtime.signals import on_caller_thread
from cascade_nb.toolkits.extras import require
from cascade_nb.toolkits.python.variables import CodeOfCall, as_the_run_has_it
from cascade_nb.tools.definition import Tool, ToolConfig

if TYPE_CHECKING:
    from cascade_nb.toolkits.data.reader import Reader
    from cascade_nb.toolkits.data.sources import Sources

MAX_ROWS = 10_000
MAX_SQL_CHARS = 20_000
# A database is told to end a query by itself this long after the tool's time-out.
_GRACE_SECONDS = 5


class DataTool(ToolConfig):
    """`work(reader, **arguments)` gives a value, and plain Python that gives it again."""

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
        from cascade_nb.toolkits.data.reader import work_on_thread

        seconds = self.timeout_seconds and self.timeout_seconds + _GRACE_SECONDS
        context = current_context()
        sources = self._sources.replacing(functools.partial(as_the_run_has_it, context.variables))
        if self._sources.is_read_only and not sources.is_read_only:  # Nobody approved this call.
            raise ValueError("Your Python replaced the data with a database that is not read-only.")
        if sources.needs_caller:
            reader = await on_caller_thread(lambda: sources.reader(seconds))
        else:
            reader = sources.reader(seconds)
        value, code = await work_on_thread(reader, lambda opened: self._work(opened, **arguments))
        if sources is self._sources:
            self._code[digest(arguments)] = code
        elif context.calling:
            context.emit(CodeOfCall(context.calling.call_id, self.name, code))
        return value

    def approval_note(self, arguments: dict[str, Any]) -> str:
        if self._sources.is_read_only:
            return ""
        return "This database cannot be made read-only, so only a check of the query guards it."

    def as_code(self, arguments: dict[str, Any]) -> str:
        """Source whose last statement is the call's value, given the tables' variables.

        It depends on the result's types, so a call that this tool has not made is made now.
        """
        from cascade_nb.toolkits.data.reader import work_in

        call = inspect.signature(self.handler).bind(**self.validate(arguments))
        call.apply_defaults()
        if (key := digest(call.arguments)) not in self._code:
            reader = self._sources.reader(self.timeout_seconds)
            _, self._code[key] = work_in(
                reader, lambda opened: self._work(opened, **call.arguments), reader.close
            )
        return self._code[key]


def data_tools(**tables: object) -> list[Tool]:
    """Make tools with which a model describes, queries and plots your tables in SQL.

    The data is read in place at each call, and is never changed. A column that SQL cannot read
    rightly is left out, with a warning that names it.

    Args:
        **tables: Each table under the name that SQL calls it: a pandas, polars or Dask frame, an
            Arrow table, a DuckDB relation, or the path of a Parquet file, folder or glob. A DuckDB
            connection or a SQLAlchemy engine is given alone, and offers its own tables.

    Returns:
        The tools `describe_data`, `query_sql` and `plot_sql`. On a database that cannot be made
        read-only, the last two need approval.

    Example:
        ```python
        import pandas as pd

        from cascade_nb import Agent, data_tools
        from cascade_nb.testing import ScriptedModel, call

        sales = pd.DataFrame({"units": [2, 5]})
        model = ScriptedModel([call("query_sql", sql="SELECT sum(units) FROM sales"), "Seven."])
        result = Agent(model=model, tools=data_tools(sales=sales)).run_sync("How many units?")
        assert result.tool_results[0].result.iloc[0, 0] == 7
        ```
    """
    require("data_tools", "data", "duckdb", "pandas", "pyarrow", "matplotlib")
    from cascade_nb.toolkits.data import overview
    from cascade_nb.toolkits.data.reader import work_in
    from cascade_nb.toolkits.data.sources import Sources

    sources = Sources(tables)
    reader = sources.reader()
    try:
        names, schema, left_out = work_in(
            reader,
            lambda opened: (opened.tables(), overview.schema(opened), overview.left_out(opened)),
            reader.close,
        )
    except ValueError as error:
        raise ToolConfigurationError(f"{', '.join(tables)} cannot be read: {error}") from None
    if not names:
        raise ToolConfigurationError(f"The database {min(tables)!r} has no tables to query.")
    if left_out:
        warnings.warn(f"{left_out} Convert them to use them.", stacklevel=2)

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
        f"Answer a question about the data with one SQL SELECT ({reader.dialect}). "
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
    # The summary runs no SQL of the model's.
    query.approval = plot.approval = not sources.is_read_only
    return [describe, query, plot]


def _query(reader: "Reader", sql: str) -> tuple[Any, str]:
    frame, has_more, _, _, code, note = reader.select(_bare(sql), MAX_ROWS)
    cut = f"cut: the query gave more than these {len(frame):,} rows" * has_more
    # The index's name shows both in the notebook and in the model's text.
    if notes := "; ".join(filter(None, (cut, note))):
        frame.index.name = notes
        code += f'\nsql_result.index.name = "{notes}"'
    return frame, f"{code}\nsql_result"


def _plot(reader: "Reader", sql: str, kind: str, title: str) -> tuple[Any, str]:
    from cascade_nb.toolkits.data.chart import chart

    return chart(reader, _bare(sql), kind, title)


def _bare(sql: str) -> str:
    sql = unfenced(sql).removeprefix("sql\n")
    if len(sql) > MAX_SQL_CHARS:
        raise ValueError(f"The query is over {MAX_SQL_CHARS:,} characters. Shorten it.")
    return sql
