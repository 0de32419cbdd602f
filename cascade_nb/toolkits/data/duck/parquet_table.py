"""A Parquet file, folder or glob, which DuckDB reads where it lies."""

import functools
import glob
import os
from collections.abc import Collection
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.code import literal, variable
from cascade_nb.toolkits.data.duck.arrow_columns import (
    LARGE_ROWS,
    Layout,
    extension_of,
    labels_of,
    zones_of,
)
from cascade_nb.toolkits.data.duck.syntax import Connection, Relation, text_literal
from cascade_nb.toolkits.data.duck.table import Table

# A file's statistics may leave NaN out, and DuckDB would then skip the test for it.
_READ = "FROM read_parquet({}, can_have_nan = true)"
_SUFFIXES = (".parquet", ".parq", ".pq", ".pqt")
# How to load a file of another kind. Its separator, header and dates are the user's to choose.
_LOADERS = {
    **dict.fromkeys((".csv", ".txt"), "pd.read_csv({})"),
    **dict.fromkeys((".tsv", ".tab"), 'pd.read_csv({}, sep="\\t")'),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "pd.read_excel({})"),
    **dict.fromkeys((".jsonl", ".ndjson"), "pd.read_json({}, lines=True)"),
    **dict.fromkeys((".feather", ".arrow"), "pd.read_feather({})"),
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), 'sqlalchemy.create_engine("sqlite:///" + {})'),
    ".duckdb": "duckdb.connect({}, read_only=True)",
    ".json": "pd.read_json({})",
    ".dta": "pd.read_stata({})",
    ".sav": "pd.read_spss({})",
}


class ParquetTable(Table):
    """Files of one schema are read together, and then all are joined by their columns' names."""

    def __init__(self, name: str, path: str) -> None:
        self._files = _files_at(name, path)
        self.files = {*self._files, *map(glob.escape, self._files)}
        self._schemas = {file: _schema_of(name, file) for file in self._files}
        groups: dict[object, list[str]] = {}
        for file, schema in self._schemas.items():
            partitions = [part.partition("=")[0] for part in PurePath(file).parts if "=" in part]
            fields = [(field.name, str(field.type), extension_of(field)) for field in schema]
            groups.setdefault((*partitions, *fields), []).append(file)
        categories = functools.cache(self._read_categories)
        self._groups = [
            (files, Layout(self._schemas[files[0]], categories, is_parquet=True))
            for files in groups.values()
        ]
        self.zones, self.left_out = {}, {}
        meanings: dict[str, str] = {}
        for files, layout in self._groups:
            schema = self._schemas[files[0]]
            self.left_out |= layout.left_out
            for column, zones in zones_of(schema).items():
                self.zones.setdefault(column, set()).update(zones)
            for field in schema:
                meaning = _meaning(field)
                if meaning and meanings.setdefault(field.name, meaning) != meaning:
                    first = meanings[field.name]
                    self.left_out[field.name] = f"{first} in one file and {meaning} in another"

    def is_large(self) -> bool:
        rows = 0
        return any((rows := rows + pq.read_metadata(f).num_rows) > LARGE_ROWS for f in self._files)

    def scan(self, connection: Connection, names: Collection[str] | None) -> tuple[Relation, str]:
        selects = []
        for files, layout in self._groups:
            read = _READ.format(f"[{', '.join(text_literal(glob.escape(f)) for f in files)}]")
            fields = self._schemas[files[0]].names
            columns = layout.select_list(connection.sql(read), fields, self.left_out)
            selects.append(read if columns == "*" else f"SELECT {columns} {read}")
        sql = "\nUNION ALL BY NAME\n".join(selects)
        return connection.sql(sql), f"sql({literal(sql)})"

    def _read_categories(self, column: str) -> list[list[Any]]:
        """Those of every row group of every file, since each may hold only some."""
        lists = []
        for file, schema in self._schemas.items():
            if column not in schema.names or not pa.types.is_dictionary(schema.field(column).type):
                continue
            if listed := (schema.field(column).metadata or {}).get(b"_PL_ENUM_VALUES2"):
                lists.append(_polars_categories(listed.decode()))
                continue
            with pq.ParquetFile(file) as opened:
                for group in range(opened.num_row_groups):
                    first = next(opened.iter_batches(1, [group], [column]), None)
                    lists += labels_of(first.columns if first else [])
        return lists


