"""The model's labels and the gold ones, read from a table into one spelling."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cascade_nb.batch.fields import label_text
from cascade_nb.batch.rows import as_pandas
from cascade_nb.core.checks import require
from cascade_nb.core.text import one_line, suggestion
from cascade_nb.operations.estimate.intervals import Array
from cascade_nb.operations.evaluate.gold import TRUTHS, folded, spellings

MOST_LABELS, MOST_GROUPS = 1000, 1000
_TOO_UNLIKELY = 0.001
_NO_GROUP = "(none)"
#: What people and programs fill an empty cell with, besides marks such as a dash.
_FILLERS = ("nan", "na", "n/a", "#n/a", "<na>", "none", "null")


@dataclass(frozen=True)
class Columns:
    """`model` and `gold` hold numbers, or else positions in `labels`. NaN is a blank."""

    frame: pd.DataFrame
    model: Array
    gold: Array
    labels: list[Any] | None
    #: The positions of each group's rows. Without `by`, the one group is named None.
    groups: dict[Any, Any]
    #: The text that stands for a blank in the gold column, if there is one.
    filler: str | None

    @cached_property
    def is_guessed(self) -> Any:
        """For each row, whether the classifier of a certified batch gave its label."""
        sources = self.frame.filter(regex="^(run_)?source$").astype(str)
        return (sources == "classifier").any(axis=1).to_numpy()

    @cached_property
    def hides_the_classifier(self) -> bool:
        """Whether the gold rows have too few of the classifier's labels to show its errors.

        A certified batch uses stored replies, so this follows from scoring the gold rows first.
        """
        is_gold, is_guessed = ~np.isnan(self.gold), self.is_guessed
        law = stats.hypergeom(len(is_gold), is_guessed.sum(), is_gold.sum())
        return bool(law.cdf(is_guessed[is_gold].sum()) < _TOO_UNLIKELY)


def read_columns(data: Any, column: Hashable, truth: Hashable, by: Any) -> Columns:
    frame, grouped_by = as_pandas(data, "estimate").infer_objects(), names_in(by)
    for name in [column, truth, *grouped_by]:
        require(
            isinstance(name, Hashable), f"Name a column, and do not pass a {type(name).__name__}."
        )
        if name not in frame.columns and name is not None and name in frame.index.names:
            frame = frame.reset_index(name)
        hint = suggestion(str(name), map(str, frame.columns))
        require(name in frame.columns, f"There is no column {name!r}.{hint}")
        require(frame[name].ndim == 1, f"Two columns are named {name!r}. Rename one.")
    require(column != truth, "The model's labels and the gold labels must be two columns.")
    _refuse_repeats(frame, grouped_by)
    (model_codes, given), (gold_codes, typed) = _distinct(frame[column]), _distinct(frame[truth])
    if filler := _filler(gold_codes, typed, given):
        gold_codes, typed = _distinct(frame[truth], filler)
    require(typed, f"No row has a gold label in {truth!r}. Label a random sample of the rows.")
    require(given, f"No row has a label in {column!r}.")

    labels = None
    is_categorical = isinstance(frame[column].dtype, pd.CategoricalDtype)
    if is_categorical or not all(map(_is_number, given)):
        labels, positions = _one_spelling(given, typed)
        model, gold = positions[: len(given)], positions[len(given) :]
    else:
        model = _numbers(given, column)
        if set(model) <= {0, 1}:  # A spreadsheet turns booleans with a gap into these.
            typed = [TRUTHS.get(folded(value), value) for value in typed]
        gold = _numbers(typed, truth)
    # The code of a blank is -1, which takes the NaN at the end.
    return Columns(
        frame.drop(columns=[column, truth]),
        np.array([*model, np.nan])[model_codes],
        np.array([*gold, np.nan])[gold_codes],
        labels,
        _groups(frame, grouped_by),
        filler,
    )


def names_in(by: Any) -> list[Any]:
    return list(by) if isinstance(by, list | tuple) else [by] * (by is not None)


def _refuse_repeats(frame: pd.DataFrame, by: list[Any]) -> None:
    """The draws of a row are one piece of evidence, so counting each would narrow the interval."""
    is_recorded = frame.attrs.get("cascade", {}).get("counts", {}).get("draws", 1) > 1
    name = "run_draw" if "run_draw" in frame.columns else "draw"
    if name in by or name not in frame.columns or not pd.api.types.is_numeric_dtype(frame[name]):
        return
    sizes = frame[name].value_counts()
    # A spreadsheet and a polars frame have no record, but they keep each draw's number.
    is_numbered = set(sizes.index) == set(range(len(sizes))) and sizes.nunique() == 1
    require(
        len(sizes) < 2 or not (is_recorded or is_numbered),
        f"The table has {len(sizes):,} draws of each row, and counting them all would make the "
        f"intervals too narrow. Give by={name!r}, or only the rows whose {name!r} is 0. If that "
        "column is not from repeats=, rename it.",
    )


def _filler(codes: Any, typed: list[Any], given: list[Any]) -> str | None:
    """A mark such as `-` that fills most of a gold column, and is none of the model's labels."""
    for code in np.flatnonzero(np.bincount(codes[codes >= 0]) > len(codes) / 2):
        key = folded(typed[code])
        is_mark = isinstance(key, str) and (key in _FILLERS or not key.strip("-–—._?"))
        if is_mark and key not in map(folded, given):
            return str(key)
    return None


def _distinct(column: "pd.Series[Any]", filler: str | None = None) -> tuple[Any, list[Any]]:
    """Each row's position among the column's distinct values, with -1 for a blank; and those."""
    require(
        column.dtype != object or all(isinstance(one, Hashable) for one in column),
        f"{column.name!r} holds several labels for a row. Make a column of True and False for "
        "each label, and estimate those.",
    )
    codes, uniques = pd.factorize(column)
    values = list(map(_as_typed, uniques.tolist()))
    is_kept = np.array([folded(value) not in ("", filler) for value in values] + [False])
    kept = [value for value, keep in zip(values, is_kept, strict=False) if keep]
    return np.where(is_kept, is_kept.cumsum() - 1, -1)[codes], kept


def _as_typed(value: Any) -> Any:
    """pandas makes a date a timestamp, and a whole number beside a gap a float."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool)


def _numbers(values: list[Any], name: Hashable) -> list[float]:
    read: list[Any] = [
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
    # The model's codes "1.1" and "1.10" are one number, but two labels.
    codes = Counter(map(folded, {one.strip() for one in given if isinstance(one, str)}))

    def key_of(value: Any) -> Hashable:
        if isinstance(key := folded(value), Decimal) and codes[key] > 1:
            return label_text(value).strip()
        return folded(meanings.get(key, value))

    keys = list(map(key_of, [*given, *typed]))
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
