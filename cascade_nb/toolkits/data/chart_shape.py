"""What a query's rows mean as a chart: which column groups them, and how x runs."""

import itertools
import re
from typing import Any

import pandas as pd

# The whole name, since sales_last_year is a measure.
_PERIOD = re.compile(r'"?(year|yr|quarter|month|week|weekday|day|hour)"?(\(.*\))?', re.IGNORECASE)


def group_column(frame: pd.DataFrame, is_number: list[bool], kind: str) -> str | None:
    """The middle one of three columns, if it tells series apart and is not itself one."""
    if len(is_number) != 3:
        return None
    x, middle, _ = frame.columns
    if not is_number[1]:
        return str(middle)
    values = frame[middle].dropna().astype(float)
    if values.empty or (values % 1 != 0).any():
        return None
    is_period = _PERIOD.fullmatch(middle) is not None
    # Two measures would have one row for each x. Points of a scatter may share an x by chance.
    is_key = frame[x].duplicated().any() and not frame.duplicated([x, middle]).any()
    is_grid = kind != "scatter" or values.nunique() * 2 <= len(values)
    return str(middle) if is_period or (is_key and is_grid) else None


def order_of_x(x: "pd.Series[Any]", groups: "pd.Series[Any]") -> list[int]:
    """An order of x's values, numbered as they first appear, that each series runs in.

    Rows sorted by group give each series' order, but not that of values which no series shares.
    """
    codes, values = pd.factorize(x, use_na_sentinel=False)
    group_codes, _ = pd.factorize(groups, use_na_sentinel=False)
    as_given = list(range(len(values)))
    if not pd.Index(group_codes).is_monotonic_increasing:  # The rows are not sorted by group.
        return as_given
    runs = [pd.unique(codes[group_codes == group]).tolist() for group in set(group_codes)]
    steps = {step for run in runs for step in itertools.pairwise(run)}
    ascending = pd.Series(values).sort_values().index.tolist()
    for order in (ascending, ascending[::-1]):
        if steps and all(order.index(a) < order.index(b) for a, b in steps):
            return order
    return _merged(steps, len(values)) or as_given


def _merged(steps: set[tuple[int, int]], size: int) -> list[int] | None:
    """The order nearest to that of first appearance which takes every step forwards, if any."""
    before = {value: {a for a, b in steps if b == value} for value in range(size)}
    order: list[int] = []
    while ready := [value for value, earlier in before.items() if earlier.issubset(order)]:
        order.append(ready[0])
        del before[ready[0]]
    return None if before else order
