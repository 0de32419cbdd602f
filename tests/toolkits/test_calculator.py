import math

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cascade_nb import CommonTools
from cascade_nb.toolkits.calculator import MAX_DIGITS, calculate


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", 0.3),
        (" 2 * 3^2", 18),
        ("−6 ÷ 4 × 2", -3),
        ("2**100", 2**100),
        ("round(math.sqrt(2), 3)", 1.414),
        ("max([1, 5]) + min(2, 3) + sum(1, 2)", 10),
        ("comb(52, 5) % factorial(7)", 3360),
        ("1**(10**900)", 1),
    ],
)
async def test_values(call, expression, value):
    assert (await call(CommonTools.bundle(), "calculator", expression=expression)).result == value


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("9**9**9**9", "too large"),
        ("pow(2, 10**999)", "too large"),
        ("10**999 * 10**999", "too large"),
        ("1e308 * 10", "too large"),
        ("factorial(10**9)", "too large"),
        ("comb(10**9, 10**8)", "too large"),
        ("round(5, -10**9)", "too large"),
        ("1+" * 600 + "1", "over 1,000 characters"),
        ("-" * 999 + "1", "too many steps"),
        ("1 / 0", "divides by zero"),
        ("sqrt(-1)", "not defined"),
        ("(-8) ** 0.5", "not a real number"),
        ("1,200 * 3", "no commas"),
        ("15% of $80", "15% as 0.15"),
        ("__import__('os').getcwd()", "not allowed"),
        ("'a' * 10", "not allowed"),
        ("[0] * 10", "not allowed"),
        ("1 << 10", "not allowed"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(expression, message):
    with pytest.raises(ValueError, match=message):
        calculate(expression)


def expressions(numbers, operators, functions):
    def grow(inner):
        pairs = st.builds("({} {} {})".format, inner, st.sampled_from(operators), inner)
        arguments = st.lists(inner, min_size=1, max_size=2).map(", ".join)
        return pairs | st.builds("{}({})".format, st.sampled_from(functions), arguments)

    return st.recursive(numbers.map("({})".format), grow, max_leaves=8)


WILD = expressions(
    st.integers() | st.floats() | st.sampled_from(["9" * 300, "pi"]),
    ["+", "-", "*", "/", "//", "%", "**"],
    ["factorial", "comb", "round", "pow", "exp", "log", "gcd", "ceil", "tan", "sum"],
)


@seed(7)
@settings(max_examples=400, deadline=None, database=None)
@given(WILD | st.text("0123456789+-*/^%(),.e_j[]'\\ \0\n") | st.text())
def test_any_text_gives_a_bounded_number_or_a_refusal(expression):
    try:
        value = calculate(expression)
    except ValueError as error:
        assert type(error) is ValueError and str(error).endswith(".")
    else:
        assert math.isfinite(value) if type(value) is float else abs(value) < 10**MAX_DIGITS


@seed(7)
@settings(max_examples=100, deadline=None, database=None)
@given(expressions(st.integers(-(10**20), 10**20), ["+", "-", "*"], ["max"]))
def test_whole_numbers_agree_with_python(expression):
    assert calculate(expression) == eval(expression, {"max": lambda *numbers: max(numbers)})
