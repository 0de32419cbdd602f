"""A trial's runs, and their statistics. Intervals and tests count cases, never draws."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from cascade_nb.batch.calls import Call
from cascade_nb.batch.stage import Row
from cascade_nb.operations.evaluate.gold import Labels

CONFIDENCE = 0.95
FAILED = "(failed)"


class Scores(NamedTuple):
    accuracy: float = math.nan
    accuracy_low: float = math.nan
    accuracy_high: float = math.nan
    kappa: float = math.nan
    macro_f1: float = math.nan


#: The columns of `table` and `runs` that are not a check's.
COLUMNS = (
    *Scores._fields,
    *["prompt", "model", "failed", "cost_per_1000", "unfinished", "always", "truth", "calls"],
    *["draw", "passed", "why", "output", "status", "result"],
)


class Verdict(NamedTuple):
    #: None if it could not be told, since the run or the check did not reach its end.
    passed: bool | None
    why: str = ""
    is_broken: bool = False


@dataclass
class Run:
    """One draw of one case."""

    row: Row
    #: By the name of each check that applies to this case, "truth" and "calls" included.
    verdicts: dict[str, Verdict]
    truth: str | None = None
    #: The answer, spelt as its gold label is. It is None if the run has no answer.
    label: str | None = None
    wanted: Sequence[Call] | None = None
    made: Sequence[Call] = ()

    @cached_property
    def passed(self) -> bool | None:
        each = [one.passed for one in self.verdicts.values()]
        return False if False in each else None if None in each else True

    @property
    def why(self) -> str:
        return " ".join(dict.fromkeys(one.why for one in self.verdicts.values() if one.why))


@dataclass(frozen=True)
class Trial:
    """One prompt on one model. `runs` has each case's draws in turn."""

    name: str
    prompt: str
    model: str
    runs: Sequence[Run] = field(repr=False)
    draws: int
    #: Dollars, with replayed replies at what they first cost.
    cost_per_1000: float = math.nan
    #: What a reader must know of it, such as "scripted".
    caption: str = ""
    record: dict[str, Any] = field(default_factory=dict, repr=False)
    #: Its cases are a sample that is not random, from which no interval or test follows.
    is_evenly_spaced: bool = False

    @cached_property
    def unfinished(self) -> int:
        """The runs that are not known to have passed or failed. With any, there are no scores."""
        return sum(run.passed is None for run in self.runs)

    @cached_property
    def failed(self) -> int:
        """The runs that ended with no answer."""
        return sum(run.passed is False and not run.row.has_answer for run in self.runs)

    @cached_property
    def right(self) -> list[int]:
        """For each case, how many of its draws passed."""
        passed = [bool(run.passed) for run in self.runs]
        return [sum(passed[at : at + self.draws]) for at in range(0, len(passed), self.draws)]

    @cached_property
    def labelled(self) -> list[tuple[str, str | None]]:
        return [(run.truth, run.label) for run in self.runs if run.truth is not None]

    @cached_property
    def scores(self) -> Scores:
        if self.unfinished or not self.runs:
            return Scores()
        right, cases, f1 = sum(self.right) / self.draws, len(self.right), self.f1.values()
        macro_f1 = math.fsum(f1) / len(f1) if f1 else math.nan
        low, high = (math.nan, math.nan) if self.is_evenly_spaced else interval(right, cases)
        return Scores(right / cases, low, high, _kappa(self.labelled), macro_f1)

    @property
    def always(self) -> float:
        return _share([None] if self.unfinished else [n == self.draws for n in self.right])

    def share(self, check: str) -> float:
        """Of the runs to which this check applies, the share that passed it."""
        return _share([run.verdicts[check].passed for run in self.runs if check in run.verdicts])

    @cached_property
    def f1(self) -> dict[str, float]:
        """A run with no answer lowers its gold label's recall, and is no label of its own."""
        hits, uses = Counter[str](), Counter[str]()
        for pair in self.labelled:
            gold, given = (one.items if isinstance(one, Labels) else {one} - {None} for one in pair)
            hits.update(map(str, gold & given))
            uses.update(map(str, [*gold, *given]))
        return {label: 2 * hits[label] / uses[label] for label in sorted(uses)}

    @cached_property
    def confusion(self) -> Counter[tuple[str, str]]:
        """Runs by their gold label and their answer."""
        return Counter((gold, FAILED if given is None else given) for gold, given in self.labelled)


def _share(passed: Sequence[bool | None]) -> float:
    return passed.count(True) / len(passed) if passed and None not in passed else math.nan


def _kappa(pairs: Sequence[tuple[str, str | None]]) -> float:
    gold, given = Counter(one for one, _ in pairs), Counter(one for _, one in pairs)
    by_chance = sum(n * given[label] for label, n in gold.items()) / max(1, len(pairs)) ** 2
    agreed = _share([one == other for one, other in pairs])
    return (agreed - by_chance) / (1 - by_chance) if by_chance < 1 else math.nan


def interval(right: float, cases: int) -> tuple[float, float]:
    """Clopper and Pearson's interval, which keeps its coverage on few cases and near 100%.

    With repeats, a case adds the share of its draws that passed. A share varies no more than a
    single draw does, so the interval still holds, whatever the cases' difficulties.
    """
    from scipy.stats import beta

    tail = (1 - CONFIDENCE) / 2
    low = beta.ppf(tail, right, cases - right + 1) if right else 0
    high = beta.ppf(1 - tail, right + 1, cases - right) if right < cases else 1
    return float(low), float(high)


class Difference(NamedTuple):
    #: The cases on which one did better, and those on which the other did.
    only_best: int
    only_other: int
    p_value: float

    @property
    def is_real(self) -> bool:
        return self.p_value < 1 - CONFIDENCE


def compare(best: Sequence[int], other: Sequence[int], contenders: int) -> Difference:
    """An exact test that gives each case's difference in passes a random sign.

    With one draw it is McNemar's test. The best was picked after a look at all, so Bonferroni's
    correction counts every pair.
    """
    import numpy as np
    from scipy.signal import convolve
    from scipy.stats import binom

    leads = np.subtract(best, other, dtype=int)
    chances = np.ones(1)  # For each total, the chance that the leads on one side add up to it.
    for size, count in Counter(np.abs(leads[leads != 0]).tolist()).items():
        spread = np.zeros(size * count + 1)
        spread[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = convolve(chances, spread)
    smaller = min(leads[leads > 0].sum(), -leads[leads < 0].sum())
    p_value = 2 * max(0.0, float(chances[: smaller + 1].sum())) * math.comb(contenders, 2)
    return Difference(int(sum(leads > 0)), int(sum(leads < 0)), min(1.0, p_value))
