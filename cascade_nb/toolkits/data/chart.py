"""A query's result as a figure.

The figure is drawn by running the few lines that the user gets as code, so the two cannot differ.
pyplot is not used here, so the user's own figures are untouched.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cascade_nb.core.text import one_line
from cascade_nb.toolkits.data.chart_labels import date_ticks, number_ticks, short_labels
from cascade_nb.toolkits.data.chart_shape import group_column, order_of_x
from cascade_nb.toolkits.data.code import literal, literals, program
from cascade_nb.toolkits.data.fonts import fonts_for
from cascade_nb.toolkits.data.reader import Reader, Selection

MAX_POINTS = 50_000
MAX_BARS = 100
MAX_SERIES = 12
#: With more labels than fit along x, bars lie on their side and lines name only some places.
MAX_LABELS_ACROSS = 30
BINS = 30
_SHAPE = "Select x first, then columns of numbers; or x, a text column to group by, and a number."
_NO_FONT = "No installed font has the characters shown by <number>. Install one, such as Noto."
_NO_VALUES = "The query gives no values to draw."


class _Drawing:
    """Lines of code that draw `sql_result` on `ax`."""

    def __init__(self, x_label: str, y_label: str) -> None:
        self.lines: list[str] = []
        self.x_label, self.y_label = one_line(x_label, 80), one_line(y_label, 45)
        self._letters = ""
        self.height = 4.0

    def legible(self, texts: list[str]) -> list[str]:
        """A character that no font has would be a box, and a warning at every drawing."""
        self._letters += "".join(texts)
        _, missing = fonts_for(self._letters)
        codes = {ord(character): f"<{ord(character):X}>" for character in missing}
        return [text.translate(codes) for text in texts]

    def texts(self, values: Any) -> str:
        labels = self.legible(short_labels([_name(value) for value in values]))
        # Two dollar signs would start a formula.
        return literals([label.replace("$", r"\$") for label in labels])

    def finished(self, title: str) -> str:
        texts = self.legible([self.x_label, self.y_label, one_line(title, 120)])
        for key, text in zip(("xlabel", "ylabel", "title"), texts, strict=True):
            self.lines += [f"ax.set_{key}({literal(text)}, parse_math=False)"] * bool(text)
        families, missing = fonts_for(self._letters)
        if missing:
            self.lines.append(f"fig.supxlabel({literal(_NO_FONT)}, fontsize=8)")
        if families:
            self.lines += [
                'for text in fig.findobj(lambda artist: hasattr(artist, "set_fontfamily")):',
                f"    text.set_fontfamily({literals(families)})",
            ]
        return program(*self.lines)


def chart(reader: Reader, sql: str, kind: str, title: str) -> tuple[Figure, str]:
    """The figure, and the code for it."""
    rows, drawing = _histogram(reader, sql) if kind == "hist" else _series(reader, sql, kind)
    body = drawing.finished(title)
    figure = Figure(figsize=(7, drawing.height), layout="constrained")
    axes = figure.subplots()
    variables = {"sql_result": rows.frame, "fig": figure, "ax": axes, "pd": pd}
    exec(body, variables)
    exec(ticks := number_ticks(axes), variables)
    imports = "import matplotlib.pyplot as plt\nimport pandas as pd"
    opening = f'\nfig, ax = plt.subplots(figsize=(7, {drawing.height:g}), layout="constrained")'
    return figure, program(imports, rows.code, opening, body, ticks, "plt.close(fig)", "fig")


def _histogram(reader: Reader, sql: str) -> tuple[Selection, _Drawing]:
    """Counted in the database, so every row counts however many there are."""
    first = reader.select(sql, 100)
    if first.is_number != [True]:
        raise ValueError("For a histogram, select exactly one column of numbers.")
    values = (
        f"WITH selected(value) AS (\n{first.sql}\n),\n"
        f"finite AS (SELECT CAST(value AS {reader.double}) AS x FROM selected\n"
        f"           WHERE CAST(value AS {reader.double}) BETWEEN -1e308 AND 1e308)\n"
    )
    low, high = reader.select(f"{values}SELECT min(x), max(x) FROM finite", 1).frame.iloc[0]
    if pd.isna(low):
        raise ValueError(_NO_VALUES)
    edges = np.histogram_bin_edges([low, high], BINS)
    start, width = float(edges[0]), float(edges[1] - edges[0])
    position = f"floor((x - ({start:.17e})) / {width:.17e})"
    counts = f"SELECT {position} AS bin, count(*) AS n FROM finite GROUP BY {position} ORDER BY 1"
    drawing = _Drawing(str(first.frame.columns[0]), "count")
    drawing.lines = [
        f"start, width = {start!r}, {width!r}",
        f'bins = sql_result["bin"].astype(int).clip(0, {BINS - 1})',
        f'counts = sql_result["n"].groupby(bins).sum().reindex(range({BINS}), fill_value=0)',
        'ax.bar(start + width * counts.index, counts.astype(float), width, align="edge", '
        'edgecolor="white")',
    ]
    return reader.select(values + counts, BINS + 2), drawing


def _series(reader: Reader, sql: str, kind: str) -> tuple[Selection, _Drawing]:
    rows = reader.select(sql, MAX_POINTS)
    frame, is_number = rows.frame, rows.is_number
    if len(is_number) < 2 or not (is_number[1:] == [False, True] or all(is_number[1:])):
        raise ValueError(f"These columns cannot be drawn. {_SHAPE}")
    if rows.has_more:
        raise ValueError(f"The query gives over {len(frame):,} rows. Aggregate or sample them.")
    x, *numbers = frame.columns
    if group := group_column(frame, is_number, kind):
        numbers = numbers[1:]
    if frame[numbers].isna().all(axis=None):
        raise ValueError(_NO_VALUES)
    names = frame[group].unique() if group else numbers
    if len(names) > MAX_SERIES:
        raise ValueError(f"That is {len(names):,} series. Keep {MAX_SERIES} at most.")
    drawing = _Drawing(x, ", ".join(numbers))
    drawing.lines.append(f"points = sql_result.set_index({literal(x)})")
    if group:
        drawing.lines += [
            f"groups = points.groupby({literal(group)}, dropna=False, sort=False, observed=True)",
            f"series = [values.astype(float) for _, values in groups[{literal(numbers[0])}]]",
        ]
    else:
        drawing.lines.append(f"series = [points[y].astype(float) for y in {literals(numbers)}]")
    is_time = frame[x].dtype.kind == "M" or pd.api.types.infer_dtype(frame[x]) == "date"
    if kind == "bar":
        _bars(drawing, frame, group, is_scale=is_number[0] or is_time)
    elif is_number[0] or is_time:
        points = len(frame) // len(names) if group else len(frame)
        _points_on_scale(drawing, frame[x], kind, is_time, points)
    else:
        places = _places(drawing, frame, group)
        drawing.lines += [
            "for values in series:",
            "    values = values.set_axis(places.get_indexer(values.index))"
            '.sort_index(kind="stable")',
            f'    ax.plot(values.index, values, "o{"-" * (kind == "line")}", markersize=3)',
            _ticks_across(drawing, places),
        ]
    if len(names) > 1:  # Given by hand, since matplotlib skips labels that start with _.
        drawn = "containers" if kind == "bar" else "lines"
        drawing.lines.append(f"ax.legend(ax.{drawn}, {drawing.texts(names)})")
    return rows, drawing


def _points_on_scale(
    drawing: _Drawing, x: "pd.Series[Any]", kind: str, is_time: bool, points: int
) -> None:
    style = "o" if kind == "scatter" else "-" if points > MAX_BARS else "o-"
    scale = "pd.to_datetime(values.index)" if is_time else "values.index.astype(float)"
    drawing.lines += [
        "for values in series:",
        '    values = values[values.index.notna()].sort_index(kind="stable")',
        f'    ax.plot({scale}, values, "{style}", markersize=3)',
    ]
    if is_time:
        drawing.lines += [date_ticks(x), 'ax.tick_params("x", labelrotation=30)']
    elif x.dtype.kind in "iu":  # No year 2007.5.
        drawing.lines.append('ax.locator_params("x", integer=True)')


def _bars(drawing: _Drawing, frame: pd.DataFrame, group: str | None, is_scale: bool) -> None:
    if frame.duplicated([frame.columns[0], *([group] if group else [])]).any():
        raise ValueError("A value of x comes more than once. GROUP BY x, for one bar each.")
    places = _places(drawing, frame, group)
    is_sideways = len(places) > MAX_LABELS_ACROSS and not is_scale
    drawing.lines += [
        "width = 0.8 / len(series)",
        "for number, values in enumerate(series):",
        "    shift = width * (number + 0.5) - 0.4",
        f"    ax.bar{'h' * is_sideways}(places.get_indexer(values.index) + shift, values, width)",
    ]
    if is_sideways:
        drawing.lines += [
            f"ax.set_yticks(range({len(places)}), {drawing.texts(places)}, fontsize=8)",
            f"ax.set_ylim({len(places) - 0.4}, -0.6)",
        ]
        drawing.x_label, drawing.y_label = drawing.y_label, drawing.x_label
        drawing.height = round(1 + 0.15 * len(places), 2)
    else:
        drawing.lines.append(_ticks_across(drawing, places))


def _places(drawing: _Drawing, frame: pd.DataFrame, group: str | None) -> "pd.Index[Any]":
    """The values of x, from left to right."""
    places: pd.Index[Any] = pd.Index(frame.iloc[:, 0]).unique()
    if len(places) > MAX_BARS:
        raise ValueError(
            f"x has {len(places):,} values and {MAX_BARS} fit. Add LIMIT, or draw a line over "
            "numbers or dates."
        )
    order = order_of_x(frame.iloc[:, 0], frame[group]) if group else []
    if order == sorted(order):
        drawing.lines.append("places = points.index.unique()")
        return places
    drawing.lines.append(f"places = points.index.unique()[{order}]  # in every series' order")
    return places.take(order)


def _ticks_across(drawing: _Drawing, places: "pd.Index[Any]") -> str:
    step = -(-len(places) // MAX_LABELS_ACROSS)
    named = places[::step]
    is_crowded = max(len(_name(place)[:30]) for place in named) * len(named) > 60
    turn = ', rotation=45, ha="right"' * is_crowded
    positions = f"0, {len(places)}, {step}" if step > 1 else len(places)
    return f"ax.set_xticks(range({positions}), {drawing.texts(named)}{turn})"


def _name(value: Any) -> str:
    return "(missing)" if pd.isna(value) else str(value).removesuffix(" 00:00:00")
