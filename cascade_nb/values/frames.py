"""A DataFrame or Series as the model sees it: shape, dtypes, then CSV."""

import csv
import io
from collections.abc import Callable
from typing import Any

from cascade_nb.core.text import counted

SMALL_ROWS = 100
LARGE_ROWS_SHOWN = 10
MAX_COLUMNS = 60


def ends(total: int, shown: int) -> list[int]:
    """The positions of the head and the tail."""
    if total <= shown:
        return list(range(total))
    return [*range(shown - shown // 2), *range(total - shown // 2, total)]


def render_frame(
    value: Any, limit: int, render_cell: Callable[[object, int], str]
) -> tuple[str, str | None]:
    """The text, and how much of the frame it holds if not all."""
    frame = frame_of(value)
    rows, columns = frame.shape
    shape = f"{type(value).__name__}: {counted(rows, 'row')} x {counted(columns, 'column')}"
    for shown in (rows if rows <= SMALL_ROWS else LARGE_ROWS_SHOWN, LARGE_ROWS_SHOWN, 2):
        part = frame.iloc[ends(rows, shown)].iloc[:, ends(columns, MAX_COLUMNS)]
        portion = " and ".join(
            f"{some:,} of {total:,} {noun}"
            for some, total, noun in zip(part.shape, frame.shape, ("rows", "columns"), strict=True)
            if some < total
        )
        dtypes = ", ".join(f"{label_of(name)} {dtype}" for name, dtype in part.dtypes.items())
        note = f" (cut to the first and last: {portion})" if portion else ""
        text = (
            f"{shape}{note}\ndtypes: {dtypes}\n{_csv(part, len(part) < rows, limit, render_cell)}"
        )
        if len(text) <= limit:
            break
    return text, portion or None


def frame_of(value: Any) -> Any:
    if value.ndim == 1:
        return value.to_frame("value" if value.name is None else value.name)
    return value


def label_of(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def index_levels(frame: Any) -> list[Any]:
    return [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]


def cell_text(value: Any, render: Callable[[object], str], digits: int = 13) -> str:
    import pandas as pd

    if value is pd.NA or value is pd.NaT or value is None:
        return "NA"
    if isinstance(value, float):
        # Noise in the last digits is dropped, but never a digit of the dollars or the cents.
        precision = min(17, max(digits, len(f"{abs(value):.2f}") - 1))
        return "NA" if value != value else f"{value:.{precision}g}"
    text = render(value)
    return text.removesuffix("T00:00:00") if isinstance(value, pd.Timestamp) else text


def _csv(part: Any, has_gap: bool, limit: int, render_cell: Callable[[object, int], str]) -> str:
    room = max(200, limit // max(1, len(part)))
    labelled = any(part.index.names) or list(part.index) != list(range(len(part)))
    levels = index_levels(part) if labelled else []
    header = [label_of(level.name or "index") for level in levels] + list(
        map(label_of, part.columns)
    )
    columns = [*levels, *(column.array for _, column in part.items())]
    lines = [
        [cell_text(column[row], lambda cell: render_cell(cell, room)) for column in columns]
        for row in range(len(part))
    ]
    if has_gap:
        lines.insert(len(lines) - len(lines) // 2, ["..."])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *lines])
    return text.getvalue().rstrip("\n")
