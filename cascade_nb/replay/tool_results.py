"""`cache=True`: a tool's result is stored, and stands in for the same call later."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cascade_nb.budget.cap import count_call
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.protocols import Executor
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.store import Entry


class Cached:
    """`key_of` gives the key for a call, or None if its tool is not cached."""

    def __init__(
        self,
        inner: Executor,
        access: StoreAccess,
        key_of: Callable[[ToolCall], str | None],
    ) -> None:
        self._inner, self._access, self._key_of = inner, access, key_of
        self._in_order = asyncio.Lock()  # A look-up must not let later calls overtake.

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        def read(entry: Entry) -> ToolResult:
            return ToolResult.of(call, cached_at=entry.created, **entry.value)

        key = self._key_of(call)
        async with self._in_order:
            stored = await self._access.recall(key, read, context.emit) if key else None
        if stored:
            # It counts against the cap, or a run that the cap ended would replay differently.
            return count_call(call, context) or stored
        result = await self._inner.execute(call, context)
        if key and result.error is None and not result.files:
            value = {"result": _as_json(result), "seen": result.seen, "portion": result.portion}
            try:
                await self._access.keep(key, "tool", value, context.emit)
            except asyncio.CancelledError as error:
                error.partial = result  # type: ignore[attr-defined]
                raise
        return result


def _as_json(result: ToolResult) -> Any:
    """The value if JSON gives it back unchanged, and otherwise what the model saw."""
    with suppress(TypeError, ValueError, RecursionError):
        if json.loads(json.dumps(result.result)) == result.result:
            return result.result
    return result.seen
