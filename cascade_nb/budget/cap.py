"""`max_tool_calls`. It is the last gate, so a call that never runs does not use it up."""

from collections.abc import Sequence
from dataclasses import dataclass

from cascade_nb.budget.ledger import lock
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.events import Emit, Event, ToolStarted
from cascade_nb.core.protocols import Executor
from cascade_nb.core.text import counted


@dataclass(eq=False)
class Allowance:
    limit: int
    used: int = 0


@dataclass
class Capped:
    inner: Executor
    allowances: Sequence[Allowance]

    def refusal(self, call: ToolCall) -> ToolResult | None:
        """Count the call against every allowance, unless one is used up."""
        with lock:
            for allowance in self.allowances:
                if allowance.used >= allowance.limit:
                    limit = counted(allowance.limit, "tool call")
                    text = f"Not run: the limit of {limit} was reached. Answer from what you have."
                    return ToolResult.failure(call, "capped", text)
            self._count(1)
        return None

    def _count(self, calls: int) -> None:
        with lock:
            for allowance in self.allowances:
                allowance.used += calls

    async def execute(self, call: ToolCall, emit: Emit) -> ToolResult:
        began = False

        def watch(event: Event) -> None:
            nonlocal began
            began |= isinstance(event, ToolStarted)
            emit(event)

        if refusal := self.refusal(call):
            return refusal
        try:
            return await self.inner.execute(call, watch)
        finally:
            if not began:  # It was stopped while it waited for its turn.
                self._count(-1)
