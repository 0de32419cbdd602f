"""A user's DataFrame in the form that DuckDB scans in place."""

from typing import Any

import pandas as pd

from cascade_nb.exceptions import ToolConfigurationError


def as_table(name: str, value: object) -> pd.DataFrame:
    """Flat, uniquely named columns that share memory with `value`, its index among them."""
    if isinstance(value, pd.Series):
        value = value.to_frame("value" if value.name is None else value.name)
    if not isinstance(value, pd.DataFrame):
        remedy = f"{name}.to_pandas()" if hasattr(value, "to_pandas") else "pd.DataFrame(...)"
        raise ToolConfigurationError(
            f"{name!r} is a {type(value).__name__}, not a pandas DataFrame. Make one with {remedy}."
        )
    taken: set[str] = set()
    columns = {_unique(label, taken): column for label, column in value.items()}
    levels = {}
    for position, label in enumerate(value.index.names):
        level = value.index.get_level_values(position)
        is_row_number = label is None and level.dtype.kind in "iu" and value.index.nlevels == 1
        # set_index(drop=False) leaves the same values in both places.
        is_column = label in columns and level.array.equals(columns[str(label)].array)
        if not (is_row_number or is_column):
            column = pd.Series(level.array, dtype=level.dtype, copy=False)
            levels[_unique("row_label" if label is None else label, taken)] = column
    if not (levels or columns):
        raise ToolConfigurationError(f"{name!r} has no columns, so there is nothing to query.")
    scannable = {label: _scannable(column) for label, column in (levels | columns).items()}
    return pd.DataFrame(scannable, copy=False)


def time_zone(tables: dict[str, pd.DataFrame]) -> str:
    """The zone that the columns share, so that a day in SQL is the day that pandas shows."""
    dtypes = (dtype for table in tables.values() for dtype in table.dtypes)
    zones = {str(dtype.tz) for dtype in dtypes if isinstance(dtype, pd.DatetimeTZDtype)}
    return zones.pop() if len(zones) == 1 else "UTC"


def may_mix_types(table: pd.DataFrame) -> bool:
    """Whether an object column starts with anything but text, which any value can be read as."""
    return any(
        column.dtype == object and not isinstance(column.iloc[0], str)
        for _, column in table.items()
        if len(column)
    )


def _unique(label: object, taken: set[str]) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    name = base = "_".join(filter(None, map(str, parts))) or "unnamed"
    number = 1
    while name.lower() in taken:  # SQL ignores case.
        number += 1
        name = f"{base}_{number}"
    taken.add(name.lower())
    return name


def _scannable(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Only a column of a type that DuckDB lacks is converted, and so copied."""
    column = column.copy(deep=False)
    column.index = pd.RangeIndex(len(column))
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if isinstance(dtype.categories, pd.IntervalIndex | pd.PeriodIndex):  # as from pd.cut
            column = column.cat.rename_categories(str)
    elif isinstance(dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif isinstance(dtype, pd.SparseDtype):
        column = pd.Series(column.to_numpy())
    elif isinstance(dtype, pd.IntervalDtype) or dtype.kind == "c":
        column = column.map(str, na_action="ignore")
    return column
