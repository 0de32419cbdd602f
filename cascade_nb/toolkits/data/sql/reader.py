"""Queries that run in the user's database, of which only the first rows are fetched."""

import contextlib
import functools
import itertools
import re
import time
import warnings
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import pandas as pd
import sqlalchemy as sa

from cascade_nb.core.text import cut_middle, one_line
from cascade_nb.toolkits.data.code import literal, literals, profile_code, program, variable
from cascade_nb.toolkits.data.duck.table import unique_name
from cascade_nb.toolkits.data.reader import MAX_CELL_CHARS, MAX_CELLS, Reader, Selection
from cascade_nb.toolkits.data.sql.as_pandas import (
    limited,
    true_divisions,
    with_missing_last,
    with_strict_names,
    with_whole_times,
)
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


_DIVIDED = "note: / kept its fraction, as in pandas; to divide whole numbers write floor(a / b)"
_NOT_DIVIDED = "note: / between whole numbers dropped its fraction; to keep it write 1.0 * a / b"


class _Rows(NamedTuple):
    names: list[str]
    values: list[tuple[object, ...]]
    has_more: bool


class SqlReader(Reader):
    def __init__(self, name: str, connections: Connections, seconds: float | None) -> None:
        self.dialect, self._variable = connections.dialect, variable(name)
        self.double = connections.double
        self._connections, self._seconds = connections, seconds
        self._engine = connections.source()
        self._held = contextlib.ExitStack()
        self._cancel: Callable[[], None] | None = None
        self._cancelled_at: float | None = None
        #: Each table's schema, unless it is the default one, and its name.
        self._tables: dict[str, tuple[str | None, str]] = {}

    def open(self) -> None:
        if self._engine.pool is not self._connections.engine.pool:
            self._held.callback(self._engine.pool.dispose)
        reading = self._connections.reading(self._engine, self._seconds)
        self._connection = self._held.enter_context(reading)
        self._cancel = self._connections.canceller(self._connection)
        self._inspector = inspector = sa.inspect(self._connection)
        others = set(inspector.get_schema_names()) - _SYSTEM_SCHEMAS
        for schema in [None, *sorted(others - {inspector.default_schema_name})]:
            names = inspector.get_table_names(schema) + inspector.get_view_names(schema)
            with contextlib.suppress(NotImplementedError):
                names += inspector.get_materialized_view_names(schema)
            for name in sorted(names):
                # BigQuery, with no default dataset, gives every name with its dataset.
                if schema is None and name.partition(".")[0] in others and "." in name:
                    continue
                name = name.removeprefix(f"{schema}.")
                self._tables[f"{schema}.{name}" if schema else name] = schema, name

    def close(self) -> None:
        self._held.close()

    def interrupt(self) -> None:
        last, now = self._cancelled_at, time.monotonic()
        if self._cancel and (last is None or now - last > _CANCEL_EVERY_SECONDS):
            self._cancelled_at = now
            with contextlib.suppress(Exception):  # The server's own time limit still holds.
                self._cancel()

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
        columns = self._reflected(*self._tables[table])
        return {column["name"]: _plain_type(column["type"]) for column in columns}

    def _reflected(self, schema: str | None, name: str) -> list[Any]:
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # unknown types
            return self._inspector.get_columns(name, schema)

    def heading(self, table: str) -> str:
        quote = self._engine.dialect.identifier_preparer.quote
        columns = self.columns(table).items()
        listed = ", ".join(f"{quote(name).replace('%%', '%')} {kind}" for name, kind in columns)
        return f"{self.written(table)}({listed})"

    def select(self, sql: str, max_rows: int) -> Selection:
        sql = self._checked(sql)
        dialect = self._connections.sqlglot_dialect
        if dialect == "sqlite" and (strict := with_strict_names(sql)) != sql:
            self._connection.exec_driver_sql(f"EXPLAIN {strict}").close()
        plain = with_whole_times(sql, dialect, self._stored_time)
        plain = with_missing_last(plain, dialect, self._is_required)
        ran, rows, note = self._divided(plain, max_rows)
        names, values, has_more = rows
        cells = [list(map(_bounded, row)) for row in values]
        frame = pd.DataFrame(cells, columns=names, dtype=object).convert_dtypes()
        is_number = [_holds_numbers(column) for _, column in frame.items()]
        options_code = "no_parameters=True" + ", stream_results=True" * has_more
        ran = limited(ran, dialect, len(values)) if has_more else ran
        code = program(
            "import pandas as pd\n",
            f"with {self._variable}.connect().execution_options({options_code}) as sql_connection:",
            f"    sql_rows = sql_connection.exec_driver_sql({literal(ran)})"
            + (f".fetchmany({len(values)})" if has_more else ".all()"),
            f"sql_result = pd.DataFrame(sql_rows, columns={literals(names)}, dtype=object)"
            ".convert_dtypes()",
        )
        return Selection(frame, has_more, is_number, sql, code, note)

    def _divided(self, sql: str, max_rows: int) -> tuple[str, _Rows, str]:
        """The query that divides as pandas does, its rows, and a note if that changed them.

        Only the database knows what is a whole number, so the query also runs as it was written.
        Where the rows agree, they keep the types and names that the database gave them.
        """
        dialect = self._connections.sqlglot_dialect
        forms = true_divisions(sql, dialect)
        if (first := next(forms, None)) is None:
            return sql, self._rows(sql, max_rows), ""
        written = self._attempt(sql, max_rows)
        for form in itertools.chain([first], forms):
            if isinstance(rows := self._attempt(form, max_rows), Exception):
                continue
            if isinstance(written, Exception):
                return form, rows, _DIVIDED
            if rows.values == written.values:
                return sql, written, ""
            return form, rows._replace(names=written.names), _DIVIDED
        if isinstance(written, Exception):
            raise written
        # A function needs the whole number, as in substr(name, 1, length(name) / 2).
        return sql, written, _NOT_DIVIDED

    def _attempt(self, sql: str, max_rows: int) -> _Rows | Exception:
        """The rows, or the error, after which the transaction can go on."""
        is_postgres = self._connections.sqlglot_dialect == "postgres"
        try:
            with self._connection.begin_nested() if is_postgres else contextlib.nullcontext():
                return self._rows(sql, max_rows)
        except (sa.exc.DataError, sa.exc.ProgrammingError, sa.exc.IntegrityError) as error:
            return error

    def _rows(self, sql: str, max_rows: int) -> _Rows:
        self._check_running()
        sql = limited(sql, self._connections.sqlglot_dialect, max_rows + 1)
        options = {"stream_results": True, "no_parameters": True}
        with self._connection.exec_driver_sql(sql, execution_options=options) as result:
            taken: set[str] = set()
            names = [unique_name(name, taken) for name in list(result.keys())]
            max_rows = min(max_rows, MAX_CELLS // max(1, len(names)))
            rows = result.fetchmany(max_rows + 1)
        return _Rows(names, list(map(tuple, rows[:max_rows])), len(rows) > max_rows)

    def _columns_named(self, tables: set[str], name: str) -> Iterator[tuple[str, Any]]:
        """Each table of these lower-case names that has the column, and what is known of that."""
        for label, (schema, table) in self._tables.items():
            if table.lower() in tables:
                for column in self._reflected(schema, table):
                    if column["name"].lower() == name.lower():
                        yield label, column

    def _is_required(self, tables: set[str], name: str) -> bool:
        found = [column["nullable"] for _, column in self._columns_named(tables, name)]
        return bool(found) and not any(found)

    def _stored_time(self, tables: set[str], name: str) -> object:
        """One value of a column of times, as it is stored."""
        for label, column in self._columns_named(tables, name):
            if isinstance(column["type"], sa.DateTime | sa.Date):
                schema, table = self._tables[label]
                stored = sa.table(table, sa.column(column["name"]), schema=schema).c[0]
                return self._connection.scalar(
                    sa.select(stored).where(stored.is_not(None)).limit(1)
                )
        return None

    def _checked(self, sql: str) -> str:
        default = self._inspector.default_schema_name
        known = {
            name.lower()
            for label, (schema, table) in self._tables.items()
            for name in (label, f"{schema or default}.{table}")
        }
        # A name may start with the database, the project or the catalogue that the engine is on.
        url = self._connections.engine.url
        is_bigquery = self._connections.sqlglot_dialect == "bigquery"
        own = url.host if is_bigquery else url.query.get("catalog") or url.database
        known |= {f"{str(own).partition('/')[0].lower()}.{name}" for name in known if "." in name}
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
