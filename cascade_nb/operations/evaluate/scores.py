"""The statistics of labels against gold labels. An answer of None is a row that failed."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from cascade_nb.core.text import counted

CONFIDENCE = 0.95


class Scores(NamedTuple):
    accuracy: float = math.nan
    accuracy_low: float = math.nan
    accuracy_high: float = math.nan
    kappa: float = math.nan
    macro_f1: float = math.nan


def score(truth: Sequence[str], answers: Sequence[str | None]) -> Scores:
    """A failed row is wrong. It lowers its gold label's recall, and is no label of its own."""
    gold, given, total = Counter(truth), Counter(answers), len(truth)
    hits = Counter(label for label, answer in zip(truth, answers, strict=True) if label == answer)
    accuracy = hits.total() / total
    by_chance = sum(count * given[label] for label, count in gold.items()) / total**2
    kappa = (accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else math.nan
    labels = [label for label in {*gold, *given} if label is not None]
    f1 = math.fsum(2 * hits[one] / (gold[one] + given[one]) for one in labels) / len(labels)
    return Scores(accuracy, *interval(hits.total(), total), kappa, f1)


def interval(right: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's, which keeps its coverage on few rows and near 100%."""
    from scipy.stats import beta

    tail = (1 - CONFIDENCE) / 2
    low = beta.ppf(tail, right, total - right + 1) if right else 0
    high = beta.ppf(1 - tail, right + 1, total - right) if right < total else 1
    return float(low), float(high)


class Difference(NamedTuple):
    #: The rows that one got right and the other wrong.
    only_best: int
    only_other: int
    p_value: float

    @property
    def is_real(self) -> bool:
        return self.p_value < 1 - CONFIDENCE


def compare(best: Sequence[bool], other: Sequence[bool], contenders: int) -> Difference:
    """McNemar's exact test, on which rows each got right.

    The best was picked after a look at all, so Bonferroni's correction counts every pair.
    """
    from scipy.stats import binom

    pairs = Counter(zip(best, other, strict=True))
    wins, losses = pairs[True, False], pairs[False, True]
    p_value = 2 * float(binom.cdf(min(wins, losses), wins + losses, 0.5))
    return Difference(wins, losses, min(1.0, p_value * math.comb(contenders, 2)))


FAILED = "(failed)"


@dataclass(frozen=True)
class Trial:
    """One prompt on one model, over the rows that have a gold label."""

    name: str
    prompt: str
    model: str
    truth: Sequence[str] = field(repr=False)
    #: None where the row has no answer.
    answers: Sequence[str | None] = field(repr=False)
    #: Dollars, with replayed replies at what they first cost.
    cost_per_1000: float = math.nan
    #: Rows that a limit, a stop or an error kept from their end. With any, there are no scores.
    unfinished: int = 0
    #: What a reader must know of it, such as "scripted".
    caption: str = ""
    commonest_error: str = ""
    record: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def failed(self) -> int:
        return self.answers.count(None) - self.unfinished

    @property
    def failure_note(self) -> str:
        return (
            f"{self.name} has no answer for {self.failed:,} of {counted(len(self.truth), 'row')}, "
            f"which count as wrong. The commonest cause: {self.commonest_error}"
        )

    @cached_property
    def right(self) -> list[bool]:
        return [one == other for one, other in zip(self.truth, self.answers, strict=True)]

    @cached_property
    def scores(self) -> Scores:
        return Scores() if self.unfinished else score(self.truth, self.answers)

    @cached_property
    def confusion(self) -> Counter[tuple[str, str]]:
        """Rows by their gold label and their answer."""
        answers = (FAILED if answer is None else answer for answer in self.answers)
        return Counter(zip(self.truth, answers, strict=True))
