"""A table of pandas, polars, Arrow or DuckDB as the model sees it: shape, dtypes, then CSV."""

import csv
import datetime
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from cascade_nb.core.text import counted
from cascade_nb.values.libraries import is_instance

SMALL_ROWS = 100
LARGE_ROWS_SHOWN = 10
MAX_COLUMNS = 60
#: What libraries print for a missing value. Text that reads the same is put in quotes.
_LIKE_MISSING = frozenset({"NA", "<NA>", "NaN", "nan", "NaT", "None", "null", "NULL"})


class _Quoted(str):
    """A cell's text that has its quotes already."""


class Excerpt(NamedTuple):
    """The first and last rows and columns of a table, whatever its library."""

    #: The levels of a pandas index, each as its name and values. Other tables have none.
    levels: list[tuple[str, Any]]
    columns: list[tuple[str, Any]]
    dtypes: list[str]
    rows: int
    #: None for a lazy table of over `SMALL_ROWS` rows, of which only the first were computed.
    total_rows: int | None
    total_columns: int

    @property
    def gap(self) -> int | None:
        """How many of the rows come before those that were left out, if any were."""
        if self.total_rows is None:
            return self.rows
        return self.rows - self.rows // 2 if self.rows < self.total_rows else None

    def size(self, times: str = "x") -> str:
        rows = counted(SMALL_ROWS if self.total_rows is None else self.total_rows, "row")
        over = "over " * (self.total_rows is None)
        return f"{over}{rows} {times} {counted(self.total_columns, 'column')}"

    @property
    def portion(self) -> str:
        """How much of the table this is. Empty if it is all."""
        parts = []
        if self.gap is not None:
            total = f"over {SMALL_ROWS}" if self.total_rows is None else f"{self.total_rows:,}"
            parts.append(f"{self.rows:,} of {total} rows")
        if len(self.columns) < self.total_columns:
            parts.append(f"{len(self.columns):,} of {self.total_columns:,} columns")
        return " and ".join(parts)


