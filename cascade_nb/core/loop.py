"""The loop: ask, run the calls, and go on until there is an answer or a limit."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.events import StepStarted
from cascade_nb.core.messages import Reply, Request, Status
from cascade_nb.core.protocols import Executor, LimitReached, Responder
from cascade_nb.core.result import RunResult
from cascade_nb.core.state import RunState
from cascade_nb.core.text import counted
from cascade_nb.exceptions import ToolExecutionError


class Referee(Protocol):
    """Knows what the layers' marks on a reply mean, so that the loop need not."""

    def limit_to_name(self, limit: LimitReached, next_request: Request) -> LimitReached: ...

    def verdict(self, reply: Reply, limit: LimitReached | None) -> tuple[Status, str | None]: ...


@dataclass
class Loop:
    state: RunState
    model: Responder
    executor: Executor
    max_iterations: int
    referee: Referee
    raise_tool_errors: bool = False

    async def run(self, eager_calls: Sequence[ToolCall] = ()) -> RunResult:
        try:
            if eager_calls:
                planned = self.state.add_reply(Reply(tool_calls=tuple(eager_calls)))
                self._review(await self.state.run_tools(self.executor, planned.tool_calls, 1))
            elif unstarted := self.state.take_unstarted():
                await self._iterate(unstarted)
            while (reply := await self._ask()).tool_calls:
                await self._iterate(reply.tool_calls)
        except LimitReached as limit:
            if limit.status == Status.PENDING:
                return self.state.finish(limit.status, limit.reason)
            return await self._wrap_up(limit)
        return self.state.finish(*self.referee.verdict(reply, None), reply)

    async def _iterate(self, calls: Sequence[ToolCall]) -> None:
        self._review(await self.state.run_tools(self.executor, calls))
        if self.state.iterations >= self.max_iterations:
            limit = counted(self.max_iterations, "iteration")
            raise LimitReached(Status.MAX_ITERATIONS, f"The limit of {limit} was reached.")

    async def _ask(self, wrap_up: Status | None = None) -> Reply:
        if (deadline := self.state.context.deadline) is not None and time.monotonic() >= deadline:
            raise TimeoutError
        self.state.emit(StepStarted(wrap_up))
        request = self.state.request(wrap_up)
        reply = await self.model.complete(request, self.state.context)
        return self.state.add_reply(reply.without_calls() if request.tools_forbidden else reply)

    def _review(self, results: list[ToolResult]) -> None:
        for result in results:
            if self.raise_tool_errors and result.state in ("error", "timeout"):
                message = f"Tool {result.tool_name!r} failed: {result.error}"
                raise ToolExecutionError(message, result.tool_name) from result.exception
        if any(result.state == "pending" for result in results):
            raise LimitReached(Status.PENDING, "The run waits for the approval of a call.")
        if any(result.state == "capped" for result in results):
            raise LimitReached(Status.MAX_TOOL_CALLS, "The limit on tool calls was reached.")

    async def _wrap_up(self, limit: LimitReached) -> RunResult:
        limit = self.referee.limit_to_name(limit, self.state.request())
        try:
            reply = await self._ask(limit.status)
        except LimitReached as refusal:
            return self.state.finish(refusal.status, refusal.reason)
        return self.state.finish(*self.referee.verdict(reply, limit), reply)
