"""What the model must decide before a query: what kind of thing is wanted, and by what measure.

Left to go straight to SQL, it writes max() for any "most", and forgets to group. A grammar makes
it choose among the table's columns first. The SQL that follows is its own.
"""

import re
from collections.abc import Iterable, Sequence

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local.call_grammar import one_of
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, PLOT_TOOL, columns_of

DESCRIPTION, ROWS = "Need: a description", "Need: a list"
#: The plan for each kind of chart.
CHARTS = {f"Need: a {kind} chart": kind for kind in ("bar", "line", "scatter")} | {
    "Need: a histogram": "hist"
}

_START = "Need: the "
_MOST_COLUMNS = 200
_GRAMMAR = r"""
root ::= ({}) "\n"
figure ::= counted | (summed | extreme) " " quantity | related
related ::= "correlation " ("of " | "between ") quantity " and " quantity
measure ::= counted | (summed | "single " ("highest" | "lowest")) " " quantity
counted ::= "count" | "percentage" | "distinct " column "s"?
summed ::= "total" | "average" | "mean" | "median" | "standard deviation of"
extreme ::= "maximum" | "minimum" | "max" | "min" | "highest" | "lowest"
column ::= {}
quantity ::= {}
"""


def grammar_for(tools: Sequence[ToolSpec]) -> str:
    """For what follows "Need:"."""
    names = {tool.name for tool in tools}
    fixed = [ROWS, *[DESCRIPTION] * (DESCRIBE_TOOL in names)]
    fixed += CHARTS if PLOT_TOOL in names else ()
    others = one_of(plan.removeprefix("Need:") for plan in fixed)
    root = f'" the " (figure | quantity | column ", by " measure) | " a " related | {others}'
    every = _any_of([name for name, kind in columns_of(tools) if kind != "double"])
    return _GRAMMAR.format(root, every, _any_of(_quantities(tools)))


def grammar_to_finish(plan: str, tools: Sequence[ToolSpec]) -> str | None:
    """If the plan only names a quantity, the model has still to say which figure of it."""
    name = plan.rpartition(_START)[2]
    if name not in _spellings(_quantities(tools)):
        return None
    return _GRAMMAR.format('" the " (summed | extreme) " " quantity', *[one_of([name])] * 2)


def is_for_a_figure(plan: str) -> bool:
    return plan.startswith(_START)


def columns_in(plans: Iterable[str], tools: Sequence[ToolSpec]) -> list[str]:
    """The columns that these plans for figures go by."""
    wanted = "\n".join(filter(is_for_a_figure, (plan.rpartition("\n")[2] for plan in plans)))

    def is_in_a_plan(spelling: str) -> bool:
        return bool(re.search(rf"(?m) {re.escape(spelling)}s?(,| and |$)", wanted))

    return [name for name in dict(columns_of(tools)) if any(map(is_in_a_plan, _spellings([name])))]


def for_each(plan: str, column: str) -> str:
    """A plan for one figure becomes a plan for that figure of each of the column's values."""
    return plan if ", by " in plan else plan.replace(_START, f"{_START}{column}, by ")


def _quantities(tools: Sequence[ToolSpec]) -> list[str]:
    return [name for name, kind in columns_of(tools) if kind != "text"]


def _any_of(names: Sequence[str]) -> str:
    return one_of(_spellings(names)) if 0 < len(names) <= _MOST_COLUMNS else r"[^\n,]+"


def _spellings(names: Sequence[str]) -> Iterable[str]:
    return (one for name in names for one in (name, name.lower(), name.lower().replace("_", " ")))