def is_frame(value: object) -> bool:
    """Whether this is a table or a column that is held in memory."""
    return (
        is_instance(value, "pandas", "DataFrame", "Series")
        or is_instance(value, "polars", "DataFrame", "Series")
        or is_instance(value, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray")
    )


def is_lazy_frame(value: object) -> bool:
    return (
        is_instance(value, "polars", "LazyFrame")
        or is_instance(value, "duckdb", "DuckDBPyRelation")
        or is_instance(value, "pyarrow.dataset", "Dataset")
    )


def ends(total: int, shown: int) -> list[int]:
    """The positions of the head and the tail."""
    if total <= shown:
        return list(range(total))
    return [*range(shown - shown // 2), *range(total - shown // 2, total)]


def excerpts(value: Any, columns: int) -> Callable[[int, int], Excerpt]:
    """Gives `take(whole, shown)`: all rows if there are at most `whole`, else `shown` of them.

    A lazy table's first rows are computed once, here. Only the cells taken are converted.
    """
    is_lazy = is_lazy_frame(value)
    frame = frame_of(_first_rows(value, SMALL_ROWS + 1) if is_lazy else value)
    rows, width = frame.shape
    total = None if is_lazy and rows > SMALL_ROWS else rows
    read = _read_pandas if is_instance(frame, "pandas", "DataFrame") else _read_columnar

    def take(whole: int, shown: int) -> Excerpt:
        taken = list(range(shown)) if total is None else ends(rows, shown if rows > whole else rows)
        return Excerpt(*read(frame, taken, ends(width, columns)), len(taken), total, width)

    return take


def render_frame(
    value: Any, limit: int, render_cell: Callable[[object, int], str]
) -> tuple[str, str | None]:
    """The text, and how much of the frame it holds if not all."""
    take = excerpts(value, MAX_COLUMNS)
    for whole, shown in ((SMALL_ROWS, LARGE_ROWS_SHOWN), (0, LARGE_ROWS_SHOWN), (0, 2)):
        part = take(whole, shown)
        kept = "first" if part.total_rows is None else "first and last"
        note = f" (cut to the {kept}: {part.portion})" if part.portion else ""
        names = (name for name, _ in part.columns)
        dtypes = ", ".join(map(" ".join, zip(names, part.dtypes, strict=True)))
        heading = f"{type(value).__name__}: {part.size()}{note}"
        lines = _lines(part, limit, render_cell)
        if quoted := next((c for line in lines for c in line if isinstance(c, _Quoted)), None):
            dtypes += f", and {quoted} in quotes is text, not a missing value"
        text = f"{heading}\ndtypes: {dtypes}\n{_csv(lines)}"
        if len(text) <= limit:
            break
    return text, part.portion or None


def frame_of(value: Any) -> Any:
    """A column as a table of its own library."""
    if is_instance(value, "pandas", "Series"):
        return value.to_frame("value" if value.name is None else value.name)
    if is_instance(value, "polars", "Series"):
        return value.to_frame(value.name or "value")
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        import pyarrow

        return pyarrow.table({"value": value})
    return value


def label_of(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def index_levels(frame: Any) -> list[Any]:
    return [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]


def cell_text(value: Any, render: Callable[[object], str], digits: int = 13) -> str:
    if _is_missing(value):
        return "NA"
    if isinstance(value, float):
        # Noise in the last digits is dropped, but never a digit of the dollars or the cents.
        precision = min(17, max(digits, len(f"{abs(value):.2f}") - 1))
        return "NA" if value != value else f"{value:.{precision}g}"
    text = render(value)
    if isinstance(value, str) and text in _LIKE_MISSING:
        return _Quoted(f'"{text}"')
    return text.removesuffix("T00:00:00") if is_instance(value, "pandas", "Timestamp") else text


def _first_rows(lazy: Any, rows: int) -> Any:
    if is_instance(lazy, "duckdb", "DuckDBPyRelation"):
        return lazy.limit(rows).to_arrow_table()
    head = lazy.head(rows)
    return head.collect() if is_lazy_frame(head) else head


def _read_pandas(frame: Any, rows: list[int], columns: list[int]) -> tuple[Any, Any, list[str]]:
    part = frame.iloc[rows].iloc[:, columns]
    return (
        [(_level_name(level.name), level) for level in index_levels(part)],
        [(label_of(name), column.array) for name, column in part.items()],
        list(map(str, part.dtypes)),
    )


def _level_name(name: object) -> str:
    return "" if _is_missing(name) or not name else label_of(name)


def _is_missing(value: object) -> bool:
    return value is None or is_instance(value, "pandas.api.typing", "NAType", "NaTType")


def _read_columnar(frame: Any, rows: list[int], columns: list[int]) -> tuple[Any, Any, list[str]]:
    is_polars = is_instance(frame, "polars", "DataFrame")
    names = frame.columns if is_polars else frame.column_names
    cells, dtypes = [], []
    for position in columns:
        if is_polars:
            column = frame.to_series(position)
            dtype, values = str(column.dtype.base_type()).lower(), column[rows].to_list()
        else:
            column = frame.column(position)
            dtype, values = str(column.type).partition("<")[0], [column[r].as_py() for r in rows]
        cells.append((names[position], [_as_in_pandas(value, dtype) for value in values]))
        dtypes.append(dtype)
    return [], cells, dtypes


def _as_in_pandas(value: Any, dtype: str) -> Any:
    if isinstance(value, float) and dtype in ("float32", "float"):
        import numpy

        return float(str(numpy.float32(value)))  # 0.1 stays 0.1
    if type(value) is datetime.datetime:
        return value.isoformat().removesuffix("T00:00:00")
    return value


def _lines(part: Excerpt, limit: int, render_cell: Callable[[object, int], str]) -> list[list[str]]:
    room = max(200, limit // max(1, part.rows))
    levels = [] if _is_row_number(part) else [(name or "index", v) for name, v in part.levels]
    columns = [*levels, *part.columns]
    lines = [
        [cell_text(values[row], lambda cell: render_cell(cell, room)) for _, values in columns]
        for row in range(part.rows)
    ]
    if part.gap is not None:
        lines.insert(part.gap, ["..."])
    return [[name for name, _ in columns], *lines]


def _csv(lines: list[list[str]]) -> str:
    # `writerow` returns what `write` does, which here is the line itself.
    write = csv.writer(SimpleNamespace(write=str), lineterminator="\n").writerow

    def line(cells: list[str]) -> str:
        if _Quoted not in map(type, cells):
            return str(write(cells))
        return ",".join(c if isinstance(c, _Quoted) else write([c])[:-1] for c in cells) + "\n"

    return "".join(map(line, lines)).rstrip("\n")


def _is_row_number(part: Excerpt) -> bool:
    if any(name for name, _ in part.levels):
        return False
    return not (part.rows and part.levels) or (
        len(part.levels) == 1
        and not part.levels[0][1].hasnans
        and list(part.levels[0][1]) == list(range(part.rows))
    )
