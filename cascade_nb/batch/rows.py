"""The rows that go into a batch, from a table of any library."""

import copy
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from cascade_nb.core.checks import require, require_count
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.values.render import is_instance


class Row(Mapping[Any, Any]):
    """One row, read from the columns so that each value keeps its column's type."""

    def __init__(self, columns: Mapping[Any, Any], place: int) -> None:
        self._columns, self._place = columns, place

    def __getitem__(self, name: Any) -> Any:
        return self._columns[name][self._place]

    def __getattribute__(self, name: str) -> Any:
        # A column comes before a method, so that `row.items` is the column of that name.
        is_column = name in object.__getattribute__(self, "_columns")
        return self[name] if is_column else object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        return list(map(str, self._columns))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class Rows:
    """A table, or some of its rows. Rows are numbered from 0, among those that were chosen."""

    def __init__(self, table: Any, needed: Callable[[list[Any]], list[Any]] = list) -> None:
        """Of a lazy table, only the columns that `needed` picks from their names are read."""
        self._source = id(table)  # The table itself may be one that cannot be pickled.
        table, names = _collected(table, needed)
        frame = table if is_instance(table, "polars", "DataFrame") else as_pandas(table, "map")
        #: A pandas or a polars frame. A polars frame has no index.
        self.frame = frame
        self.index: Any = getattr(frame, "index", None)
        self.is_missing: Callable[[Any], bool] = _is_null if self.index is None else _is_na
        series = {one.name: one for one in frame} if self.index is None else _series_of(frame)
        # A column that was not read keeps its name, for the hint after a misspelt one.
        self.columns: dict[Any, Any] = dict.fromkeys(names) | {
            name: _PolarsColumn(one) if self.index is None else one.array
            for name, one in series.items()
        }
        for name in series:
            if _is_whole_with_gap(series[name]):
                self.columns[name] = _Integers(self.columns[name], self.is_missing)
        #: The table is what `read_documents` gives, so its answers need their file and page.
        self.holds_pages = {"file", "page", "text", "error"} <= set(frame.columns)
        #: Where each row stands in the user's table.
        self.places: Sequence[int] = range(len(frame))
        #: The rows from which a sample was taken.
        self.whole = self

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: int) -> Row:
        return Row(self.columns, self.places[row])

    def value(self, row: int, column: Any) -> Any:
        return self.columns[column][self.places[row]]

    def damage(self, row: int) -> str | None:
        """Why a document's page could not be read in full."""
        error = self.value(row, "error") if self.holds_pages else None
        return error if isinstance(error, str) else None

    def columns_within(self, value: Any) -> list[Any]:
        """The columns that a value holds for these very rows, as the table or its origin does."""
        if id(value) == self._source:
            return list(self.columns)
        if self.index is None or not is_instance(value, "pandas", "DataFrame", "Series"):
            return []
        other = value.to_frame() if value.ndim == 1 else value
        both = [name for name in self.frame.columns if name in other.columns]
        if both and other.index.is_unique and self.index.isin(other.index).all():
            return both if other.loc[self.index, both].equals(self.frame[both]) else []
        return []

    def only(self, rows: Iterable[int]) -> "Rows":
        chosen = copy.copy(self)
        chosen.places, chosen.whole = [self.places[row] for row in rows], chosen
        return chosen

    def sample(self, count: int | None, seed: int | None) -> "Rows":
        """Evenly spaced rows, or with a seed, random ones. They stay in the table's order."""
        require_count("sample", 1 if count is None else count, 1, 10**9)
        require_count("seed", 0 if seed is None else seed, 0, 2**64)
        if count is None or count >= (total := len(self)):
            return self
        rows = evenly(total, count) if seed is None else sorted(_drawn(total, count, int(seed)))
        chosen = self.only(rows)
        chosen.whole = self
        return chosen

    def label(self, row: int) -> Any:
        """What the user knows this row by."""
        return self.places[row] if self.index is None else self.index[self.places[row]]


