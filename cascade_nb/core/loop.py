"""The loop: ask, run the calls, and go on until there is an answer or a limit."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import run_deadline
from cascade_nb.core.events import StepStarted
from cascade_nb.core.messages import Reply, Request, Status
from cascade_nb.core.protocols import Executor, LimitReached, Responder
from cascade_nb.core.result import RunResult
from cascade_nb.core.state import RunState
from cascade_nb.core.text import counted
from cascade_nb.exceptions import OutputValidationError, ToolExecutionError


@dataclass
class Loop:
    state: RunState
    model: Responder
    executor: Executor
    max_iterations: int
    #: Raises `LimitReached` if the budget would refuse this request.
    check_budget: Callable[[Request], None]
    raise_tool_errors: bool = False

    async def run(self, eager_calls: Sequence[ToolCall] = ()) -> RunResult:
        try:
            if eager_calls:
                planned = self.state.add_reply(Reply(tool_calls=tuple(eager_calls)))
                self._review(await self.state.run_tools(self.executor, planned.tool_calls, 1))
            while (reply := await self._ask()).tool_calls:
                self._review(await self.state.run_tools(self.executor, reply.tool_calls))
                if self.state.iterations >= self.max_iterations:
                    limit = counted(self.max_iterations, "iteration")
                    raise LimitReached(Status.MAX_ITERATIONS, f"The limit of {limit} was reached.")
        except LimitReached as limit:
            return await self._wrap_up(limit)
        return self._conclude(reply, Status.COMPLETED, "")

    async def _ask(self, wrap_up: Status | None = None) -> Reply:
        if (deadline := run_deadline.get()) is not None and time.monotonic() >= deadline:
            raise TimeoutError
        self.state.emit(StepStarted(wrap_up))
        request = self.state.request(wrap_up)
        reply = await self.model.complete(request, self.state.emit)
        return self.state.add_reply(reply.without_calls() if request.tools_forbidden else reply)

    def _review(self, results: list[ToolResult]) -> None:
        for result in results:
            if self.raise_tool_errors and result.state in ("error", "timeout"):
                message = f"Tool {result.tool_name!r} failed: {result.error}"
                raise ToolExecutionError(message, result.tool_name) from result.exception
        if any(result.state == "capped" for result in results):
            raise LimitReached(Status.MAX_TOOL_CALLS, "The limit on tool calls was reached.")

    async def _wrap_up(self, limit: LimitReached) -> RunResult:
        try:
            if limit.status != Status.BUDGET:  # Where limits meet, the budget is the one named.
                self.check_budget(self.state.request())
        except LimitReached as also_met:
            limit = also_met
        try:
            return self._conclude(await self._ask(limit.status), limit.status, limit.reason)
        except LimitReached as refusal:
            return self.state.finish(refusal.status, refusal.reason)

    def _conclude(self, reply: Reply, status: Status, reason: str) -> RunResult:
        if reply.squeezed_at is not None:
            cut = "the answer short" if reply.finish == "length" else "the tool results to fit"
            status, reason = Status.BUDGET, f"{reason} The budget cut {cut}."
        elif reply.finish == "length":
            status = Status.TRUNCATED if status == Status.COMPLETED else status
            reason += " The answer hit the model's output limit; raise max_tokens."
        elif reply.finish == "refusal":
            reason += " The model refused to answer."
        elif not reply.content.strip():
            reason += " The model's reply held no answer."
        if status == Status.COMPLETED and reply.output_problem:
            raise OutputValidationError(
                f"The answer did not fit output= in three tries ({reply.output_problem}). "
                "Simplify the type, describe its fields, use a stronger model, or try --fresh."
            )
        if reply.output_problem:
            reason += f" The answer did not fit output= ({reply.output_problem})."
        if status == Status.COMPLETED and not reply.content.strip():
            status = Status.FAILED
        return self.state.finish(status, reason.strip() or None, reply)
