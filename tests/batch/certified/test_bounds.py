from fractions import Fraction
from math import comb

import pytest

from cascade_nb.operations.certify.bounds import (
    AUDIT_SHARES,
    allowed_wrong,
    most_wrong,
    smallest_audit,
)


def chance_of(seen, population, wrong, drawn):
    ways = comb(wrong, seen) * comb(population - wrong, drawn - seen)
    return Fraction(ways, comb(population, drawn))


@pytest.mark.parametrize(("population", "drawn"), [(1, 1), (40, 1), (40, 40), (90, 25), (300, 60)])
@pytest.mark.parametrize("chance", [0.005, 0.035, 0.3])
def test_the_bound_is_too_low_no_more_often_than_stated_and_no_lower_one_is(
    population, drawn, chance
):
    bounds = [most_wrong(population, drawn, seen, chance) for seen in range(drawn + 1)]
    for wrong in range(population + 1):
        misleading = [seen for seen, bound in enumerate(bounds) if bound < wrong]
        assert sum(chance_of(seen, population, wrong, drawn) for seen in misleading) <= chance
    for seen, bound in enumerate(bounds):
        assert sum(chance_of(k, population, bound, drawn) for k in range(seen + 1)) > chance


def test_all_audits_together_take_the_stated_chance():
    assert sum(AUDIT_SHARES) == pytest.approx(1)


@pytest.mark.parametrize(
    ("rows", "agree", "allowed"), [(100, 0.9, 10), (1000, 0.95, 50), (19, 0.95, 0), (500, 1, 0)]
)
def test_the_allowance_is_exact(rows, agree, allowed):
    assert allowed_wrong(rows, agree) == allowed


def test_the_smallest_audit_is_the_first_that_can_pass():
    size = smallest_audit(2000, 100, 0.035)
    assert most_wrong(2000, size, 0, 0.035) <= 100 < most_wrong(2000, size - 1, 0, 0.035)
