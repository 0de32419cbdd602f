"""The model's labels and the gold ones, read from a table into one spelling."""

from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from cascade_nb.batch.fields import label_text
from cascade_nb.core.checks import require
from cascade_nb.core.text import one_line, suggestion
from cascade_nb.operations.estimate.intervals import Array
from cascade_nb.operations.evaluate.gold import folded, spellings

MOST_LABELS, MOST_GROUPS = 1000, 1000
_NO_GROUP = "(none)"


@dataclass(frozen=True)
class Columns:
    """`model` and `gold` hold numbers, or else positions in `labels`. NaN is a blank."""

    frame: pd.DataFrame
    model: Array
    gold: Array
    labels: list[Any] | None
    #: The positions of each group's rows. Without `by`, the one group is named None.
    groups: dict[Any, Any]


def read_columns(data: Any, column: Hashable, truth: Hashable, by: Any) -> Columns:
    frame, grouped_by = _as_pandas(data), by if isinstance(by, list) else [by] * (by is not None)
    for name in [column, truth, *grouped_by]:
        require(
            isinstance(name, Hashable), f"Name a column, and do not pass a {type(name).__name__}."
        )
        hint = suggestion(str(name), map(str, frame.columns))
        require(name in frame.columns, f"There is no column {name!r}.{hint}")
        require(frame[name].ndim == 1, f"Two columns are named {name!r}. Rename one.")
    require(column != truth, "The model's labels and the gold labels must be two columns.")
    (model_codes, given), (gold_codes, typed) = _distinct(frame[column]), _distinct(frame[truth])
    require(typed, f"No row has a gold label in {truth!r}. Label a random sample of the rows.")
    require(given, f"No row has a label in {column!r}.")

    labels = None
    is_categorical = isinstance(frame[column].dtype, pd.CategoricalDtype)
    if is_categorical or not all(map(_is_number, given)):
        labels, positions = _one_spelling(given, typed)
        model, gold = positions[: len(given)], positions[len(given) :]
    else:
        model, gold = _numbers(given, column), _numbers(typed, truth)
    # The code of a blank is -1, which takes the NaN at the end.
    return Columns(
        frame.drop(columns=[column, truth]),
        np.array([*model, np.nan])[model_codes],
        np.array([*gold, np.nan])[gold_codes],
        labels,
        _groups(frame, grouped_by),
    )


def _as_pandas(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    table: Any = nw.from_native(data, pass_through=True)
    require(
        isinstance(table, nw.DataFrame | nw.LazyFrame),
        f"estimate takes a table with both columns of labels, not a {type(data).__name__}.",
    )
    frame: pd.DataFrame = table.lazy().collect().to_pandas()
    return frame


def _distinct(column: "pd.Series[Any]") -> tuple[Any, list[Any]]:
    """Each row's position among the column's distinct values, with -1 for a blank; and those."""
    require(
        column.dtype != object or all(isinstance(one, Hashable) for one in column),
        f"{column.name!r} holds several labels for a row. Make a column of True and False for "
        "each label, and estimate those.",
    )
    codes, uniques = pd.factorize(column)
    values = uniques.tolist()
    is_kept = np.array([folded(value) != "" for value in values] + [False])
    kept = [value for value, keep in zip(values, is_kept, strict=False) if keep]
    return np.where(is_kept, is_kept.cumsum() - 1, -1)[codes], kept


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool)


def _numbers(values: list[Any], name: Hashable) -> list[float]:
    read = [
        value if _is_number(value) or isinstance(value, bool) else folded(value) for value in values
    ]
    for value, number in zip(values, read, strict=True):
        require(
            not isinstance(number, str) and np.isfinite(float(number)),
            f"The model's labels are numbers, but {name!r} holds {one_line(str(value), 40)!r}. "
            "Write it as a plain number such as 3.5, or make it blank.",
        )
    return list(map(float, read))


def _one_spelling(given: list[Any], typed: list[Any]) -> tuple[list[Any], list[float]]:
    """The labels, spelt as the model spells them, and the position of each value among those."""
    meanings = spellings(tuple(given))
    keys = [folded(meanings.get(folded(value), value)) for value in [*given, *typed]]
    labels: dict[Hashable, Any] = {}
    for key, value in zip(keys, [*given, *typed], strict=True):
        labels.setdefault(key, value if isinstance(value, bool) else label_text(value).strip())
    require(
        len(labels) <= MOST_LABELS,
        f"There are {len(labels):,} different labels, and the limit is {MOST_LABELS:,}. Check "
        "that the columns hold labels, and not free text.",
    )
    in_order = sorted(labels, key=lambda key: (0, key) if isinstance(key, Decimal) else (1, key))
    positions = {key: float(position) for position, key in enumerate(in_order)}
    return [labels[key] for key in in_order], [positions[key] for key in keys]


def _groups(frame: pd.DataFrame, by: list[Any]) -> dict[Any, Any]:
    if not by:
        return {None: np.arange(len(frame))}
    grouped = frame[by].groupby(by, dropna=False, observed=True)
    require(
        grouped.ngroups <= MOST_GROUPS,
        f"by= makes {grouped.ngroups:,} groups, and the limit is {MOST_GROUPS:,}. Join some.",
    )
    numbers = grouped.ngroup().to_numpy()
    order = np.argsort(numbers, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    firsts = frame[by].iloc[[rows[0] for rows in members]].itertuples(index=False)
    names = [tuple(_NO_GROUP if pd.isna(one) else one for one in first) for first in firsts]
    return dict(zip(names, members, strict=True))
