"""The check that a call names a tool and fits its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.protocols import Executor
from cascade_nb.core.text import one_line, suggestion
from cascade_nb.tools.definition import Tool


def find_mistake(tools: Mapping[str, Tool], call: ToolCall) -> str | None:
    """What is wrong with a call, worded for the model that made it."""
    if call.name not in tools:
        return (
            f"Unknown tool {one_line(call.name, 80)!r}.{suggestion(call.name, tools)} "
            f"The tools are: {', '.join(tools) or 'none'}."
        )
    if call.problem:
        return f"Invalid arguments for {call.name!r}: {call.problem}"
    try:
        tools[call.name].validate(call.arguments)
    except Exception as error:  # A user's own validator can raise anything.
        return f"Invalid arguments for {call.name!r}: {one_line(str(error), 2000)}"
    return None


@dataclass
class Validated:
    inner: Executor
    tools: Mapping[str, Tool]

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        if mistake := find_mistake(self.tools, call):
            return ToolResult.failure(call, "invalid", mistake)
        return await self.inner.execute(call, context)
