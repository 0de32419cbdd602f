"""How each kind of database is opened for reading alone, and how its query is stopped."""

import contextlib
import sqlite3
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
import sqlglot

from cascade_nb.exceptions import ToolConfigurationError

# SQLAlchemy's name: what the model is told, and sqlglot's name.
_DIALECTS = {
    "postgresql": ("PostgreSQL", "postgres"),
    "sqlite": ("SQLite", "sqlite"),
    "mysql": ("MySQL", "mysql"),
    "mariadb": ("MariaDB", "mysql"),
    "mssql": ("SQL Server", "tsql"),
}


class Connections:
    """Any database: only functions that sqlglot knows, in a transaction that is rolled back."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        name = engine.dialect.name
        self.dialect, self.sqlglot_dialect = _DIALECTS.get(name, (name.title(), name))
        if sqlglot.Dialect.get(self.sqlglot_dialect) is None:
            raise ToolConfigurationError(
                f"Queries for {name} cannot be checked, so none is run. Load the table with "
                "pd.read_sql(...), and give the frame."
            )

    def source(self) -> sa.Engine:
        """The engine for one call. Called on the caller's thread."""
        return self.engine

    @contextlib.contextmanager
    def reading(self, engine: sa.Engine, seconds: float | None) -> Iterator[sa.Connection]:
        with engine.connect() as connection:
            try:
                yield connection
            finally:
                # Not given back to the pool, where a late cancel or a setting would meet the user.
                connection.invalidate()

    def refused(self, connection: sa.Connection, called: set[str], unknown: set[str]) -> set[str]:
        return unknown

    def cancel(self, driver: Any) -> None:
        if cancel := getattr(driver, "cancel", None):
            cancel()


class Postgres(Connections):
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

    def refused(self, connection: sa.Connection, called: set[str], unknown: set[str]) -> set[str]:
        names = {"called": sorted(called | unknown), "harmless": "".join(self._HARMLESS.split())}
        return set(connection.scalars(self._REFUSED, names))


class Sqlite(Connections):
    _REFUSED = ("load_extension", "readfile", "writefile", "fts3_tokenizer", "pragma_")
    # These build one value of any size, deaf to an interrupt.
    _UNBOUNDED = ("zeroblob", "randomblob")

    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(engine)
        url = engine.url
        self._in_memory = url.database in (None, "", ":memory:") or "memory" in url.query.values()
        self._thread, self._image = threading.get_ident(), b""

    def source(self) -> sa.Engine:
        """A database in memory exists for one thread alone, so others are given a copy."""
        if not self._in_memory:
            return self.engine
        if threading.get_ident() == self._thread:
            with contextlib.closing(self.engine.raw_connection()) as pooled:
                driver: Any = pooled.driver_connection
                if driver.execute("PRAGMA page_count").fetchone()[0]:
                    self._image = driver.serialize()
        return sa.create_engine("sqlite://", creator=self._copy, poolclass=sa.NullPool)

    def _copy(self) -> sqlite3.Connection:
        driver = sqlite3.connect(":memory:")
        if self._image:
            driver.deserialize(self._image)
        return driver

    @contextlib.contextmanager
    def reading(self, engine: sa.Engine, seconds: float | None) -> Iterator[sa.Connection]:
        with engine.connect() as connection:
            before = connection.exec_driver_sql("PRAGMA query_only").scalar()
            connection.exec_driver_sql("PRAGMA query_only = 1")
            try:
                yield connection
            finally:
                connection.exec_driver_sql(f"PRAGMA query_only = {before}")

    def refused(self, connection: sa.Connection, called: set[str], unknown: set[str]) -> set[str]:
        return {name for name in called if name.startswith(self._REFUSED + self._UNBOUNDED)}

    def cancel(self, driver: Any) -> None:
        driver.interrupt()


def connections_of(engine: Any) -> Connections:
    connections = {"postgresql": Postgres, "sqlite": Sqlite}.get(engine.dialect.name, Connections)(
        engine
    )
    if type(connections) is Connections:
        warnings.warn(
            f"On {connections.dialect}, each query is checked, but the server is not put in a "
            "read-only mode and may go on after a time-out. Connect with a read-only account.",
            stacklevel=4,
        )
    return connections
