"""`cache=True`: a tool's result is stored, and stands in for the same call later."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from cascade_nb.budget.cap import count_call
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Emit, Event, Notice
from cascade_nb.core.protocols import Executor
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.store import Entry
from cascade_nb.replay.tool_inputs.call import key_of_call
from cascade_nb.replay.tool_inputs.content import Unkeyable
from cascade_nb.replay.tool_values import FigureCollector, from_json, to_json
from cascade_nb.tools.definition import Tool


@dataclass
class Cached:
    inner: Executor
    access: StoreAccess
    tools: Mapping[str, Tool]
    max_chars: int
    vision: bool
    #: A look-up must not let later calls overtake.
    _in_order: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        def read(entry: Entry) -> tuple[ToolResult, list[Event]]:
            return from_json(call, entry.value, entry.created)

        key = self._key(call, context.emit)
        async with self._in_order:
            stored = await self.access.recall([key], read, context.emit) if key else None
        if not key:
            return await self.inner.execute(call, context)
        if stored:
            # It counts against the cap, or a run that the cap ended would replay differently.
            if refusal := count_call(call, context):
                return refusal
            result, shown = stored
            for event in shown:
                context.emit(event)
            return result
        figures = FigureCollector(call, context.emit)
        result = await self.inner.execute(call, context.with_emit(figures))
        if result.error is None and not (result.files or result.shortfall):
            value = to_json(result) | figures.to_json(may_keep=not self.vision)
            try:
                await self.access.keep(key, "tool", value, context.emit)
            except asyncio.CancelledError as error:
                error.partial = result  # type: ignore[attr-defined]
                raise
        return result

    def _key(self, call: ToolCall, emit: Emit) -> str | None:
        if not (tool := self.tools[call.name]).cache:
            return None
        try:
            return key_of_call(tool, call, self.max_chars, self.vision)
        except Unkeyable as error:
            text = (
                f"Tool {tool.name!r} is not cached: {error}, so a change in it would go unseen. "
                "Hold its path or address instead, and open it inside the tool."
            )
            emit(Notice(text, warning=True))
            return None
