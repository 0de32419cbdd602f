"""Labels for a chart's axes that can be read and told apart."""

import os
from collections import Counter
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import ScalarFormatter

from cascade_nb.core.text import one_line
from cascade_nb.toolkits.data.code import literal, program

MAX_LABEL_CHARS = 30
_MAX_DATES_NAMED = 12
_HEAD_CHARS = 10


def short_labels(names: list[str]) -> list[str]:
    """A long name loses its end, or its middle if the end is what tells it from another."""
    labels = [one_line(name, MAX_LABEL_CHARS) for name in names]
    shortened = dict(zip(names, labels, strict=True))
    # The first difference is tried first, and then the last one.
    for pick in (min, max):
        counts = Counter(shortened.values())
        for name, label in zip(names, labels, strict=True):
            twins = [other for other, cut in zip(names, labels, strict=True) if cut == label]
            if counts[shortened[name]] > 1 and label.endswith("…"):
                differs = pick(
                    len(os.path.commonprefix([name, one])) for one in twins if one != name
                )
                start = max(name.rfind(" ", 0, differs) + 1, differs - _HEAD_CHARS)
                end = one_line(name[start:], MAX_LABEL_CHARS - _HEAD_CHARS - 1)
                shortened[name] = f"{label[:_HEAD_CHARS]}…{end}"
    seen, distinct = Counter[str](), []
    for label in map(shortened.__getitem__, names):
        seen[label] += 1
        distinct.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return distinct


def number_ticks(axes: Axes) -> str:
    """Code that writes numbers in full on each axis that would have `1e6` in its corner."""
    lines = []
    for letter, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_locs(list(axis.get_majorticklocs()))
            if formatter.get_offset():
                low, high = axis.get_view_interval()
                comma = "," * bool(abs(high - low) > 1000)  # 202501 is more likely a month.
                lines.append(f'ax.{letter}axis.set_major_formatter("{{x:{comma}.15g}}")')
                lines += ['ax.tick_params("x", labelrotation=30)'] * (letter == "x")
    return program(*lines)


def date_ticks(x: "pd.Series[Any]") -> str:
    """Code that puts ticks on whole years, months or days, if the times are no finer than that."""
    times = pd.DatetimeIndex(pd.to_datetime(x.dropna(), utc=x.dtype == object))
    zone, times = (None if x.dtype == object else times.tz), times.tz_localize(None)
    if times.empty or (times != times.normalize()).any():
        return ""
    first, last = times.min(), times.max()
    for unit, fits, pattern in (
        ("YS", times.is_year_start.all(), "%Y"),
        ("YE", times.is_year_end.all(), "%Y"),
        ("MS", times.is_month_start.all(), "%Y-%m"),
        ("ME", times.is_month_end.all(), "%Y-%m"),
        ("D", (last - first).days < _MAX_DATES_NAMED, "%Y-%m-%d"),
    ):
        # One date alone does not show that the dates stand for months.
        if fits and (first < last or unit == "D"):
            step = -(-len(pd.date_range(first, last, freq=unit)) // _MAX_DATES_NAMED)
            span = f'"{first:%Y-%m-%d}", "{last:%Y-%m-%d}", freq="{step}{unit}"'
            zoned = ", tz=points.index.tz" * bool(zone)
            return program(
                f"ticks = pd.date_range({span}{zoned})",
                f"ax.set_xticks(ticks, ticks.strftime({literal(pattern)}))",
            )
    return ""
