"""Queries that run in the user's database, of which only the first rows are fetched."""

import contextlib
import functools
import re
import time
import warnings
from decimal import Decimal
from typing import Any

import pandas as pd
import sqlalchemy as sa

from cascade_nb.core.text import cut_middle, one_line
from cascade_nb.toolkits.data.code import literal, literals, profile_code, program, variable
from cascade_nb.toolkits.data.duck.table import unique_name
from cascade_nb.toolkits.data.session import MAX_CELL_CHARS, MAX_CELLS, Selection, Session
from cascade_nb.toolkits.data.sql.check import checked_select
from cascade_nb.toolkits.data.sql.connections import Connections
from cascade_nb.toolkits.data.sql.profile import describe_column

_SYSTEM_SCHEMAS = {"information_schema", "mysql", "performance_schema", "sys"}
_SECRET_OPTION = re.compile(r"pass|pwd|secret|token|key|odbc_connect", re.IGNORECASE)
# Each cancel opens a connection to the server.
_CANCEL_EVERY_SECONDS = 0.2
_PLAIN_TYPES = (
    (sa.Boolean, "boolean"),
    (sa.Integer, "int"),
    (sa.Float, "double"),
    (sa.Numeric, "decimal"),
    (sa.String, "text"),
    (sa.DateTime, "timestamp"),
    (sa.types.NullType, "any"),
)


