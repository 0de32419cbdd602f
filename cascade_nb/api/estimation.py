"""`estimate`: from a model's labels to a figure that can be published."""

import warnings
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from cascade_nb.core.checks import is_number, require
from cascade_nb.toolkits import extras

if TYPE_CHECKING:
    from cascade_nb.operations.estimate.result import Estimate


def estimate(
    data: Any,
    column: Hashable,
    truth: Hashable,
    by: Hashable | list[Hashable] | None = None,
    certainty: float = 0.95,
) -> "Estimate":
    """Correct the shares or the mean of a model's labels, with gold labels on a random sample.

    A model that is 90% accurate can turn a true 10% into 20%. This asks no model, and costs
    nothing. The result's `table` has `estimate`, `low`, `high` and `naive`, and its `methods` is
    the sentence for a paper.

    Args:
        data: A table with every row of the population, including those with no model label.
        column: The model's labels. Text, booleans and categories give each label's share, and
            numbers give their mean.
        truth: The gold labels. It is blank outside the sample.
        by: A column, or a list of them, whose groups each get their own figures.
        certainty: How often an interval should hold the truth.

    Example:
        ```python
        import numpy as np
        import pandas as pd

        from cascade_nb import estimate

        random = np.random.default_rng(0)
        is_angry = pd.Series(random.random(5000) < 0.1)
        is_flagged = is_angry | (random.random(5000) < 0.1)
        posts = pd.DataFrame({"angry": is_flagged, "gold": is_angry.sample(400, random_state=0)})
        share = estimate(posts, "angry", truth="gold").table.loc[True]
        assert share.low < 0.1 < share.high < share.naive
        ```
    """
    require(
        is_number(certainty) and 0.5 <= certainty < 1,
        f"certainty must be a share from 0.5 to below 1, such as 0.95, not {certainty!r}.",
    )
    extras.require("estimate", "learn", "pandas", "scipy", "matplotlib")
    from cascade_nb.operations.estimate.columns import read_columns
    from cascade_nb.operations.estimate.result import Estimate

    result = Estimate(read_columns(data, column, truth, by), column, truth, by, certainty)
    # Whoever reads only the table must hear of these too.
    for text in result.warnings:
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    return result
