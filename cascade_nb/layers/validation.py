"""The check that a call names a tool and fits its parameters."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.protocols import Executor
from cascade_nb.core.text import one_line, suggestion
from cascade_nb.runtime.workers import within
from cascade_nb.tools.definition import Tool
from cascade_nb.tools.readings import sole_reading


def read_call(tools: Mapping[str, Tool], call: ToolCall) -> ToolCall | str:
    """The call as it will run, or else what is wrong, worded for the model that made it."""
    if call.name not in tools:
        return (
            f"Unknown tool {one_line(call.name, 80)!r}.{suggestion(call.name, tools)} "
            f"The tools are: {', '.join(tools) or 'none'}."
        )
    tool = tools[call.name]
    problem = call.problem or _problem(tool, call)
    if not problem:
        return call
    reading = replace(call, arguments=sole_reading(call.arguments, tool.input_schema))
    if reading.arguments is not call.arguments and not _problem(tool, reading):
        return reading
    return f"Invalid arguments for {call.name!r}: {problem}"


def _problem(tool: Tool, call: ToolCall) -> str | None:
    try:
        tool.validate(call.arguments)
    except Exception as error:  # A user's own validator can raise anything.
        return one_line(str(error), 2000) or type(error).__name__
    return None


async def read_call_in_time(tools: Mapping[str, Tool], call: ToolCall) -> ToolCall | str:
    """A pattern or a validator is the tool's own code, so the tool's time-out covers it."""
    tool = tools.get(call.name)
    if not (tool and tool.timeout_seconds and tool.may_validate_slowly):
        return read_call(tools, call)
    return await within(tool.timeout_seconds, lambda: read_call(tools, call)) or (
        f"Invalid arguments for {call.name!r}: checking them timed out after "
        f"{tool.timeout_seconds:g} seconds. Send shorter or simpler ones."
    )


@dataclass
class Validated:
    inner: Executor
    tools: Mapping[str, Tool]
    # A slow check must not let later calls overtake.
    _in_order: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        async with self._in_order:
            reading = await read_call_in_time(self.tools, call)
        if isinstance(reading, str):
            return ToolResult.failure(call, "invalid", reading)
        return await self.inner.execute(reading, context)