def evenly(total: int, count: int) -> list[int]:
    return [step * total // count for step in range(count)]


def _drawn(total: int, count: int, seed: int) -> Iterator[int]:
    """The start of a shuffle, so that a larger sample holds a smaller one, which then replays.

    It rests on `random()`, the one method whose numbers Python keeps from version to version.
    """
    chance, moved = random.Random(seed).random, dict[int, int]()
    for step in range(count):
        other = step + int(chance() * (total - step))
        yield moved.get(other, other)
        moved[other] = moved.get(step, step)


def _collected(table: Any, needed: Callable[[list[Any]], list[Any]]) -> tuple[Any, list[Any]]:
    """The table in memory, and for a lazy one the names of all its columns."""
    if is_instance(table, "polars", "Series") or is_instance(table, "dask.dataframe", "Series"):
        table = table.to_frame()
    if is_instance(table, "dask.dataframe", "DataFrame"):
        import pandas as pd

        names = list(table.columns)
        partitions = table[needed(names) or names[:1]].partitions
        return pd.concat([partition.compute() for partition in partitions]), names
    if isinstance(table, list) or is_instance(table, "pandas", "DataFrame", "Series"):
        return table, []
    import narwhals as nw

    frame = nw.from_native(table, pass_through=True)
    if not isinstance(frame, nw.LazyFrame):
        return table, []
    names = frame.collect_schema().names()
    return frame.select(needed(names) or names[:1]).collect().to_native(), names


def _series_of(frame: Any) -> dict[Any, Any]:
    """The columns of a pandas frame, and then the named levels of its index."""
    if not frame.columns.is_unique:
        name = frame.columns[frame.columns.duplicated()][0]
        raise WorkflowConfigurationError(f"Two columns are named {name!r}. Rename one.")
    series = dict(frame.items())
    for level, name in enumerate(frame.index.names):
        if name is not None:
            series.setdefault(name, frame.index.get_level_values(level))
    return series


def _is_whole_with_gap(series: Any) -> bool:
    """A gap turns whole numbers into floats. With no gap, they are floats by choice."""
    if is_pandas := hasattr(series, "array"):
        from pandas.api.types import infer_dtype

        # A list of dicts gives columns of objects, so their values decide.
        holds_floats = infer_dtype(getattr(series.dtype, "categories", series)) == "floating"
    if not (holds_floats if is_pandas else series.dtype.is_float()):
        return False
    import numpy as np

    values = series.to_numpy(float, na_value=np.nan) if is_pandas else series.to_numpy()
    numbers = values[~np.isnan(values)]
    has_gap = len(numbers) < len(values)
    return bool(has_gap and (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all())


class _Integers:
    """The model must see the postcode 10115, and not 10115.0."""

    def __init__(self, floats: Any, is_missing: Callable[[Any], bool]) -> None:
        self._floats, self._is_missing = floats, is_missing

    def __getitem__(self, place: int) -> int | None:
        value = self._floats[place]
        return None if self._is_missing(value) else int(value)


def as_pandas(table: Any, taker: str) -> Any:
    """`taker` is the function that an error names."""
    try:
        import pandas as pd
    except ImportError:
        raise WorkflowConfigurationError(f"{taker} needs pandas: pip install pandas") from None
    table, _ = _collected(table, list)
    if is_instance(table, "polars", "DataFrame") or is_instance(table, "pyarrow", "Table"):
        return table.to_pandas(integer_object_nulls=True)
    if isinstance(table, pd.DataFrame | pd.Series):
        return pd.DataFrame(table) if isinstance(table, pd.Series) else table.copy(deep=False)
    is_list = hasattr(table, "__iter__") and not isinstance(table, str | Mapping)
    records: list[Any] = list(table) if is_list else [None]
    require(
        all(isinstance(record, Mapping) for record in records),
        f"{taker} takes a pandas, polars or Dask DataFrame, or a list of dicts, "
        f"not this {type(table).__name__}.",
    )
    return pd.DataFrame(list(map(dict, records)), dtype=object)  # A gap must not make 1 a float.


class _PolarsColumn:
    """Gives the values that pandas would, so that both libraries make the same prompts."""

    def __init__(self, series: Any) -> None:
        import polars as pl

        self._values = series.to_numpy() if series.dtype == pl.Float32 else series

    def __getitem__(self, place: int) -> Any:
        value = self._values[place]
        return value.to_list() if is_instance(value, "polars", "Series") else value


def is_bool(value: Any) -> bool:
    return isinstance(value, bool) or is_instance(value, "numpy", "bool_")


def _is_null(value: Any) -> bool:
    is_float = isinstance(value, float) or is_instance(value, "numpy", "floating")
    return value is None or (is_float and value != value)


def _is_na(value: Any) -> bool:
    if type(value) is str:
        return False
    import pandas as pd

    return bool(pd.api.types.is_scalar(value) and pd.isna(value))