def _files_at(name: str, path: str) -> list[str]:
    """The files that `pd.read_parquet` would read: none under a name that starts with . or _."""
    if "://" in path:  # It is not repeated, since it may hold a password.
        raise ToolConfigurationError(
            f"{name!r} is a URL. Give a database as sqlalchemy.create_engine({name}), and "
            f"remote Parquet as polars.scan_parquet({name})."
        )
    pattern = os.path.expanduser(path)
    if os.path.isfile(pattern):
        return [pattern]
    if os.path.isdir(os.path.join(pattern, "_delta_log")):
        raise ToolConfigurationError(
            f"{name!r} is a Delta table, whose folder also holds rows that were deleted. "
            f"Give polars.scan_delta({literal(path)})."
        )
    is_folder = os.path.isdir(pattern)
    typed = PurePath(pattern).parts
    if is_folder:
        pattern = os.path.join(glob.escape(pattern), "**", "*")
    files = [
        file
        for file in sorted(glob.glob(pattern, recursive=True))  # This skips a leading dot.
        if os.path.isfile(file)
        and not any(_is_hidden(part, typed, is_folder) for part in PurePath(file).parts)
        and (not is_folder or _is_parquet(file))
    ]
    if not files:
        raise ToolConfigurationError(
            f"{name!r} is text, but no Parquet file matches {path[:200]!r} in {os.getcwd()}."
        )
    return files


def _is_hidden(part: str, typed: tuple[str, ...], is_folder: bool) -> bool:
    """A name that the user typed is not hidden, and neither is a partition such as _id=1."""
    asked = (own for own in typed if own.startswith("_"))
    is_asked = part in typed or (not is_folder and any(map(PurePath(part).match, asked)))
    return part.startswith("_") and "=" not in part and not is_asked


def _is_parquet(file: str) -> bool:
    """A damaged file that is named as Parquet counts, so that it is reported."""
    with open(file, "rb") as opened:
        return opened.read(4) == b"PAR1" or file.lower().endswith(_SUFFIXES)


def _schema_of(name: str, file: str) -> pa.Schema:
    try:
        return pq.read_schema(file)
    except (pa.ArrowInvalid, OSError):
        suffixes = reversed(PurePath(file.lower()).suffixes)  # The last of a.csv.gz says nothing.
        loader = next(filter(None, map(_LOADERS.get, suffixes)), None)
    if not loader:
        raise ToolConfigurationError(
            f"{file} is not a readable Parquet file. Mend or remove it, or load a file of another "
            "kind first and give the frame."
        )
    name = name if variable(name) == name else "table"
    library = loader.partition(".")[0].replace("pd", "pandas as pd")
    raise ToolConfigurationError(
        f"{os.path.basename(file)} is not Parquet. Load it first and check how it was read, and "
        f"then give the variable {name}:\n\n    import {library}\n"
        f"    {name} = {loader.format(literal(file))}"
    )


def _meaning(field: pa.Field) -> str:
    """Columns of different meanings cannot be joined. One with no values goes with any."""
    if pa.types.is_null(field.type):
        return ""
    if pa.types.is_duration(field.type):
        return "durations"
    if getattr(field.type, "tz", None):
        return "times with a zone"
    if getattr(field.type, "ordered", False):
        return "ordered categories"
    return "periods" if extension_of(field)[0] == "pandas.period" else "plain values"


def _polars_categories(listed: str) -> list[str]:
    """polars writes each as its length in bytes, a semicolon and its text."""
    labels, rest = [], listed.encode()
    while rest:
        size, _, rest = rest.partition(b";")
        labels.append(rest[: int(size)].decode())
        rest = rest[int(size) :]
    return labels
