"""A locked, throw-away DuckDB over frames and files."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import duckdb
import pandas as pd

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.code import literal, program
from cascade_nb.toolkits.data.duck import arrow_table, parquet_table
from cascade_nb.toolkits.data.duck.borrowed import BORROWING
from cascade_nb.toolkits.data.duck.dask_table import DaskTable
from cascade_nb.toolkits.data.duck.pandas_table import PandasTable
from cascade_nb.toolkits.data.duck.reader import DuckReader, written
from cascade_nb.toolkits.data.duck.syntax import (
    Node,
    Relation,
    names_used,
    of_type,
    tables_read,
    text_literal,
)
from cascade_nb.toolkits.data.duck.table import Table
from cascade_nb.values.frames import is_frame, is_lazy_frame
from cascade_nb.values.libraries import is_instance

MEMORY_LIMIT = "2GB"
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # Or a table's name could reach any variable.
    "temp_directory": "",
    "memory_limit": MEMORY_LIMIT,
    "enable_external_file_cache": False,  # It would fill the memory limit with Parquet.
    # With more threads, the order of groups and the last digits of sums vary, and replay misses.
    "threads": 1,
}


_IMPORTS = {"pd.": "import pandas as pd", "pa.": "import pyarrow as pa"}


class PrivateDatabase(DuckReader):
    variable = "sql_db"
    is_database = False

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = values
        # A frame is taken as it is now. The others are opened off the caller's thread.
        self._tables: dict[str, Table] = {
            name: PandasTable(name, value)
            for name, value in values.items()
            if isinstance(value, pd.DataFrame | pd.Series)
        }
        self._held = contextlib.ExitStack()
        self._is_open = self._has_threads = False
        self._settings: list[str] = []
        #: The tables in use, each with the columns that are.
        self._used: dict[str, Collection[str] | None] = {}
        self._large: dict[str, bool] = {}
        self._zone = "UTC"
        #: The zones of the columns that the last query names.
        self._zones: dict[str, set[str]] = {}

    def open(self) -> None:
        if any(isinstance(value, Relation) for value in self._values.values()):
            self._held.enter_context(BORROWING)
        self._tables = {
            name: self._tables.get(name) or _table_of(name, value)
            for name, value in self._values.items()
        }
        tables = self._tables.values()
        self.connection = self._held.enter_context(duckdb.connect(config=_SETTINGS))
        run = self.connection.execute
        run("SET allowed_paths = ?", [[file for table in tables for file in table.files]])
        run("SET enable_external_access = false")
        run("SET enable_progress_bar = false")
        run("SET parquet_metadata_cache = true")
        self.use_zone(_shared(zones for table in tables for zones in table.zones.values()))
        samples = (table.rows_to_sample() for table in tables if isinstance(table, PandasTable))
        if rows := max(filter(None, samples), default=0):
            self._set(f"SET pandas_analyze_sample = {rows}")
        run("SET allowed_configs = ['threads', 'TimeZone']")
        run("SET lock_configuration = true")
        self._is_open = True

    def _set(self, statement: str) -> None:
        self.connection.execute(statement)
        self._settings.append(statement)

    def use_zone(self, zone: str) -> None:
        """SQL counts hours and days in one zone, which must be that of the columns."""
        self._zone, self.offset = _duckdb_zone(zone), zone[-6:] if _is_odd_offset(zone) else None
        self.connection.execute(f"SET TimeZone = {text_literal(self._zone)}")
        self.connection.execute("SELECT setseed(0)").fetchall()

    def zones(self) -> dict[str, set[str]]:
        return {name: set(map(_duckdb_zone, zones)) for name, zones in self._zones.items()}

    def left_out(self, table: str) -> dict[str, str]:
        return self._tables[table].left_out

    def close(self) -> None:
        self._held.close()

    def interrupt(self) -> None:
        if self._is_open:
            self.connection.interrupt()

    def tables(self) -> list[str]:
        return list(self._values)

    def written(self, table: str) -> str:
        return written(table)

    def relation(self, table: str, column: str | None = None) -> Relation:
        if column is not None:
            self._used[table] = None
        # Binding takes time for each column of a frame, used or not.
        return self._tables[table].scan(self.connection, column and [column.lower()])[0]

    def bind(self, sql: str, query: Node) -> Relation:
        read = [path[-1] for path in tables_read(query)]
        self.connection.execute("SET threads = 1")
        self._has_threads = False
        self._used = {name: None for name in self._tables if name.lower() in read}
        # A query of the catalogue, such as SHOW TABLES, needs them all.
        is_catalogue = set(read) - set(map(str.lower, self._used)) or of_type(query, "SHOW_REF")
        if is_catalogue:
            self._used = dict.fromkeys(self._tables)
        names = names_used(query)
        self._zones = {
            f"{table}.{column}": zones
            for table in self._used
            for column, zones in self._tables[table].zones.items()
            if names is None or column in names or any(n.startswith("row_label") for n in names)
        }
        if self._zones:
            self.use_zone(_shared(self._zones.values()))
        self._create_views()
        relation = self.connection.sql(sql)  # With every column, so that errors suggest them.
        streamed = [name for name in self._used if self._tables[name].is_streamed]
        borrowed = {name.lower() for name in streamed if self._tables[name].is_borrowed}
        scans = [table["table_name"].lower() for table in of_type(query, "BASE_TABLE")]
        rereads = len(scans) > len(set(scans))  # Perhaps through a WITH.
        if len(borrowed) > 1 or rereads:
            for name in streamed:
                self._tables[name].is_held = True
        if streamed and not is_catalogue and names is not None:
            self._used |= dict.fromkeys(streamed, names)
            self._create_views()
            relation = self.connection.sql(sql)
        return relation

    def _create_views(self) -> None:
        for name, columns in self._used.items():
            self._tables[name].scan(self.connection, columns)[0].create_view(name)

    def is_large(self) -> bool:
        for name in self._used.keys() - self._large.keys():
            self._large[name] = self._tables[name].is_large()
        return any(self._large[name] for name in self._used)

    def use_threads(self) -> None:
        self.connection.execute("RESET threads")
        self._has_threads = True

    def setup_code(self) -> str:
        views = [
            f"sql_db.{self._tables[name].scan(self.connection, columns)[1]}"
            f".create_view({literal(name)})"
            for name, columns in self._used.items()
        ]
        config = "" if self._has_threads else 'config={"threads": 1}'
        zone = f"SET TimeZone = {text_literal(self._zone)}"
        settings = literal("; ".join([zone, *self._settings, "SELECT setseed(0)"]))
        imports = [line for use, line in _IMPORTS.items() if any(use in view for view in views)]
        opening = program("import duckdb", *imports, f"\nsql_db = duckdb.connect({config})")
        return program(opening, f"sql_db.execute({settings}).fetchall()", *views)

    def explained(self, error: Exception) -> Exception:
        if isinstance(error, duckdb.OutOfMemoryException):
            return MemoryError(f"The query needs over {MEMORY_LIMIT}. Filter or aggregate earlier.")
        return super().explained(error)


def _shared(zones: Iterable[set[str]]) -> str:
    distinct = set().union(*zones)
    return distinct.pop() if len(distinct) == 1 else "UTC"


def _is_odd_offset(zone: str) -> bool:
    """Whether it is an offset such as +05:30, for which the database of zones has no name."""
    return bool(re.fullmatch(r"(GMT)?[+-]\d\d:(?!00)\d\d", zone))


def _duckdb_zone(zone: str) -> str:
    if offset := re.fullmatch(r"([+-]\d\d):00", zone):
        return f"Etc/GMT{-int(offset[1]):+}"
    return f"GMT{zone[-6:]}" if _is_odd_offset(zone) else zone


def _table_of(name: str, value: Any) -> Table:
    if is_instance(value, "dask.dataframe", "DataFrame", "Series"):
        return DaskTable(name, value)
    is_path = isinstance(value, str | os.PathLike)
    if not (is_path or is_frame(value) or is_lazy_frame(value)) or is_instance(
        value, "pyarrow", "Array", "ChunkedArray"
    ):
        raise ToolConfigurationError(
            f"{name!r} is a {type(value).__name__}. Give a pandas, polars or Dask frame, an "
            "Arrow table, a Parquet path, a DuckDB connection or relation, or a SQLAlchemy engine "
            "from sqlalchemy.create_engine(...)."
        )
    if is_path:
        return parquet_table.ParquetTable(name, os.fspath(value))
    if isinstance(value, Relation):
        return arrow_table.RelationTable(name, value)
    is_polars = is_instance(value, "polars", "DataFrame", "LazyFrame", "Series")
    return (arrow_table.PolarsTable if is_polars else arrow_table.ArrowTable)(name, value)
