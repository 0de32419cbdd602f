"""What the model must decide before a query: the kind of answer, and what to work out for it.

Left to go straight to SQL, it writes max() for any "most", and forgets to group. A grammar makes
it choose among the table's columns first. The SQL that follows is its own.
"""

import re
from collections.abc import Iterable, Sequence

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local.known_tools import DATA_TOOLS, QUERY_TOOL
from cascade_nb.providers.local.turns import dumps

#: The plans that take no query.
ACT, DESCRIPTION = "Need: an act.", "Need: a description of the table."

_COLUMN = re.compile(r'(?:\(|, )(?:"([^"\n]+)"|(\w+)) ([a-z]+)')
_MOST_COLUMNS = 200
_GRAMMAR = """
root ::= " " (measured | chart | "a list of rows") "." | {}
measured ::= ("a number" | "an average" | "a " column) ", going by the " (counted | computed)
chart ::= "a chart of " (column | "the " (counted | computed)) (" against " column)?
counted ::= "number of rows" | "percentage of rows" | "number of different " column
computed ::= statistic " " quantity | "correlation of " quantity " and " quantity
statistic ::= "average" | "total" | "single highest" | "single lowest" | "median" | "spread of"
column ::= {}
quantity ::= {}
"""


def columns_of(tools: Sequence[ToolSpec]) -> list[tuple[str, str]]:
    """Each name and type. None beside other tools, since the question may be for one of those."""
    about = {tool.name: tool.description for tool in tools}
    if not {QUERY_TOOL} <= about.keys() <= DATA_TOOLS:
        return []
    found = _COLUMN.findall(about[QUERY_TOOL].partition("\n")[2])
    return [(quoted or bare, kind) for quoted, bare, kind in found]


def grammar_for(tools: Sequence[ToolSpec]) -> str | None:
    columns = columns_of(tools)
    if not 0 < len(columns) <= _MOST_COLUMNS:
        return None
    names = [name for name, _ in columns]
    quantities = [name for name, kind in columns if kind != "text"]
    fixed = one_of(plan.removeprefix("Need:") for plan in (DESCRIPTION, ACT))
    return _GRAMMAR.format(fixed, one_of(names), one_of(quantities or names))


def one_of(names: Iterable[str]) -> str:
    return " | ".join(map(dumps, dict.fromkeys(names)))