class SqlSession(Session):
    def __init__(self, name: str, connections: Connections, seconds: float | None) -> None:
        self.dialect, self._variable = connections.dialect, variable(name)
        self._connections, self._seconds = connections, seconds
        self._engine = connections.source()
        self._held = contextlib.ExitStack()
        self._driver: Any = None
        self._cancelled_at: float | None = None
        #: Each table's schema, unless it is the default one, and its name.
        self._tables: dict[str, tuple[str | None, str]] = {}

    def open(self) -> None:
        reading = self._connections.reading(self._engine, self._seconds)
        self._connection = self._held.enter_context(reading)
        self._driver = self._connection.connection.driver_connection
        self._inspector = inspector = sa.inspect(self._connection)
        others = set(inspector.get_schema_names()) - _SYSTEM_SCHEMAS
        for schema in [None, *sorted(others - {inspector.default_schema_name})]:
            names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
            with contextlib.suppress(NotImplementedError):
                names += inspector.get_materialized_view_names(schema)
            for name in sorted(names):
                self._tables[f"{schema}.{name}" if schema else name] = schema, name

    def close(self) -> None:
        self._held.close()

    def interrupt(self) -> None:
        last, now = self._cancelled_at, time.monotonic()
        if self._driver and (last is None or now - last > _CANCEL_EVERY_SECONDS):
            self._cancelled_at = now
            with contextlib.suppress(Exception):  # The server's own time limit still holds.
                self._connections.cancel(self._driver)

    def _check_running(self) -> None:
        """A cancel that comes between two queries is lost."""
        if self._cancelled_at is not None:
            raise ValueError("The query was stopped.")

    def explained(self, error: Exception) -> Exception:
        if not isinstance(error, sa.exc.SQLAlchemyError):
            return error
        # The driver's words, without the excerpt that would show our wrapping around the query.
        text = re.sub(r"\nLINE \d+: .*\n *\^", "", str(getattr(error, "orig", error)))
        url = self._connections.engine.url
        options = url.normalized_query.items()
        secrets = [
            value for key, values in options if _SECRET_OPTION.search(key) for value in values
        ]
        for secret in filter(None, [str(url.password or ""), *secrets]):
            text = text.replace(secret, "***")
        return ValueError(cut_middle(text.strip(), 1_000))

    def tables(self) -> list[str]:
        return list(self._tables)

    def written(self, table: str) -> str:
        quote = self._engine.dialect.identifier_preparer.quote
        # SQLAlchemy doubles a % for the driver's sake.
        return ".".join(map(quote, filter(None, self._tables[table]))).replace("%%", "%")

    def columns(self, table: str) -> dict[str, str]:
        schema, name = self._tables[table]
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # unknown types
            columns = self._inspector.get_columns(name, schema)
        return {column["name"]: _plain_type(column["type"]) for column in columns}

    def heading(self, table: str) -> str:
        quote = self._engine.dialect.identifier_preparer.quote
        columns = self.columns(table).items()
        listed = ", ".join(f"{quote(name).replace('%%', '%')} {kind}" for name, kind in columns)
        return f"{self.written(table)}({listed})"

    def select(self, sql: str, max_rows: int) -> Selection:
        sql = self._checked(sql)
        self._check_running()
        options = {"stream_results": True, "no_parameters": True}
        with self._connection.exec_driver_sql(sql, execution_options=options) as result:
            taken: set[str] = set()
            names = [unique_name(name, taken) for name in list(result.keys())]
            max_rows = min(max_rows, MAX_CELLS // max(1, len(names)))
            rows = result.fetchmany(max_rows + 1)
        has_more = len(rows) > max_rows
        cells = [list(map(_bounded, row)) for row in rows[:max_rows]]
        frame = pd.DataFrame(cells, columns=names, dtype=object).convert_dtypes()
        is_number = [_holds_numbers(column) for _, column in frame.items()]
        options_code = "no_parameters=True" + ", stream_results=True" * has_more
        code = program(
            "import pandas as pd\n",
            f"with {self._variable}.connect().execution_options({options_code}) as sql_connection:",
            f"    sql_rows = sql_connection.exec_driver_sql({literal(sql)})"
            + (f".fetchmany({max_rows})" if has_more else ".all()"),
            f"sql_result = pd.DataFrame(sql_rows, columns={literals(names)}, dtype=object)"
            ".convert_dtypes()",
        )
        return Selection(frame, has_more, is_number, sql, code)

    def _checked(self, sql: str) -> str:
        default = self._inspector.default_schema_name
        known = {
            name.lower()
            for label, (schema, table) in self._tables.items()
            for name in (label, f"{schema or default}.{table}")
        }
        refused = functools.partial(self._connections.refused, self._connection)
        try:
            return checked_select(sql, self._connections.sqlglot_dialect, known, refused)
        except LookupError as error:
            tables = one_line(", ".join(map(self.written, self._tables)), 2_000)
            raise ValueError(f"There is no table {error}. The tables are: {tables}.") from None

    def profile(self, columns: dict[str, dict[str, str]]) -> tuple[list[tuple[object, ...]], str]:
        rows, calls = [], []
        for table, kinds in columns.items():
            schema, table_name = self._tables[table]
            for name, kind in kinds.items():
                self._check_running()
                rows.append(describe_column(self._connection, schema, table_name, name, kind))
                texts = ", ".join(map(literal, (table_name, name, kind)))
                calls.append(f"sql_connection, {literal(schema) if schema else None}, {texts}")
        return rows, program(
            "import sqlalchemy as sa",
            f"\nsql_connection = {self._variable}.connect()",
            profile_code(describe_column, calls),
            "sql_connection.close()",
        )


def _plain_type(kind: Any) -> str:
    plain = next((word for base, word in _PLAIN_TYPES if isinstance(kind, base)), None)
    if plain == "timestamp" and kind.timezone:
        return "timestamptz"
    return plain or type(kind).__name__.lower()


def _bounded(value: object) -> object:
    if isinstance(value, str) and len(value) > MAX_CELL_CHARS:
        return f"{value[:MAX_CELL_CHARS]} [... cut from {len(value)} characters]"
    return value


def _holds_numbers(column: "pd.Series[Any]") -> bool:
    if column.dtype != object:
        return column.dtype.kind in "iuf"
    return all(type(value) in (int, float, Decimal) for value in column.dropna())
