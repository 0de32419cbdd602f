"""A calculator for the sums in an answer, which a small model gets wrong in its head."""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from decimal import Decimal

from cascade_nb.providers.local.call_grammar import one_of
from cascade_nb.quantities.reading import quantities, values

_OPERAND = r"[$€£]?\d+(?:,\d{3})*(?:\.\d+)?"
_BEFORE_EQUALS = re.compile(
    rf"(?:^|(?<=[^\s\d.,)+*/×÷^%-]\s))(\(*{_OPERAND}(?:\)* ?[-+*/×÷] ?\(*{_OPERAND})+\)*) ?= ?$",
    re.MULTILINE,
)
_OPERATORS: dict[type[ast.AST], Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_GRAMMAR = """
root ::= "("? given ")"? (" " [-+*/] " " "("? number ")"?)+ (")" | " =")
number ::= "-"? [0-9]+ ("." [0-9]+)?
given ::= {}
"""
_MOST_NUMBERS = 300
#: A slip of mental arithmetic is smaller than this share. Beyond it, the formula is the suspect.
_LARGEST_SLIP = Decimal("0.25")


def formula_before(text: str) -> str | None:
    """The "2 + 3" of a text that ends in "2 + 3 = "."""
    found = _BEFORE_EQUALS.search(text)
    return found[1] if found and found.end() == len(text) else None


def grammar_for(results: Iterable[str]) -> str | None:
    """A formula that starts with a number from one of these results, and the sign that ends it."""
    given = [f"{value:f}" for result in results for value, _ in values(result)]
    return _GRAMMAR.format(one_of(given[-_MOST_NUMBERS:])) if given else None


def closed(written: str) -> str:
    """The formula in what the model wrote after an opening bracket."""
    text = f"({written.removesuffix(' =')}"
    if text.count("(") > text.count(")"):
        return text[1:]
    return text if _value_of(text[1:-1]) is None else text[1:-1]


def corrected(number: str, formula: str, *, is_stated: bool) -> str | None:
    """The number as the formula gives it: itself if it is right, and None if they are unrelated.

    `is_stated` says that the answer itself gives the number as this formula's value.
    """
    value, quantity = _value_of(formula), next(quantities(number), None)
    digits = re.search(r"\d+(?:,\d{3})*(?:\.(\d+))?", number)
    if value is None or quantity is None or digits is None:
        return None
    if any(abs(value - reading) <= slack for reading, slack in quantity.readings):
        return number
    # The readings of a percentage or of "2.5 million" differ from its digits by a factor.
    reading = min((one for one, _ in quantity.readings), key=lambda one: abs(one - value))
    written = Decimal(digits[0].replace(",", ""))
    if not reading or not (is_stated or abs(value - reading) <= abs(reading) * _LARGEST_SLIP):
        return None
    scaled = abs(value * written / reading)
    places = max(len(digits[1] or ""), 0 if scaled == scaled.to_integral_value() else 2)
    text = f"{scaled:{',' * (',' in digits[0])}.{places}f}"
    before, after = number[: digits.start()].lstrip("-−"), number[digits.end() :]
    return f"{'-' * (value < 0)}{before}{text}{after}"


def _value_of(formula: str) -> Decimal | None:
    plain = re.sub(r"[$€£,]", "", formula).replace("×", "*").replace("÷", "/")
    try:
        return _evaluated(ast.parse(plain, mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, RecursionError):
        return None


def _evaluated(node: ast.expr) -> Decimal:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_evaluated(node.left), _evaluated(node.right))
    return Decimal(str(ast.literal_eval(node)))
