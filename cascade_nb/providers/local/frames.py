"""The text columns of the pandas frames that `run_python` offers, and how code compares them."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local.known_tools import PYTHON_TOOL

_FRAME = re.compile(r"(?m)^(\w+): pandas DataFrame with columns (.*)")
_LITERAL = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_TEXT_COLUMN = re.compile(rf"({_LITERAL}) (?:text|category)\b")
_COMPARISON = re.compile(
    r"""\[['"]([^'"]+)['"]\](\.str\.lower\(\))? *[=!]= *(['"])([^'"\\\n]*)\3"""
)
# More would take longer to scan and to read than the question does.
MOST_COLUMNS, MOST_VALUES = 10, 20


class Comparison(NamedTuple):
    column: str
    value: str
    #: The column is put in lower case first.
    is_lowered: bool
    #: Where the value stands in the code, with its quotes.
    span: slice


def code_to_look(tools: Sequence[ToolSpec], question: str) -> str | None:
    """Code that gives the values of the text columns, of the frames that are named or of all."""
    about = next((tool.description for tool in tools if tool.name == PYTHON_TOOL), "")
    frames = {name: _TEXT_COLUMN.findall(columns) for name, columns in _FRAME.findall(about)}
    named = frames.keys() & set(re.findall(r"\w+", question)) or frames
    chosen = {name: columns for name, columns in frames.items() if columns and name in named}
    if not 0 < sum(map(len, chosen.values())) <= MOST_COLUMNS:
        return None
    return " | ".join(
        f"{{name: {frame}[name].dropna().astype(str).unique()[:{MOST_VALUES}].tolist()\n"
        f" for name in [{', '.join(columns)}]}}"
        for frame, columns in chosen.items()
    )


def values_in(result: str) -> dict[str, list[str]]:
    """What that code gave. Nothing, if it failed or its result was cut."""
    try:
        return {name: [*map(str, values)] for name, values in json.loads(result).items()}
    except (ValueError, AttributeError, TypeError):
        return {}


def comparisons(code: str) -> Iterator[Comparison]:
    """From the last to the first, so that replacing one leaves the others in place."""
    for found in reversed(list(_COMPARISON.finditer(code))):
        yield Comparison(found[1], found[4], bool(found[2]), slice(found.start(3), found.end()))
