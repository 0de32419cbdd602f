"""How sure a model was of its reply."""

import math
from collections.abc import Sequence


def confidence(logprobs: Sequence[float]) -> float | None:
    """The geometric mean of the tokens' probabilities."""
    return math.exp(sum(logprobs) / len(logprobs)) if logprobs else None
