"""Which approved calls have run, so that nobody approves a refund twice without knowing it."""

import asyncio
import time
from contextlib import suppress

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Event, ToolStarted
from cascade_nb.core.keys import key_of
from cascade_nb.core.protocols import Executor
from cascade_nb.exceptions import ReplayStoreError
from cascade_nb.replay.store import Entry, Store

KIND = "approval"
_KEPT = ("seen", "error", "state")


def _when(entry: Entry) -> str:
    return time.strftime("%Y-%m-%d at %H:%M %Z", time.localtime(entry.created))


def _call_key(call: ToolCall) -> str:
    return key_of(KIND, call.name, call.arguments)


def _waiting_key(call: ToolCall, context: RunContext) -> str | None:
    """The key of a call that waited for approval. All copies of the saved run share it."""
    earlier = (context.resumed or {}).get(call.id)
    return key_of(KIND, earlier.left_by, call.id) if earlier and earlier.left_by else None


class ApprovalLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def last_run(self, call: ToolCall) -> str:
        """A sentence for the approver, or nothing if the call is new."""
        with suppress(ReplayStoreError):
            for entry in await self._store.get([_call_key(call)]):
                return f"This call already ran on {_when(entry)}. Approving runs it again."
        return ""

    async def claim(self, call: ToolCall, context: RunContext) -> ToolResult | None:
        """None if the call may run. If another copy of the run has made it, the result of that."""
        if not (key := _waiting_key(call, context)):
            return None
        if await asyncio.to_thread(self._store.add, [Entry(key, KIND, time.time(), {})]):
            return None
        [entry] = await self._store.get([key])
        if entry.value.get("released"):
            return None
        if "seen" not in entry.value:
            problem = (
                f"This call began on {_when(entry)}, and is not made twice. It gave no result."
            )
            return ToolResult.failure(call, "error", problem)
        return ToolResult.of(
            call, result=entry.value["seen"], cached_at=entry.created, **entry.value
        )

    async def run(self, executor: Executor, call: ToolCall, context: RunContext) -> ToolResult:
        result, began = None, False

        def watch(event: Event) -> None:
            nonlocal began
            began |= isinstance(event, ToolStarted)
            context.emit(event)

        try:
            result = await executor.execute(call, context.with_emit(watch))
        finally:
            entries = [Entry(_call_key(call), KIND, time.time(), {})] if began else []
            if key := _waiting_key(call, context):
                ending = {
                    name: getattr(result, name) for name in ("seen", "error", "state") if result
                }
                entries.append(
                    Entry(key, KIND, time.time(), ending if began else {"released": True})
                )
            # The write is not awaited, since a stop at that moment would lose the call's result.
            with suppress(ReplayStoreError):
                for entry in entries:
                    self._store.write(entry).result()
        return result
