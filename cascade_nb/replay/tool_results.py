"""`cache=True`: a tool's result is stored, and stands in for the same call later."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cascade_nb.budget.cap import count_call
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Emit, Event, Notice
from cascade_nb.core.protocols import Executor
from cascade_nb.exceptions import ReplayStoreError
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.figures import Figures, shown_again
from cascade_nb.replay.store import Entry
from cascade_nb.replay.tool_inputs.call import CallKeys, keys_of_call
from cascade_nb.replay.tool_inputs.content import Unkeyable
from cascade_nb.tools.definition import Tool


class _Stored(NamedTuple):
    key: str
    result: ToolResult
    shown: list[Event]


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
            if refusal := count_call(call, context):
                return refusal
            for event in stored.shown:
                context.emit(event)
            return stored.result
        if not keys:
            return await self.inner.execute(call, context)
        figures = Figures(call, context.emit)
        result = await self.inner.execute(call, context.with_emit(figures))
        if result.error is None and not result.files:
            value = {"result": _as_json(result), "seen": result.seen, "portion": result.portion}
            value |= figures.to_json(may_keep=not self.vision)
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

    async def _recall(self, call: ToolCall, keys: CallKeys, emit: Emit) -> _Stored | None:
        def read(entry: Entry) -> _Stored:
            fields = {name: entry.value[name] for name in ("result", "seen", "portion")}
            result = ToolResult.of(call, cached_at=entry.created, **fields)
            return _Stored(entry.key, result, shown_again(call, entry.value))

        stored = await self.access.recall(keys, read, emit)
        if stored and stored.key != keys.key:
            # From now on it stands for the globals as they are, and for no others.
            with suppress(ReplayStoreError):
                await self.access.store.move(stored.key, keys.key)
        return stored


def _as_json(result: ToolResult) -> Any:
    """The value if JSON gives it back unchanged, and otherwise what the model saw."""
    with suppress(TypeError, ValueError, RecursionError):
        if json.loads(json.dumps(result.result)) == result.result:
            return result.result
    return result.seen
