"""Arithmetic on a model's expression, with no `eval` and a bound on the work of every step."""

import ast
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

from cascade_nb.core.text import one_line
from cascade_nb.tools.definition import Tool, ToolConfig

MAX_EXPRESSION_CHARS = 1_000
MAX_DIGITS = 1_000
Number = int | float


def _power(base: Number, exponent: Number) -> Any:
    if abs(base) > 1 and exponent > 0 and exponent > MAX_DIGITS / math.log10(abs(base)):
        raise OverflowError
    return base**exponent


def _round(number: Number, digits: int | None = None) -> Number:
    if digits is not None and abs(digits) > MAX_DIGITS:  # round() computes 10**digits.
        raise OverflowError
    return round(number, digits)


def _factorial(n: int) -> int:
    if n > MAX_DIGITS:
        raise OverflowError
    return math.factorial(n)


def _comb(n: int, k: int) -> int:
    # The result is at least (n/k)**k.
    if (smaller := min(k, n - k)) > 0:
        _power(n // smaller, smaller)
    return math.comb(n, k)


def _of_many(function: Callable[[list[Number]], Number]) -> Callable[..., Number]:
    return lambda *numbers: function(list(numbers))


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FROM_MATH = "sqrt exp log log2 log10 sin cos tan asin acos atan radians degrees floor ceil gcd"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
    **{function.__name__: _of_many(function) for function in (min, max)},
    "sum": _of_many(sum),
    "ln": math.log,
    "abs": abs,
    "pow": _power,
    "round": _round,
    "factorial": _factorial,
    "comb": _comb,
}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_SPELLINGS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": "pi", "\n": " "})
_ALLOWED = f"Use plain numbers, + - * / // % ** ( ), pi, e and: {', '.join(_FUNCTIONS)}."
_TOO_LARGE = 10**MAX_DIGITS


def calculate(expression: str) -> Number:
    if len(expression) > MAX_EXPRESSION_CHARS:
        raise ValueError(f"The expression is over {MAX_EXPRESSION_CHARS:,} characters. Split it.")
    source = expression.translate(_SPELLINGS).replace("math.", "").strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(
            f"{one_line(expression, 80)!r} is not an expression. Leave out units, currency and "
            f"thousands separators, and write 15% as 0.15. {_ALLOWED}"
        ) from None
    try:
        value = _evaluate(tree.body)
    except OverflowError:
        raise ValueError(
            f"A result is too large: the limit is {MAX_DIGITS:,} digits, or 1e308 for decimals."
        ) from None
    except ZeroDivisionError:
        raise ValueError("The expression divides by zero.") from None
    except RecursionError:
        raise ValueError("The expression has too many steps. Split it.") from None
    # Fifteen digits are all that a float is sure to hold: 0.1 + 0.2 is 0.3.
    return float(f"{value:.15g}") if isinstance(value, float) and abs(value) < 1e15 else value


def _evaluate(node: ast.expr) -> Number:
    value: Any
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            pass
        case ast.Name(name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            value = _call(name, arguments)
        case ast.Tuple():
            raise ValueError("Send one expression, with no commas in numbers: 1200.5, not 1,200.5.")
        case _:
            raise ValueError(f"{one_line(ast.unparse(node), 80)!r} is not allowed. {_ALLOWED}")
    if not isinstance(value, int | float):
        raise ValueError("The result is not a real number.")
    if not abs(value) < _TOO_LARGE:
        raise OverflowError
    return value


def _call(name: str, arguments: list[ast.expr]) -> Any:
    if len(arguments) == 1 and isinstance(arguments[0], ast.List | ast.Tuple):
        arguments = arguments[0].elts
    numbers = [_evaluate(argument) for argument in arguments]
    try:
        return _FUNCTIONS[name](*numbers)
    except (TypeError, ValueError):
        shown = one_line(", ".join(map(str, numbers)), 80)
        raise ValueError(f"{name}({shown}) is not defined. Check its arguments.") from None


def calculator_tool() -> Tool:
    return ToolConfig(
        "calculator",
        "Work out an arithmetic expression, such as (1200 - 900) / 900 or sqrt(2) * 3**4.",
        {"expression": {"type": "string"}},
        calculate,
    )
