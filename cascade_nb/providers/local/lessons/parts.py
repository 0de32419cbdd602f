"""What a worked example is made of."""

from typing import Any, NamedTuple

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Message
from cascade_nb.providers.local.schemas import Schema
from cascade_nb.providers.local.turns import Round, Turn

RADIUM = Turn("Who discovered radium?", answer="Marie and Pierre Curie discovered it.")


class Lesson(NamedTuple):
    tools: list[ToolSpec]
    turns: list[Turn]


def tool(name: str, description: str, *required: str, **optional: Schema) -> ToolSpec:
    properties = dict.fromkeys(required, {"type": "string"}) | optional
    return ToolSpec(name, description, {"properties": properties, "required": required})


def step(remark: str, name: str, result: str, /, **arguments: Any) -> Round:
    """With no result, the example ends at the call."""
    return Round(remark, [(ToolCall("", name, arguments), Message("tool", result))])


def together(*steps: Round) -> Round:
    """One reply with the calls of all these steps."""
    return Round("", [outcome for one in steps for outcome in one.outcomes])


def frame(*lines: str) -> str:
    """As a table is rendered, but for the counts and types, which the recipe does not read."""
    return "\n".join(["DataFrame: 0 rows x 0 columns", "dtypes: ", *lines])
