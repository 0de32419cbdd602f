"""What the rows that have not run will cost, from those that have."""

from collections.abc import Sequence
from functools import cached_property

from cascade_nb.batch.prompts import Prompts
from cascade_nb.batch.rows import evenly
from cascade_nb.core.messages import Usage
from cascade_nb.core.money import Price

#: Of a larger table, so many rows stand for all. Fewer duplicates are found, so it errs high.
ROWS_SURVEYED = 20_000
_CHARACTERS_PER_TOKEN = 4


class Projection:
    """A line through cost and the length of a row's text, since tables often come sorted.

    Rows that will be skipped, or will share another's reply, cost nothing.
    """

    def __init__(
        self, prompts: Prompts, places: Sequence[int], draws: int, price: Price, shares: bool
    ) -> None:
        self._prompts, self._places, self._draws, self._shares = prompts, places, draws, shares
        self._per_token = (price.cost(Usage(1000, 0)) - price.cost(Usage(0, 0))) / 1000
        self._count = self._sizes = self._money = 0
        self._sizes_squared = self._money_squared = self._products = 0

    def add(self, place: int, money: int) -> None:
        """A row that ran to its end, and not on another's reply."""
        if sketch := self._prompts.sketch(place):
            self._count += 1
            self._sizes += sketch.size
            self._money += money
            self._sizes_squared += sketch.size**2
            self._money_squared += money**2
            self._products += sketch.size * money

    @cached_property
    def _survey(self) -> tuple[float, float]:
        """How many runs the whole table takes, and the length of their text."""
        total = len(self._places)
        steps = evenly(total, min(total, ROWS_SURVEYED))
        sketches = [self._prompts.sketch(self._places[step]) for step in steps]
        asked = list(filter(None, set(sketches) if self._shares else sketches))
        scale = self._draws * total / len(steps)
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

    def costs(self) -> tuple[int, int] | None:
        """The money for the whole table, and for what is left of it. None before any was paid."""
        if not self._money:
            return None
        runs, sizes = self._survey
        slope = self._slope()
        fixed = (self._money - slope * self._sizes) / self._count
        left = max(0, round(fixed * (runs - self._count) + slope * (sizes - self._sizes)))
        return self._money + left, left
