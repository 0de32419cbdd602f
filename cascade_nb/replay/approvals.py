"""Which approved calls have run, so that nobody approves a refund twice without knowing it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.keys import key_of
from cascade_nb.core.protocols import Executor
from cascade_nb.core.rounds import StartWatch
from cascade_nb.exceptions import ReplayStoreError
from cascade_nb.replay.store import Entry, Store

KIND = "approval"
#: A copy of the run claimed the call, and was stopped before it began.
_RELEASED = {"released": True}


def _when(entry: Entry) -> str:
    return time.strftime("%Y-%m-%d at %H:%M %Z", time.localtime(entry.created))


def _call_key(call: ToolCall) -> str:
    return key_of(KIND, call.name, call.arguments)


def _waiting_key(call: ToolCall, context: RunContext) -> str | None:
    """The key of a call that waited for approval. All copies of the saved run share it."""
    left_by = context.waiting_since(call.id)
    return key_of(KIND, left_by, call.id) if left_by else None


class ApprovalLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def last_run(self, call: ToolCall) -> str:
        """A sentence for the approver, or nothing if the call is new."""
        with suppress(ReplayStoreError):
            for entry in await self._store.get([_call_key(call)]):
                return f"This call already ran on {_when(entry)}. Approving runs it again."
        return ""

    async def outcome(self, call: ToolCall, context: RunContext) -> ToolResult | None:
        """What another copy of the run got from a waiting call, which no answer can undo now."""
        key = _waiting_key(call, context)
        entries = await self._store.get([key]) if key else ()
        return next((_as_result(call, one) for one in entries if one.value != _RELEASED), None)

    async def run(self, executor: Executor, call: ToolCall, context: RunContext) -> ToolResult:
        """No write is awaited, since a stop at that moment would lose a claim or a result."""
        key, result, watch = _waiting_key(call, context), None, StartWatch(context.emit)
        if key and (earlier := self._write(key, {}, unless=lambda one: one.value != _RELEASED)):
            return _as_result(call, earlier)
        try:
            result = await executor.execute(call, context.with_emit(watch))
        finally:
            ending = {name: getattr(result, name) for name in ("seen", "error", "state") if result}
            with suppress(ReplayStoreError):
                if key:
                    self._write(key, ending if watch.began else _RELEASED)
                if watch.began:
                    self._write(_call_key(call), {})
        return result

    def _write(
        self, key: str, value: dict[str, Any], unless: Callable[[Entry], bool] | None = None
    ) -> Entry | None:
        return self._store.write(Entry(key, KIND, time.time(), value), unless).result()


def _as_result(call: ToolCall, entry: Entry) -> ToolResult:
    if not entry.value:
        problem = f"This call began on {_when(entry)} and gave no result. It was not made again."
        return ToolResult.failure(call, "error", problem)
    return ToolResult.of(call, result=entry.value["seen"], cached_at=entry.created, **entry.value)
