"""A query's result as a figure. pyplot is not used, so the user's own figures are untouched."""

from typing import Any

import duckdb
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cascade_nb.core.text import one_line
from cascade_nb.toolkits.data.database import Connection
from cascade_nb.toolkits.data.query import NUMBER_TYPES, fetch, select

MAX_POINTS = 50_000
MAX_BARS = 100
MAX_SERIES = 12
BINS = 30
_SHAPE = "Select x first, then columns of numbers; or x, a text column to group by, and a number."

#: Each series' values, indexed by x. The index's name labels x, and the key labels the series.
Lines = dict[str, "pd.Series[float]"]


def chart_data(connection: Connection, sql: str, kind: str) -> tuple[Lines, str]:
    """The series to draw, and the label of the y axis."""
    relation = select(connection, sql)
    is_number = [column.id in NUMBER_TYPES for column in relation.types]
    if kind == "hist":
        if is_number != [True]:
            raise ValueError("For a histogram, select exactly one column of numbers.")
        return _bins(relation.project("#1::DOUBLE AS x"), relation.columns[0]), "count"
    is_grouped = is_number[1:] == [False, True]
    if len(is_number) < 2 or not (is_grouped or all(is_number[1:])):
        raise ValueError(f"These columns cannot be drawn. {_SHAPE}")
    frame, has_more = fetch(relation, MAX_POINTS)
    if has_more:
        raise ValueError(f"The query gives over {len(frame):,} rows. Aggregate or sample them.")
    x, *rest = frame.columns
    if is_number[0] and frame[x].dtype == object:
        frame[x] = frame[x].astype(float)
    frame = frame.set_index(x)
    if is_grouped:
        groups = frame.groupby(rest[0], dropna=False, sort=False, observed=True)[rest[1]]
        lines = {_name(name): values.astype(float) for name, values in groups}
    else:
        lines = {name: frame[name].astype(float) for name in rest}
    if not any(values.notna().any() for values in lines.values()):
        raise ValueError("The query gives no values to draw.")
    if len(lines) > MAX_SERIES:
        raise ValueError(f"That is {len(lines):,} series. Keep {MAX_SERIES} at most.")
    return lines, rest[1] if is_grouped else ", ".join(rest)


def _bins(relation: duckdb.DuckDBPyRelation, name: str) -> Lines:
    """Counted in the database, so every row counts however many there are."""
    finite = relation.filter("isfinite(x)")
    [(low, high)] = finite.aggregate("min(x), max(x)").fetchall()
    if low is None:
        raise ValueError("The query gives no values to draw.")
    edges = np.histogram_bin_edges([low, high], BINS)
    start, width = float(edges[0]), float(edges[1] - edges[0])
    position = f"least(floor((x - '{start}'::DOUBLE) / '{width}'::DOUBLE), {BINS - 1})::INT AS bin"
    counts = dict(finite.project(position).aggregate("bin, count(*)", "bin").fetchall())
    heights = [float(counts.get(number, 0)) for number in range(BINS)]
    return {"count": pd.Series(heights, index=pd.Index(edges[:-1], name=name))}


def draw(lines: Lines, y_label: str, kind: str, title: str) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    first = next(iter(lines.values()))
    if kind == "hist":
        width = first.index[1] - first.index[0]
        axes.bar(first.index, first, width, align="edge", edgecolor="white")
    elif kind == "bar":
        _draw_bars(axes, lines)
    else:
        _draw_points(axes, lines, joined=kind == "line")
    if len(lines) > 1:  # Given by hand, since matplotlib skips labels that start with _.
        axes.legend(axes.containers or axes.lines, list(map(_label, lines)))
    axes.set_xlabel(one_line(str(first.index.name), 80), parse_math=False)
    axes.set_ylabel(one_line(y_label, 45), parse_math=False)
    axes.set_title(one_line(title, 120), parse_math=False)
    return figure


def _draw_bars(axes: Axes, lines: Lines) -> None:
    if any(values.index.has_duplicates for values in lines.values()):
        raise ValueError("A value of x comes more than once. GROUP BY x, for one bar each.")
    places = _places(lines)
    width = 0.8 / len(lines)
    for number, values in enumerate(lines.values()):
        shift = width * (number + 0.5) - 0.4
        axes.bar(places.get_indexer(values.index) + shift, values, width)
    _name_ticks(axes, places)


def _draw_points(axes: Axes, lines: Lines, joined: bool) -> None:
    is_scale = next(iter(lines.values())).index.dtype.kind in "iufM"
    places = None if is_scale else _places(lines)
    for values in lines.values():
        if places is not None:
            values = values.set_axis(places.get_indexer(values.index))
        values = values[values.index.notna()].sort_index(kind="stable")
        marker = "" if joined and len(values) > MAX_BARS else "o"
        axes.plot(values.index, values, marker + "-" * joined, markersize=3)
    if places is not None:
        _name_ticks(axes, places)
    elif values.index.dtype.kind == "M":
        axes.tick_params("x", labelrotation=30)
    elif values.index.dtype.kind in "iu":  # No year 2007.5.
        axes.locator_params("x", integer=True)


def _places(lines: Lines) -> "pd.Index[Any]":
    first, *others = (values.index for values in lines.values())
    places = first.append(others).unique()
    if len(places) > MAX_BARS:
        raise ValueError(
            f"x has {len(places):,} values and {MAX_BARS} fit. Add LIMIT, or draw a line over "
            "numbers or dates."
        )
    return places


def _name_ticks(axes: Axes, places: "pd.Index[Any]") -> None:
    labels = [_label(_name(place)) for place in places]
    is_crowded = max(map(len, labels)) * len(labels) > 60
    rotation, side = (45, "right") if is_crowded else (0, "center")
    axes.set_xticks(range(len(labels)), labels, rotation=rotation, ha=side)


def _name(value: Any) -> str:
    return "(missing)" if pd.isna(value) else str(value).removesuffix(" 00:00:00")


def _label(text: str) -> str:
    return one_line(text, 30).replace("$", r"\$")  # Two of them would start a formula.
