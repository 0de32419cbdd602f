"""A user's DataFrame in the form that DuckDB scans in place."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.code import literal, literals, variable
from cascade_nb.toolkits.data.duck.session import written
from cascade_nb.toolkits.data.duck.syntax import Connection, Relation
from cascade_nb.toolkits.data.duck.table import Table, in_days, unique_name
from cascade_nb.values.frames import frame_of


class PandasTable(Table):
    """Flat, uniquely named columns that share memory with the frame, its index among them."""

    def __init__(self, name: str, value: "pd.DataFrame | pd.Series[Any]") -> None:
        frame, self._code = frame_of(value), variable(name)
        taken: set[str] = set()
        columns = {unique_name(label, taken): column for label, column in frame.items()}
        if frame is not value:
            self._code += f".to_frame({literal(next(iter(columns)))})"
        elif list(columns) != list(frame.columns):
            self._code += f".set_axis({literals(list(columns))}, axis=1)"
        columns = self._levels(frame.index, columns, taken) | columns
        if not columns:
            raise ToolConfigurationError(f"{name!r} has no columns, so there is nothing to query.")
        self.columns: dict[str, pd.Series[Any]] = {}
        for label, column in columns.items():
            self.columns[label.lower()], step = _scannable(column, label)
            if step:
                self._code += (
                    f".assign(**{{{literal(label)}: lambda t: t[{literal(label)}]{step}}})"
                )
        dtypes = (column.dtype for column in self.columns.values())
        self.zones = {str(dtype.tz) for dtype in dtypes if isinstance(dtype, pd.DatetimeTZDtype)}

    def _levels(
        self, index: "pd.Index[Any]", columns: dict[str, "pd.Series[Any]"], taken: set[str]
    ) -> dict[str, "pd.Series[Any]"]:
        levels, names = {}, []
        for position, label in enumerate(index.names):
            level = index.get_level_values(position)
            is_row_number = label is None and level.dtype.kind in "iu" and index.nlevels == 1
            # set_index(drop=False) leaves the same values in both places.
            is_column = label in columns and level.array.equals(columns[str(label)].array)
            if is_row_number or is_column:
                names.append(str(label))
            else:
                names.append(unique_name("row_label" if label is None else label, taken))
                levels[names[-1]] = pd.Series(level.array, dtype=level.dtype, copy=False)
        if levels:
            self._code += f".rename_axis({literals(names)})" * (names != list(index.names))
            some = literals(list(levels)) if len(levels) < len(names) else ""
            self._code += f".reset_index({some})"
        return levels

    def rows_to_sample(self) -> int | None:
        """All of them, if a type guessed from a sample could round the one 1.5 among integers."""
        return next((len(c) for c in self.columns.values() if _may_mix_types(c)), None)

    def scan(self, connection: Connection, names: Collection[str] | None) -> tuple[Relation, str]:
        columns = (self.columns[name] for name in (self.columns if names is None else names))
        frame = pd.DataFrame({column.name: column for column in columns}, copy=False)
        relation, code = connection.from_df(frame), f"from_df({self._code})"
        kinds = zip(map(written, relation.columns), relation.types, strict=True)
        if durations := [_duration(name) for name, kind in kinds if kind.id == "interval"]:
            columns_sql = f"* REPLACE ({', '.join(durations)})"
            return relation.select(columns_sql), f"{code}.select({literal(columns_sql)})"
        return relation, code


def _duration(column: str) -> str:
    """DuckDB reads each 30 days of a timedelta as a month, and then takes 12 for a year."""
    months = f"12 * year({column}) + month({column})"
    microseconds = f"epoch_us({column} - to_months({months}) + to_days(30 * ({months})))"
    return f"{in_days(microseconds)} AS {column}"


def _may_mix_types(column: "pd.Series[Any]") -> bool:
    """Whether an object column starts with anything but text, which any value can be read as."""
    return column.dtype == object and len(column) > 0 and not isinstance(column.iloc[0], str)


def _scannable(column: "pd.Series[Any]", name: str) -> tuple["pd.Series[Any]", str]:
    """Only a column that DuckDB would misread is converted, and so copied. Also gives the code."""
    column = column.copy(deep=False)
    column.name, column.index = name, pd.RangeIndex(len(column))
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if isinstance(dtype.categories, pd.IntervalIndex | pd.PeriodIndex):  # as from pd.cut
            return column.cat.rename_categories(str), ".cat.rename_categories(str)"
    elif isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp(), ".dt.to_timestamp()"
    elif isinstance(dtype, pd.SparseDtype):
        return pd.Series(column.to_numpy(), name=name), ".sparse.to_dense()"
    elif isinstance(dtype, pd.IntervalDtype) or dtype.kind == "c":
        return column.map(str, na_action="ignore"), '.map(str, na_action="ignore")'
    elif dtype == "float16":
        return column.astype("float32"), '.astype("float32")'
    elif _may_mix_types(column) and column.hasnans:  # DuckDB takes Decimal("NaN") for a value.
        return column.where(column.notna(), None), ".where(lambda x: x.notna(), None)"
    return column, ""
