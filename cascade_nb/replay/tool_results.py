"""`cache=True`: a tool's result is stored, and stands in for the same call later."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cascade_nb.budget.cap import count_call
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Emit, Event, Notice, ToolOutput
from cascade_nb.core.protocols import Executor
from cascade_nb.exceptions import ReplayStoreError
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.store import Entry
from cascade_nb.replay.tool_inputs.call import CallKeys, keys_of_call
from cascade_nb.replay.tool_inputs.content import Unkeyable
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
        keys = self._keys(call, context.emit)
        async with self._in_order:
            stored = await self._recall(call, keys, context.emit) if keys else None
        if stored:
            # It counts against the cap, or a run that the cap ended would replay differently.
            return count_call(call, context) or stored
        if not keys:
            return await self.inner.execute(call, context)
        drew = False

        def watch(event: Event) -> None:
            nonlocal drew
            drew |= isinstance(event, ToolOutput) and any("image/" in kind for kind in event.data)
            context.emit(event)

        result = await self.inner.execute(call, context.with_emit(watch))
        if result.error is None and not result.files:
            value = {"result": _as_json(result), "seen": result.seen, "portion": result.portion}
            value |= {"drew": True} if drew else {}
            try:
                await self.access.keep(keys.key, "tool", value, context.emit)
            except asyncio.CancelledError as error:
                error.partial = result  # type: ignore[attr-defined]
                raise
        return result

    def _keys(self, call: ToolCall, emit: Emit) -> CallKeys | None:
        tool = self.tools[call.name]
        try:
            return keys_of_call(tool, call, self.max_chars, self.vision) if tool.cache else None
        except Unkeyable as error:
            text = (
                f"Tool {tool.name!r} is not cached: {error}, so a change in it would go unseen. "
                "Hold its path or address instead, and open it inside the tool."
            )
            emit(Notice(text, warning=True))
            return None

    async def _recall(self, call: ToolCall, keys: CallKeys, emit: Emit) -> ToolResult | None:
        def read(entry: Entry) -> tuple[str, ToolResult]:
            fields = {name: entry.value[name] for name in ("result", "seen", "portion")}
            if entry.value.get("drew"):
                emit(Notice(f"The figure of {call.name!r} is not shown, since no image is cached."))
            return entry.key, ToolResult.of(call, cached_at=entry.created, **fields)

        found = await self.access.recall(keys, read, emit)
        if found and found[0] != keys.key:
            # From now on it stands for the globals as they are, and for no others.
            with suppress(ReplayStoreError):
                await self.access.store.move(found[0], keys.key)
        return found[1] if found else None


def _as_json(result: ToolResult) -> Any:
    """The value if JSON gives it back unchanged, and otherwise what the model saw."""
    with suppress(TypeError, ValueError, RecursionError):
        if json.loads(json.dumps(result.result)) == result.result:
            return result.result
    return result.seen
