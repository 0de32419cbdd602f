"""What the rows that have not run will cost, from those that have."""

from collections.abc import Sequence

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.prompts import Prompts
from cascade_nb.batch.rows import Rows, evenly
from cascade_nb.core.messages import Usage

#: A larger table is judged by this many of its rows. That finds fewer duplicates, so it errs high.
ROWS_SURVEYED = 20_000
_CHARACTERS_PER_TOKEN = 4


class Projection:
    """A line through cost and the length of a row's text, since tables often come sorted.

    Rows that will be skipped, or will share another's reply, cost nothing.
    """

    def __init__(self, prompts: Prompts, draws: int, plan: RunPlan, shares: bool) -> None:
        self._prompts, self._draws, self._shares = prompts, draws, shares
        self._price = plan.providers[0].price if all(one.price for one in plan.providers) else None
        self._per_token = (self._priced(Usage(1000, 0)) - self._priced(Usage(0, 0))) / 1000
        self._surveys: dict[Rows, tuple[float, float]] = {}
        self._count = self._sizes = self._money = 0
        self._sizes_squared = self._money_squared = self._products = 0

    def _priced(self, usage: Usage) -> int:
        return self._price.cost(usage) if self._price else 0

    def add(self, row: int, money: int) -> None:
        """Count a row that ran to its end, and not on another's reply."""
        if self._price and (sketch := self._prompts.sketch(row)):
            self._count += 1
            self._sizes += sketch.size
            self._money += money
            self._sizes_squared += sketch.size**2
            self._money_squared += money**2
            self._products += sketch.size * money

    def _survey(self, rows: Rows) -> tuple[float, float]:
        """How many runs these rows take, and the length of their text."""
        whole = self._prompts.over(rows)
        total = len(whole.rows)
        sketches = [whole.sketch(row) for row in evenly(total, min(total, ROWS_SURVEYED))]
        asked = list(filter(None, set(sketches) if self._shares else sketches))
        scale = self._draws * total / max(1, len(sketches))
        return len(asked) * scale, sum(sketch.size for sketch in asked) * scale

    def _slope(self) -> float:
        """The fitted slope, drawn towards the price of input where the rows tell little."""
        count, expected = self._count, self._per_token / _CHARACTERS_PER_TOKEN
        of_sizes = (count * self._sizes_squared - self._sizes**2) / count
        if count < 3 or not of_sizes or not expected:
            return expected
        of_both = (count * self._products - self._sizes * self._money) / count
        of_money = (count * self._money_squared - self._money**2) / count
        noise = max(self._per_token**2, (of_money - of_both**2 / of_sizes) / (count - 2))
        weight = noise / (2 * expected) ** 2
        return max(0.0, (of_both + weight * expected) / (of_sizes + weight))

    def _cost_of_all(self, seen: "Projection", only_sample: bool) -> float:
        """A stage with no finished row is taken to use as many tokens a run as the one `seen`."""
        rows = self._prompts.rows if only_sample else self._prompts.rows.whole
        if rows not in self._surveys:
            self._surveys[rows] = self._survey(rows)
        runs, sizes = self._surveys[rows]
        if not self._count:
            usages = Usage(1000, 0), Usage(0, 1000)
            dearer = max(self._priced(one) / max(1, seen._priced(one)) for one in usages)
            return runs * dearer * seen._money / seen._count
        slope = self._slope()
        fixed = (self._money - slope * self._sizes) / self._count
        return self._money + max(0, fixed * (runs - self._count) + slope * (sizes - self._sizes))


def costs(
    stages: Sequence[Projection], is_complete: bool, only_sample: bool = False
) -> tuple[int, int]:
    """The money for the table or its sample, and the part used. Both are 0 if not known."""
    seen = next((one for one in stages if one._money), None)
    if not (seen and all(one._price for one in stages)):
        return 0, 0
    used = sum(one._money for one in stages)
    if is_complete:  # Nothing is left to project, so the table need not be surveyed.
        return used, used
    return round(sum(one._cost_of_all(seen, only_sample) for one in stages)), used
