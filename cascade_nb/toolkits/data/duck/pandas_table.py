"""A user's DataFrame in the form that DuckDB scans in place."""

import datetime
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.code import literal, literals, variable
from cascade_nb.toolkits.data.duck.reader import written
from cascade_nb.toolkits.data.duck.syntax import Connection, Relation
from cascade_nb.toolkits.data.duck.table import Table, in_days, unique_name
from cascade_nb.values.frames import frame_of


class PandasTable(Table):
    """Flat, uniquely named columns that share memory with the frame, its index among them."""

    def __init__(self, name: str, value: "pd.DataFrame | pd.Series[Any]") -> None:
        frame, self._code = frame_of(value), variable(name)
        is_series = frame is not value
        if type(frame) is not pd.DataFrame:  # A GeoDataFrame, say, has rules of its own.
            frame = pd.DataFrame(frame, copy=False)
            self._code = self._code if is_series else f"pd.DataFrame({self._code})"
        taken: set[str] = set()
        columns = {unique_name(label, taken): column for label, column in frame.items()}
        if is_series:
            self._code += f".to_frame({literal(next(iter(columns)))})"
        elif list(columns) != list(frame.columns):
            self._code += f".set_axis({literals(list(columns))}, axis=1)"
        columns = self._levels(frame.index, columns, taken) | columns
        if not columns:
            raise ToolConfigurationError(f"{name!r} has no columns, so there is nothing to query.")
        self.columns: dict[str, pd.Series[Any]] = {}
        # With one Arrow column, DuckDB reads the whole frame through Arrow, by other rules.
        keeps_arrow = all(map(_is_same_through_arrow, columns.values()))
        for label, column in columns.items():
            self.columns[label.lower()], step = _scannable(column, label, keeps_arrow)
            if step:
                self._code += (
                    f".assign(**{{{literal(label)}: lambda t: t[{literal(label)}]{step}}})"
                )
        zones = {name: _zones_of(column) for name, column in self.columns.items()}
        self.zones = {name: found for name, found in zones.items() if found}
        self.left_out = {}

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
        chosen = (self.columns[name] for name in (self.columns if names is None else names))
        columns = {str(one.name): one for one in chosen if one.name not in self.left_out}
        if not columns:
            raise ValueError(f"SQL can read none of its columns: {', '.join(self.left_out)}.")
        try:
            relation = connection.from_df(pd.DataFrame(columns, copy=False))
        except duckdb.Error:
            kinds = {name: f"{infer_dtype(column)} values" for name, column in columns.items()}
            if not self.leave_out(kinds, lambda name: connection.from_df(columns[name].to_frame())):
                raise
            return self.scan(connection, names)
        dropped = f".drop(columns={literals(list(self.left_out))})" * bool(self.left_out)
        code = f"from_df({self._code}{dropped})"
        types = zip(map(written, relation.columns), relation.types, strict=True)
        if durations := [_duration(name) for name, kind in types if kind.id == "interval"]:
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


def _zones_of(column: "pd.Series[Any]") -> set[str]:
    dtype = getattr(column.dtype, "categories", column).dtype
    if zone := getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None):
        return {zone if isinstance(zone, str) else _zone_name(zone)}
    if _may_mix_types(column) and infer_dtype(column) == "datetime":
        return {_zone_name(value.tzinfo) for value in column.dropna() if value.tzinfo}
    return set()


def _zone_name(zone: datetime.tzinfo) -> str:
    """As Arrow names it: Asia/Tokyo, or +05:30."""
    if not hasattr(zone, "key") and (offset := zone.utcoffset(None)) is not None:
        zone = datetime.timezone(offset)
    return str(pa.lib.tzinfo_to_string(zone))


def _is_same_through_arrow(column: "pd.Series[Any]") -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        kind = column.dtype.pyarrow_dtype
        is_special = pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType)
        return not (is_special or getattr(kind, "ordered", False))
    return column.dtype.kind in "biufM" or isinstance(column.dtype, pd.StringDtype)


def _scannable(
    column: "pd.Series[Any]", name: str, keeps_arrow: bool
) -> tuple["pd.Series[Any]", str]:
    """The column as DuckDB reads it rightly, and the code for that. Only a change copies it."""
    column = column.copy(deep=False)
    column.index = pd.RangeIndex(len(column))
    code = ""
    for conversion in (_conversion,) if keeps_arrow else (_without_arrow, _conversion):
        if step := conversion(column):
            # Running the code that the user gets means that the two cannot differ.
            column, code = eval(f"column{step}", {"column": column, "pa": pa}), code + step
    column.name = name
    return column, code


def _without_arrow(column: "pd.Series[Any]") -> str:
    if not isinstance(column.dtype, pd.ArrowDtype):
        return ""
    if column.dtype.kind in "iu":  # With a gap, they would become floats.
        masked = str(column.dtype.pyarrow_dtype).title().replace("Ui", "UI")
        return f".astype({literal(masked)})"
    return ".pipe(lambda x: pa.table([pa.array(x)], ['x'])['x'].to_pandas().set_axis(x.index))"


def _conversion(column: "pd.Series[Any]") -> str:
    """Method calls that convert a column, if DuckDB would refuse or misread it as it is."""
    dtype = column.dtype
    as_labels = ".cat.rename_categories(str)"
    if isinstance(dtype, pd.CategoricalDtype):
        labels = dtype.categories
        is_range = isinstance(labels, pd.IntervalIndex | pd.PeriodIndex)  # as from pd.cut
        # DuckDB keeps the order of categories only if they are text.
        is_text = infer_dtype(labels) == "string"
        loses_order = dtype.ordered and not (is_text or labels.is_monotonic_increasing)
        return as_labels * bool(is_range or loses_order)
    if isinstance(dtype, pd.PeriodDtype):
        return ".dt.to_timestamp()"
    if isinstance(dtype, pd.SparseDtype):
        return ".sparse.to_dense()"
    if isinstance(dtype, pd.IntervalDtype):
        return f'.astype("category"){as_labels}'
    if dtype.kind == "c":
        return '.map(str, na_action="ignore")'
    if dtype == "float16":
        return '.astype("float32")'
    if isinstance(dtype, np.dtype) and not dtype.isnative:  # as from a FITS file
        return f".astype({literal(dtype.name)})"
    if not type(dtype).__module__.startswith(("numpy", "pandas")):  # Another library's type.
        return ".astype(object).where(lambda x: x.notna(), None)"
    return _object_conversion(column) if _may_mix_types(column) else ""


def _object_conversion(column: "pd.Series[Any]") -> str:
    kind = infer_dtype(column)
    if kind == "period":
        return '.map(lambda x: x.start_time, na_action="ignore").astype("datetime64[us]")'
    # DuckDB reads numpy's numbers as text, fails on True among numbers, and reads decimals as
    # float32 if one is infinite.
    if kind in ("integer", "boolean") and any(isinstance(one, np.generic) for one in column):
        return '.astype("Int64")' if kind == "integer" else '.astype("boolean")'
    is_mixed = kind.startswith("mixed") and all(isinstance(one, Real) for one in column.dropna())
    if (
        is_mixed
        or kind == "floating"
        or (kind == "decimal" and column.isin([Decimal("inf"), Decimal("-inf")]).any())
    ):
        return '.where(lambda x: x.notna(), None).astype("float64")'
    # DuckDB takes Decimal("NaN") for a value.
    return ".where(lambda x: x.notna(), None)" * column.hasnans
