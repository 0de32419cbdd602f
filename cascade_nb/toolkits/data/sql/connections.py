"""How each kind of database is opened for reading alone, and how its query is stopped."""

import contextlib
import copy
import inspect
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa
import sqlglot
from sqlglot import exp

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.sql.functions import not_computing

# SQLAlchemy's name: what the model is told, and sqlglot's name.
_DIALECTS = {
    "postgresql": ("PostgreSQL", "postgres"),
    "sqlite": ("SQLite", "sqlite"),
    "mysql": ("MySQL", "mysql"),
    "mariadb": ("MariaDB", "mysql"),
    "mssql": ("SQL Server", "tsql"),
}


class Connections:
    """Any database. Nothing stops a query from writing there but the check and the user."""

    is_read_only = False
    #: Whether `source` must be called on the thread that started the run.
    needs_caller = False
    #: What a cast calls a floating-point number.
    double = "DOUBLE PRECISION"

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        name = engine.dialect.name
        self.dialect, self.sqlglot_dialect = _DIALECTS.get(name, (name.title(), name))
        if sqlglot.Dialect.get(self.sqlglot_dialect) is None:
            raise ToolConfigurationError(
                f"Queries for {name} cannot be checked, so none is run. Load the table with "
                "pd.read_sql(...), and give the frame."
            )

        self._only_connection = _only_connection(engine)
        if self._only_connection and name != "sqlite":
            raise ToolConfigurationError(
                "This engine hands out one connection of yours, whose transaction a query would "
                "end. Give an engine made from a URL: sqlalchemy.create_engine(url)."
            )

    def source(self) -> sa.Engine:
        """The engine for one call. None of its connections is one that the user is using."""
        if not isinstance(self.engine.pool, sa.StaticPool | sa.SingletonThreadPool):
            return self.engine
        # These pools hand one connection to everyone, and roll it back when it is returned.
        return _with_pool(self.engine, self.engine.pool.recreate())

    @contextlib.contextmanager
    def reading(self, engine: sa.Engine, seconds: float | None) -> Iterator[sa.Connection]:
        with engine.connect() as connection:
            try:
                yield connection
            finally:
                # It is not returned to the pool, where a late cancel or a setting would affect
                # the user's own queries.
                connection.invalidate()

    def refused(self, connection: sa.Connection, called: set[str], query: exp.Query) -> set[str]:
        """The functions that a query may not use. `called` has every word that may call one."""
        return not_computing(query)

    def canceller(self, connection: sa.Connection) -> Callable[[], None]:
        """A function with which another thread stops the connection's query."""
        driver = connection.connection.driver_connection
        return getattr(driver, "cancel", None) or getattr(driver, "interrupt", lambda: None)


class Postgres(Connections):
    is_read_only = True
    # Of the functions that are not immutable, those that only compute a value.
    _HARMLESS = """^(age|now|random|pg_sleep|pg_typeof|format|concat(_ws)?|length|extract|timezone
        |overlaps|generate_series|date(_\\w+)?|time(stamp)?(tz)?|\\w+_timestamp|make_\\w+|numeric
        |money|text|name|to_(char|date|number|jsonb?|tsvector|tsquery)|\\w+to_tsquery|array_to_\\w+
        |row_to_json|jsonb?_\\w+|quote_\\w+|convert(_\\w+)?|enum_\\w+|system|bernoulli)$"""
    _REFUSED = sa.text(
        "SELECT proname FROM pg_catalog.pg_proc WHERE proname = ANY(CAST(:called AS name[])) AND "
        "CASE WHEN pronamespace = CAST('pg_catalog' AS regnamespace) "
        "THEN provolatile <> 'i' AND proname !~ :harmless ELSE provolatile = 'v' END"
    )

    @contextlib.contextmanager
    def reading(self, engine: sa.Engine, seconds: float | None) -> Iterator[sa.Connection]:
        with super().reading(engine, seconds) as connection:
            # Naming a level also ends any autocommit, under which READ ONLY would not last.
            connection.execution_options(isolation_level="REPEATABLE READ")
            for setting in (
                "TRANSACTION READ ONLY",
                f"LOCAL statement_timeout = {min(round((seconds or 0) * 1000), 2**31 - 1)}",
                "LOCAL cursor_tuple_fraction = 1",
                "LOCAL synchronize_seqscans = off",  # Or rows would come in varying order.
            ):
                if seconds or "timeout" not in setting:
                    connection.exec_driver_sql(f"SET {setting}")
            yield connection

    def refused(self, connection: sa.Connection, called: set[str], query: exp.Query) -> set[str]:
        unknown = {
            call.name.lower() for call in query.find_all(exp.Anonymous, exp.AnonymousAggFunc)
        }
        names = {"called": sorted(called | unknown), "harmless": "".join(self._HARMLESS.split())}
        return set(connection.scalars(self._REFUSED, names))


