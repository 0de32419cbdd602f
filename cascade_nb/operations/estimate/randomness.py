"""Whether the gold rows look like a random sample, on which every interval rests."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cascade_nb.operations.estimate.columns import Columns

#: How often a sample that is truly random is doubted.
FALSE_ALARMS = 0.005
_MOST_COLUMNS, _MOST_VALUES = 30, 50
#: A batch's columns that differ between the rows that the model was asked about and the rest.
_OF_ASKED_ROWS = [
    "source",
    "cost",
    "prompt",
    "reply",
    "model",
    "input_tokens",
    "output_tokens",
    "confidence",
    "calls",
]


def doubt_about(columns: Columns) -> str | None:
    """The way in which the gold rows differ most from the others of their group, if they do."""
    is_gold = ~np.isnan(columns.gold)
    traits = list(_traits(columns, is_gold))
    chances = [
        (_chance(values[rows], is_gold[rows], is_category), name)
        for rows in columns.groups.values()
        if 0 < is_gold[rows].sum() < len(rows)
        for name, values, is_category in traits
    ]
    chance, name = min(chances, default=(1, ""))
    return name if chance * len(chances) < FALSE_ALARMS else None


def _traits(columns: Columns, is_gold: Any) -> Iterator[tuple[str, Any, bool]]:
    yield "their place in the table", np.arange(len(is_gold)), False
    if not columns.hides_the_classifier:
        yield "the model's label", np.nan_to_num(columns.model, nan=-1), columns.labels is not None
    for name, column in columns.frame.iloc[:, :_MOST_COLUMNS].items():
        if columns.hides_the_classifier and str(name).removeprefix("run_") in _OF_ASKED_ROWS:
            continue
        if column.dtype == object:
            column = column.astype(str)
        codes, values = pd.factorize(column)
        # A column that is the same on all other rows is a note or a mark made while labelling.
        if len(np.unique(codes[~is_gold])) < 2:
            continue
        if len(values) <= _MOST_VALUES:
            yield repr(name), codes, True
        elif pd.api.types.is_string_dtype(column):
            yield f"the length of {name!r}", column.str.len().fillna(0).to_numpy(float), False
        else:
            yield repr(name), pd.factorize(column, sort=True)[0], False


def _chance(values: Any, is_gold: Any, is_category: bool) -> float:
    """At least the chance that a random sample differs as much from the other rows."""
    if not is_category:
        return float(stats.ks_2samp(values[is_gold], values[~is_gold], method="asymp").pvalue)
    _, codes, rows = np.unique(values, return_inverse=True, return_counts=True)
    drawn = np.bincount(codes[is_gold], minlength=len(rows))
    law = stats.hypergeom(len(values), rows, is_gold.sum())
    return float(np.minimum(law.cdf(drawn), law.sf(drawn - 1)).min() * 2 * len(rows))
