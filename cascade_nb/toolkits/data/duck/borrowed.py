"""The user's own DuckDB connection. It cannot be locked, so a query may name only its tables."""

import contextlib
import threading

import duckdb

from cascade_nb.toolkits.data.code import variable
from cascade_nb.toolkits.data.duck.reader import DuckReader, written
from cascade_nb.toolkits.data.duck.syntax import Connection, Node, Relation, of_type, tables_read

#: Held while a user's connection is in use, since it serves one query at a time.
BORROWING = threading.Lock()
# These change the session or reveal its settings, which may hold keys.
_PRIVATE = {
    *("nextval", "setval", "setseed", "write_log", "current_setting", "getvariable", "getenv"),
    *("json_serialize_plan", "pg_get_viewdef"),
}
# One of DuckDB's row groups. A table of more is read by more than one thread.
_ONE_THREAD_ROWS = 122_880
_TABLES = """
SELECT database_name, schema_name, name, size,
       temporary OR database_name = current_database(),
       temporary OR schema_name = current_schema()
FROM (SELECT database_name, schema_name, table_name AS name, estimated_size AS size, temporary
      FROM duckdb_tables() WHERE NOT internal
      UNION ALL
      SELECT database_name, schema_name, view_name, NULL, temporary
      FROM duckdb_views() WHERE NOT internal)
ORDER BY 5 DESC, 6 DESC, 1, 2, 3
"""


class BorrowedConnection(DuckReader):
    def __init__(self, name: str, connection: Connection) -> None:
        self.connection, self.variable = connection, variable(name)
        self._held = contextlib.ExitStack()
        self._is_open = self._is_large = False
        self._written: dict[str, str] = {}
        #: Each way to name a table, and its rows. A view's are not known.
        self._sizes: dict[tuple[str, ...], int | None] = {}

    def open(self) -> None:
        self._held.enter_context(BORROWING)
        run = self.connection.execute
        # A failed query, or a second BEGIN, would abort a transaction of the user's.
        if run("SELECT txid_current()").fetchall() == run("SELECT txid_current()").fetchall():
            raise ValueError(
                f"The connection is in a transaction. End it with {self.variable}.commit() or "
                f"{self.variable}.rollback()."
            )
        run("BEGIN TRANSACTION READ ONLY")
        self._held.callback(run, "ROLLBACK")
        for database, schema, name, size, is_here, is_in_schema in run(_TABLES).fetchall():
            full = (database, schema, name)
            short = full[is_here + (is_here and is_in_schema) :]
            self._written[".".join(short)] = ".".join(map(written, short))
            for path in (full, short, full[1:] if is_here else full[::2]):
                self._sizes[tuple(part.lower() for part in path)] = size
        self._is_open = True

    def close(self) -> None:
        self._held.close()

    def interrupt(self) -> None:
        if self._is_open:
            self.connection.interrupt()

    def tables(self) -> list[str]:
        return list(self._written)

    def written(self, table: str) -> str:
        return self._written[table]

    def heading(self, table: str) -> str:
        try:
            return super().heading(table)
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.IOException):
            self.connection.execute("ROLLBACK; BEGIN TRANSACTION READ ONLY")
            return f"{self.written(table)} (a view that cannot be read now)"

    def relation(self, table: str, column: str | None = None) -> Relation:
        return self.connection.sql(f"FROM {self.written(table)}")

    def bind(self, sql: str, query: Node) -> Relation:
        for call in of_type(query, "FUNCTION"):
            if (name := call["function_name"].lower()) in _PRIVATE:
                raise ValueError(f"{name}() is not allowed. SQL reads the given tables.")
        if any(not shown.get("query") for shown in of_type(query, "SHOW_REF")):
            raise ValueError(f"Use DESCRIBE SELECT * FROM a table. {self.names_hint()}")
        self._is_large = False
        for path in tables_read(query):
            # DuckDB would look for any other name among files and Python's variables.
            if path not in self._sizes:
                raise ValueError(f"There is no table {'.'.join(path)[:80]!r}. {self.names_hint()}")
            size = self._sizes[path]
            self._is_large |= size is None or size > _ONE_THREAD_ROWS
        return self.connection.sql(sql)

    def is_large(self) -> bool:
        return self._is_large

    def use_threads(self) -> None:
        """The connection's settings are the user's."""

    def setup_code(self) -> str:
        return ""