class MySql(Connections):
    """MySQL and MariaDB."""

    is_read_only = True
    double = "DOUBLE"

    @contextlib.contextmanager
    def reading(self, engine: sa.Engine, seconds: float | None) -> Iterator[sa.Connection]:
        with super().reading(engine, seconds) as connection:
            run = connection.exec_driver_sql
            if seconds and getattr(connection.dialect, "is_mariadb", False):
                run(f"SET SESSION max_statement_time = {seconds:.3f}")
            elif seconds:
                run(f"SET SESSION max_execution_time = {min(round(seconds * 1000), 2**31 - 1)}")
            run("SET SESSION TRANSACTION READ ONLY")
            run("START TRANSACTION READ ONLY")
            yield connection

    def canceller(self, connection: sa.Connection) -> Callable[[], None]:
        number = connection.exec_driver_sql("SELECT CONNECTION_ID()").scalar_one()

        def cancel() -> None:
            # This has a pool of its own, since the query may hold the only connection of the other.
            with _with_pool(self.engine, self.engine.pool.recreate()).connect() as other:
                other.exec_driver_sql(f"KILL QUERY {int(number)}")
                other.invalidate()

        return cancel


class Sqlite(Connections):
    is_read_only = True
    _REFUSED = ("load_extension", "readfile", "writefile", "fts3_tokenizer", "pragma_")
    # These build one value of any size, deaf to an interrupt.
    _UNBOUNDED = ("zeroblob", "randomblob")

    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(engine)
        url = engine.url
        is_in_memory = (url.database or ":memory:").endswith(
            ":memory:"
        ) or "memory" in url.query.values()
        self.needs_caller = bool(is_in_memory or self._only_connection)

    def source(self) -> sa.Engine:
        """A database in memory exists for one connection alone, so a query runs on a copy."""
        if not self.needs_caller:
            return super().source()
        with self._users_connection() as driver:
            file = driver.execute("PRAGMA database_list").fetchone()[2]
            has_pages = driver.execute("PRAGMA page_count").fetchone()[0]
            image = driver.serialize() if has_pages and not file else b""

        def connect() -> sqlite3.Connection:
            own = sqlite3.connect(file or ":memory:")
            if image:
                own.deserialize(image)
            return own

        return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)

    @contextlib.contextmanager
    def _users_connection(self) -> Iterator[Any]:
        pool = self.engine.pool
        if self._only_connection:
            yield self._only_connection
        elif isinstance(pool, sa.StaticPool):
            yield pool.connection.get_connection()
        else:  # A thread's pool counts its users, and rolls back only after the last one.
            with contextlib.closing(self.engine.raw_connection()) as pooled:
                yield pooled.driver_connection

    @contextlib.contextmanager
    def reading(self, engine: sa.Engine, seconds: float | None) -> Iterator[sa.Connection]:
        with engine.connect() as connection:
            before = connection.exec_driver_sql("PRAGMA query_only").scalar()
            connection.exec_driver_sql("PRAGMA query_only = 1")
            try:
                yield connection
            finally:
                connection.exec_driver_sql(f"PRAGMA query_only = {before}")

    def refused(self, connection: sa.Connection, called: set[str], query: exp.Query) -> set[str]:
        return {name for name in called if name.startswith(self._REFUSED + self._UNBOUNDED)}


def connections_of(engine: Any) -> Connections:
    kinds = {"postgresql": Postgres, "sqlite": Sqlite, "mysql": MySql, "mariadb": MySql}
    return kinds.get(engine.dialect.name, Connections)(engine)


def _only_connection(engine: sa.Engine) -> Any:
    """The connection of an engine made with `creator=lambda: connection`, or else None."""
    create: Any = engine.pool._creator
    if (
        getattr(create, "__module__", "").startswith("sqlalchemy.")
        or inspect.signature(create).parameters
    ):
        return None
    first, second = create(), create()
    if first is second:
        return first
    first.close()
    second.close()
    return None


def _with_pool(engine: sa.Engine, pool: sa.Pool) -> sa.Engine:
    """An engine with the same options and event listeners."""
    options = engine.get_execution_options()
    while hasattr(engine, "_proxied"):  # An engine with options shares its parent's pool.
        engine = engine._proxied
    own = copy.copy(engine)
    own.pool = pool
    return own.execution_options(**options)
