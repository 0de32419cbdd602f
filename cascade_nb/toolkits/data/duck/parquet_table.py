"""A Parquet file, folder or glob, which DuckDB reads where it lies."""

import functools
import glob
import os
from collections.abc import Collection

import pyarrow as pa
import pyarrow.parquet as pq

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.code import literal
from cascade_nb.toolkits.data.duck.arrow_columns import (
    LARGE_ROWS,
    Layout,
    labels_of,
    zones_of,
)
from cascade_nb.toolkits.data.duck.session import written
from cascade_nb.toolkits.data.duck.syntax import Connection, Relation, text_literal
from cascade_nb.toolkits.data.duck.table import Table

# By name, or a column that only later files have would be dropped without a word. A file's
# statistics may leave NaN out, and DuckDB would then skip the test for it.
_READ = "FROM read_parquet({}, union_by_name = true, can_have_nan = true)"


class ParquetTable(Table):
    def __init__(self, name: str, path: str) -> None:
        if "://" in path:  # It is not repeated, since it may hold a password.
            raise ToolConfigurationError(
                f"{name!r} is a URL. Give a database as sqlalchemy.create_engine({name}), and "
                f"remote Parquet as polars.scan_parquet({name})."
            )
        if os.path.isdir(expanded := os.path.expanduser(path)):
            self._pattern = os.path.join(glob.escape(path), "**", "*.parquet")
        else:
            self._pattern = glob.escape(path) if os.path.exists(expanded) else path
        found = glob.glob(os.path.expanduser(self._pattern), recursive=True, include_hidden=True)
        self._files = sorted(filter(os.path.isfile, found))
        self.files = {*self._files, *map(glob.escape, self._files)}
        if not self.files:
            raise ToolConfigurationError(
                f"{name!r} is text, but no Parquet file matches {path[:200]!r} in {os.getcwd()}."
            )
        try:
            self._schema = pq.read_schema(self._files[0])
        except (pa.ArrowInvalid, OSError):
            raise ToolConfigurationError(
                f"{os.path.basename(self._files[0])} is not a readable Parquet file. Load a file "
                "of another kind first, as with polars.scan_csv(...) or pd.read_excel(...)."
            ) from None
        self.zones, self._layout = zones_of(self._schema), Layout(self._schema)
        self._names = {column.lower(): column for column in self._schema.names}
        self._categories = functools.cache(self._read_categories)

    def is_large(self) -> bool:
        rows = 0
        return any((rows := rows + pq.read_metadata(f).num_rows) > LARGE_ROWS for f in self._files)

    def scan(self, connection: Connection, names: Collection[str] | None) -> tuple[Relation, str]:
        files = ", ".join(text_literal(glob.escape(file)) for file in self._files)
        chosen = [written(self._names[name]) for name in names or () if name in self._names]
        selected = f" SELECT {', '.join(chosen)}" if names and len(chosen) == len(names) else ""
        relation = connection.sql(_READ.format(f"[{files}]") + selected)
        code = f"sql({literal(_READ.format(text_literal(self._pattern)))})"
        return self._layout.as_in_pandas(relation, code, self._categories)

    def _read_categories(self, column: str) -> list[str]:
        """Those of every file, since each may hold only some."""
        if listed := (self._schema.field(column).metadata or {}).get(b"_PL_ENUM_VALUES2"):
            return _polars_categories(listed.decode())
        files = (pq.ParquetFile(file).iter_batches(1, columns=[column]) for file in self._files)
        firsts = (next(batches, None) for batches in files)
        return labels_of([first[0] for first in firsts if first and first.num_columns])


def _polars_categories(listed: str) -> list[str]:
    """polars writes each as its length in bytes, a semicolon and its text."""
    labels, rest = [], listed.encode()
    while rest:
        size, _, rest = rest.partition(b";")
        labels.append(rest[: int(size)].decode())
        rest = rest[int(size) :]
    return labels
