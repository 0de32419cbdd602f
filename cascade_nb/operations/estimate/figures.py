"""The table of corrected and naive figures, for any number of gold rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cascade_nb.operations.estimate import intervals
from cascade_nb.operations.estimate.columns import Columns
from cascade_nb.operations.estimate.intervals import Array, Strata

_NAMES = ["estimate", "low", "high", "naive", "naive_low", "naive_high", "gold", "rows"]


def figures(columns: Columns, certainty: float, factor: float = 1) -> pd.DataFrame:
    """A row for each group, and for each label in it. `factor` multiplies the gold rows."""
    table = _figures(columns, certainty, factor)
    if columns.hides_the_classifier:
        no_model = replace(columns, model=np.zeros(len(columns.model)))
        table[_NAMES[:3]] = _figures(no_model, certainty, factor)[_NAMES[:3]]
    return table


def _figures(columns: Columns, certainty: float, factor: float) -> pd.DataFrame:
    # Whether a row has a 1 is a share, and a share's interval holds for rare events too.
    values = np.concatenate([columns.model, columns.gold])
    is_share = np.isin(values[~np.isnan(values)], (0, 1)).all()
    parts: list[Any] = []
    for rows in columns.groups.values():
        model, gold = columns.model[rows], columns.gold[rows]
        if columns.labels is not None:
            part = _shares(model, gold, len(columns.labels), certainty, factor)
        elif is_share:
            part = _shares(model, gold, 2, certainty, factor)[1:]
        else:
            part = _mean(model, gold, certainty, factor)
        counts = np.tile([(~np.isnan(gold)).sum(), len(rows)], (len(part), 1))
        parts.append(np.hstack([part, counts]))
    return pd.DataFrame(np.vstack(parts), columns=_NAMES).astype({"gold": int, "rows": int})


def _shares(model: Array, gold: Array, labels: int, certainty: float, factor: float) -> Array:
    def count(values: Array) -> Array:
        return np.bincount(values[~np.isnan(values)].astype(int), minlength=labels).astype(float)

    def split(where_given: Array, in_all: Any) -> Array:
        return np.stack([where_given, in_all - where_given])

    is_gold, given = ~np.isnan(gold), count(model)
    strata = Strata(
        rows=split(given, len(model)),
        gold=split(count(model[is_gold]), is_gold.sum()),
        hits=split(count(gold[gold == model]), count(gold)),
    )
    corrected = np.stack(intervals.corrected_shares(strata.with_gold_times(factor), certainty))
    naive = intervals.plain_shares(given, np.full(labels, given.sum()), certainty)
    return np.vstack([corrected if is_gold.any() else corrected * np.nan, *naive]).T


def _mean(model: Array, gold: Array, certainty: float, factor: float) -> Array:
    is_gold, given = ~np.isnan(gold), model[~np.isnan(model)]
    # Any fixed guess keeps the estimate valid, so a row with no label gets the model's mean.
    filled = np.nan_to_num(model, nan=given.mean() if len(given) else 0)
    on_gold, on_rest = filled[is_gold], filled[~is_gold]
    corrected = intervals.corrected_mean(gold[is_gold], on_gold, on_rest, certainty, factor)
    return np.array([[*corrected, *intervals.plain_mean(given, certainty)]])


def gold_to_halve(columns: Columns, certainty: float, table: pd.DataFrame) -> int | None:
    """How many more gold rows would halve the widest interval. None if all the rows would not."""
    width = (table.high - table.low).to_numpy()
    widest = int(np.nanargmax(width))
    group, label = divmod(widest, len(table) // len(columns.groups))
    name = list(columns.groups)[group]
    alone = replace(columns, groups={name: columns.groups[name]})

    def is_enough(factor: float) -> bool:
        row = figures(alone, certainty, factor).iloc[label]
        return bool(row.high - row.low <= width[widest] / 2)

    few, enough = 1.0, float(table.rows.iloc[widest] / table.gold.iloc[widest])
    if not is_enough(enough):
        return None
    while enough / few > 1.01:
        middle = (few * enough) ** 0.5
        few, enough = (few, middle) if is_enough(middle) else (middle, enough)
    gold = int((~np.isnan(columns.gold)).sum())
    return min(round(gold * (enough - 1)), len(columns.gold) - gold)
