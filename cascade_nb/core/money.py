"""Money is a whole number of picodollars, so sums are exact. Floats appear only at the surface."""

import functools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from cascade_nb.core.messages import Usage

PER_DOLLAR = 10**12


def from_dollars(dollars: object) -> int:
    return _from_figure(str(dollars))


@functools.lru_cache(maxsize=64)
def _from_figure(dollars: str) -> int:
    return math.floor(Fraction(dollars) * PER_DOLLAR)


def to_dollars(money: int) -> float:
    return money / PER_DOLLAR


def per_token(dollars_per_million: object) -> int:
    return math.ceil(Fraction(str(dollars_per_million)) * PER_DOLLAR / 10**6)


def format_dollars(dollars: float) -> str:
    if dollars < 0:
        return "-" + format_dollars(-dollars)
    if dollars == 0:
        return "$0"
    places = 2 if dollars >= 1 else 4 if dollars >= 0.001 else 6
    whole, _, fraction = f"{dollars:,.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0').ljust(2, '0')}"


def format_money(money: int) -> str:
    return format_dollars(to_dollars(money))


def as_figure(money: int) -> str:
    """Exact dollars as a user would type them, with no exponent: 20, 0.50, 0.00001."""
    whole, fraction = divmod(money, PER_DOLLAR)
    return f"{whole}.{f'{fraction:012}'.rstrip('0'):0<2}" if fraction else str(whole)


class Rates(NamedTuple):
    """Money for each token."""

    input: int
    output: int
    cache_read: int
    cache_write: int


@dataclass(frozen=True)
class Price:
    #: Pairs of a threshold and the rates for requests with more input tokens than it, ascending.
    tiers: tuple[tuple[int, Rates], ...]
    per_request: int = 0
    #: The catalogue lacks this version of the model, and its dearest relative stands in.
    assumed: bool = False

    @classmethod
    def flat(cls, input: float, output: float, *cache: float) -> "Price":
        """From dollars per million tokens. Cache reads and writes default to the input rate."""
        return cls(((-1, Rates(*map(per_token, (input, output, *(cache or (input, input)))))),))

    @functools.cached_property
    def free(self) -> bool:
        return not self.per_request and not any(any(rates) for _, rates in self.tiers)

    def cost(self, usage: Usage) -> int:
        rates = [rates for threshold, rates in self.tiers if usage.input_tokens > threshold][-1]
        uncached = max(0, usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens)
        return (
            self.per_request
            + uncached * rates.input
            + usage.output_tokens * rates.output
            + usage.cache_read_tokens * rates.cache_read
            + usage.cache_write_tokens * rates.cache_write
        )

    def worst(self, input_tokens: int, output_tokens: int) -> int:
        """The most that a request within these bounds can cost."""
        most = 0
        for threshold, rates in self.tiers:
            if input_tokens > threshold:
                dearest = max(rates.input, rates.cache_read, rates.cache_write)
                most = max(most, input_tokens * dearest + output_tokens * rates.output)
        return self.per_request + most
