"""The statistics on which the guarantee rests. Nothing else in this folder can make it false."""

import math
from bisect import bisect_left
from fractions import Fraction

from scipy.stats import hypergeom

#: How the chance of a false certificate is divided among the audits that a batch may take.
AUDIT_SHARES = (0.7, 0.2, 0.1)


def allowed_wrong(rows: int, agree: float) -> int:
    """The most rows that may differ. In floats, (1 - 0.9) * 100 would be under 10."""
    return math.floor((1 - Fraction(str(agree))) * rows)


def most_wrong(population: int, drawn: int, seen_wrong: int, chance: float) -> int:
    """A bound on the population's wrong rows that is too low with at most this chance.

    It is the largest count under which a uniform draw without replacement would show so few
    wrong rows with more than that chance.
    """
    possible = range(seen_wrong, population - (drawn - seen_wrong) + 1)

    def is_ruled_out(wrong: int) -> bool:
        return bool(hypergeom.cdf(seen_wrong, population, wrong, drawn) <= chance)

    return possible[bisect_left(possible, True, key=is_ruled_out) - 1]


def smallest_audit(rows: int, allowed: int, chance: float) -> int:
    """How many rows an audit must draw to pass at once, if it finds none wrong."""

    def passes(drawn: int) -> bool:
        return allowed >= rows or bool(hypergeom.cdf(0, rows, allowed + 1, drawn) <= chance)

    return bisect_left(range(rows), True, lo=min(1, rows), key=passes)
