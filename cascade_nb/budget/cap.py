"""`max_tool_calls`. It is the last gate, so a call that never runs does not use it up."""

from dataclasses import dataclass

from cascade_nb.budget.ledger import lock
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.protocols import Executor
from cascade_nb.core.rounds import StartWatch
from cascade_nb.core.text import counted


@dataclass(eq=False)
class Allowance:
    limit: int
    used: int = 0


def count_call(call: ToolCall, context: RunContext) -> ToolResult | None:
    """Count the call against every allowance. If one is used up, return the refusal instead."""
    with lock:
        for allowance in _allowances(context):
            if allowance.used >= allowance.limit:
                limit = counted(allowance.limit, "tool call")
                text = f"Not run: the limit of {limit} was reached. Answer from what you have."
                return ToolResult.failure(call, "capped", text)
        _count(context, 1)
    return None


def _allowances(context: RunContext) -> list[Allowance]:
    return [session.allowance for session in context.sessions if session.allowance]


def _count(context: RunContext, calls: int) -> None:
    with lock:
        for allowance in _allowances(context):
            allowance.used += calls


@dataclass
class Capped:
    inner: Executor

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        if not _allowances(context):
            return await self.inner.execute(call, context)
        if refusal := count_call(call, context):
            return refusal
        watch = StartWatch(context.emit)
        try:
            return await self.inner.execute(call, context.with_emit(watch))
        finally:
            if not watch.began:  # It was stopped while it waited for its turn.
                _count(context, -1)
