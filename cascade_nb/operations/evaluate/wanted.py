"""The calls that a case should make: read from a cell, and held against those that a run made.

A cell is parsed, and never executed.
"""

import ast
import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cascade_nb.batch.calls import Call
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.text import compact_json, one_line, suggestion

#: Each tool's JSON schema, by its name.
Schemas = Mapping[str, Mapping[str, Any]]
LONGEST_CELL = 10_000
_NAME = re.compile(r"([\w.-]+)[ \t]*")
_BETWEEN = re.compile(r"[\s;,]*")
_STRING_OR_BRACKET = re.compile(r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|[()]""")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
# A spreadsheet curls quote marks, and text that is pasted into one brings odd spaces.
_AS_TYPED = str.maketrans("“”„‘’\xa0；", '"""\'\' ;', "\ufeff\u200b")


def read_calls(cell: Any, schemas: Schemas) -> list[Call]:
    """Raises `ValueError` with the cause."""
    return [_checked(call, schemas) for call in _calls_in(cell, schemas)]


def _calls_in(cell: Any, schemas: Schemas) -> list[ToolCall]:
    if isinstance(cell, ToolCall | Call):
        return [ToolCall("", cell.name, cell.arguments)]
    if isinstance(cell, str):
        if len(cell) > LONGEST_CELL:
            raise ValueError(f"it is longer than {LONGEST_CELL:,} characters")
        try:
            return list(_written(cell.strip(), schemas))
        except ValueError:
            return list(_written(cell.translate(_AS_TYPED).strip(), schemas))
    if isinstance(cell, Mapping | bytes) or not hasattr(cell, "__iter__"):
        raise ValueError("that is not a call")
    return [call for item in cell for call in _calls_in(item, schemas)]


def _written(text: str, schemas: Schemas) -> Iterator[ToolCall]:
    if text.casefold() == "none" and text not in schemas:
        return
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1].strip()
        if text.startswith(("'", '"')):  # A list of texts, as `to_csv` writes one.
            yield from _calls_in(_value(_parsed(f"[{text}]")), schemas)
            return
    if text and _BETWEEN.fullmatch(text):
        raise ValueError("it names no call; for no call, write none")
    at = 0
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if not (name := _NAME.match(text, at)):
            raise ValueError(f"a tool's name should stand at {one_line(text[at:], 20)!r}")
        at = _after_brackets(text, name.end())
        brackets = text[name.end() : at] or "()"
        if name[1] == "ToolCall":  # `to_csv` writes the calls of `result.cases()` like this.
            fields = _arguments(brackets, {})
            yield ToolCall("", str(fields.get("name")), fields.get("arguments", {}))
        else:
            yield ToolCall("", name[1], _arguments(brackets, schemas.get(name[1])))


def _after_brackets(text: str, start: int) -> int:
    if not text.startswith("(", start):
        return start
    depth = 0
    for mark in _STRING_OR_BRACKET.finditer(text, start):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if not depth:
            return mark.end()
    raise ValueError("a bracket or a quote is not closed")


def _parsed(source: str) -> ast.expr:
    try:
        return ast.parse(source, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("its arguments cannot be read; put text and dates in quotes") from None


def _arguments(brackets: str, schema: Mapping[str, Any] | None) -> dict[str, Any]:
    call = _parsed(f"f{brackets}")
    assert isinstance(call, ast.Call)
    names = [*list((schema or {}).get("properties", ()))[: len(call.args)]]
    names += [keyword.arg for keyword in call.keywords]
    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    if schema is None:  # The unknown name is the fault to report.
        return {}
    if len(set(names) - {None}) != len(values):
        raise ValueError("each argument must be named once")
    return dict(zip(names, map(_value, values), strict=True))


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Name():
            return _WORDS.get(node.id.casefold(), node.id)
        case ast.List() | ast.Tuple():
            return list(map(_value, node.elts))
        case ast.Dict() if all(node.keys):
            return {
                str(_value(k)): _value(v) for k, v in zip(node.keys, node.values, strict=True) if k
            }
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    raise ValueError("an argument is not a plain value; put text and dates in quotes")


def _checked(call: ToolCall, schemas: Schemas) -> Call:
    if call.name not in schemas:
        known = (
            f"The tools are: {', '.join(schemas)}" if schemas else "No model is an Agent with tools"
        )
        raise ValueError(f"there is no tool {call.name!r}.{suggestion(call.name, schemas)} {known}")
    schema = schemas[call.name]
    known = schema.get("properties", {})
    for name in () if schema.get("additionalProperties") else call.arguments:
        if name not in known:
            hint = suggestion(name, known) or f" It takes: {', '.join(known) or 'none'}."
            raise ValueError(f"{call.name} has no argument {name!r}.{hint}".rstrip("."))
    return Call.of(call)


def counted_calls(made: Sequence[Call], schemas: Schemas) -> list[Call]:
    """The calls that were made, less each invalid attempt that a later call mended."""

    def is_mended(at: int) -> bool:
        name, later = made[at].name, (one for one in made[at + 1 :] if not one.is_invalid)
        # A misspelt name is mended by the tool that was meant, and not by any other.
        meant = [name] if name in schemas else difflib.get_close_matches(name, schemas, 1, 0.7)
        return any(one.name in meant for one in later)

    return [call for at, call in enumerate(made) if not (call.is_invalid and is_mended(at))]


def difference(wanted: Sequence[Call], made: Sequence[Call], schemas: Schemas) -> str:
    """What is wrong with the calls that were made, in any order. It is empty if nothing is."""
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    # A wanted call with few arguments fits several, so the pairs must be chosen together.
    fits = np.array([_fits(one, other, schemas) for one in wanted for other in made], dtype=bool)
    fits = fits.reshape(len(wanted), len(made))
    pairs = [
        pair for pair in zip(*linear_sum_assignment(fits, maximize=True), strict=True) if fits[pair]
    ]
    missing = [one for at, one in enumerate(wanted) if at not in {pair[0] for pair in pairs}]
    extra = [one for at, one in enumerate(made) if at not in {pair[1] for pair in pairs}]
    said = []
    for call in extra:
        meant = next((one for one in missing if one.name == call.name), None)
        if call.is_invalid:
            said.append(f"{call} was invalid, and was not mended.")
        elif meant:
            said.append(f"It called {call} in place of {meant}.")
        elif any(_fits(one, call, schemas) for one in wanted):
            said.append(f"It called {call} once too often.")
        else:
            said.append(f"It called {call}, which was not wanted.")
        missing = [one for one in missing if one is not meant]
    return " ".join([*said, *(f"It did not call {one}." for one in missing)])


def _fits(wanted: Call, made: Call, schemas: Schemas) -> bool:
    if made.is_invalid or wanted.name != made.name:
        return False
    parameters = schemas.get(made.name, {}).get("properties", {})
    given = {name: one["default"] for name, one in parameters.items() if "default" in one}
    given |= made.arguments
    return all(_is_same(value, given.get(name)) for name, value in wanted.arguments.items())


def _is_same(one: Any, other: Any) -> bool:
    """5, 5.0 and "5" are the same, since a tool reads them so. True and 1 are not."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_same, one, other))
    if isinstance(one, str) != isinstance(other, str):
        return bool(one == compact_json(other) or other == compact_json(one))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
