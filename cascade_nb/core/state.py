"""One run's growing history, and the result that it would give at any moment."""

import copy
import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import (
    Emit,
    Event,
    Replied,
    RunFinished,
    ToolFinished,
    ToolStarted,
    ignore,
)
from cascade_nb.core.frozen import altered
from cascade_nb.core.messages import Message, Reply, Request, Status
from cascade_nb.core.protocols import Executor
from cascade_nb.core.result import RunResult
from cascade_nb.core.rounds import MAX_PARALLEL, run_round


class RunState:
    def __init__(self, opening: Request, context: RunContext) -> None:
        """`context.emit` hears each event once it is stamped and kept."""
        self.events: list[Event] = []
        self.emit = _keeping(self.events, context)
        self.context = context.with_emit(self.emit)
        self.iterations = 0
        self.tool_results: list[ToolResult] = []
        self.script: object = ""
        self.output_type: object = None
        self._opening = opening
        self._round: Sequence[ToolCall] = ()
        self._messages = list(opening.messages)
        self._call_ids = {call.id for message in self._messages for call in message.tool_calls}
        self._started = time.monotonic()

    def request(self, wrap_up: Status | None = None) -> Request:
        forbidden = self._opening.tools_forbidden or wrap_up is not None
        messages = tuple(self._messages)
        return altered(self._opening, messages=messages, tools_forbidden=forbidden, wrap_up=wrap_up)

    def add_reply(self, reply: Reply) -> Reply:
        """Put a reply in the history, with an id of its own for each call."""
        if (calls := tuple(self._with_own_ids(reply.tool_calls))) != reply.tool_calls:
            reply = replace(reply, tool_calls=calls)
        if reply.tool_calls or reply.content.strip():
            self._messages.append(
                Message(
                    "assistant",
                    reply.content,
                    reply.tool_calls,
                    native=reply.native,
                    anchor=reply.anchor,
                )
            )
        self.emit(Replied(reply))
        return reply

    def _with_own_ids(self, calls: Iterable[ToolCall]) -> Iterable[ToolCall]:
        for call in calls:
            if not call.id or call.id in self._call_ids:
                # Counted, not random, so that a replayed run makes the same requests.
                ids = (f"call{n:05}" for n in itertools.count(len(self._call_ids) + 1))
                call = replace(call, id=next(id for id in ids if id not in self._call_ids))
            self._call_ids.add(call.id)
            yield call

    def take_unstarted(self) -> list[ToolCall]:
        """The last round's calls that a stop kept from beginning. Their results are withdrawn."""
        start = self._start_of_results()
        unstarted = self.context.resumed or {}
        calls = [call for call in self._messages[start - 1].tool_calls if call.id in unstarted]
        if calls:
            self._messages[start:] = [m for m in self._messages[start:] if not m.unstarted]
            self.emit(Replied(Reply(tool_calls=tuple(calls))))
        return calls

    def _start_of_results(self) -> int:
        start = len(self._messages)
        while self._messages[start - 1].role == "tool":
            start -= 1
        return start

    async def run_tools(
        self, executor: Executor, calls: Sequence[ToolCall], max_parallel: int = MAX_PARALLEL
    ) -> list[ToolResult]:
        self.iterations += 1
        self._round = calls
        results: list[ToolResult] = []
        try:
            await run_round(executor, calls, results, self.context, max_parallel)
        finally:
            self._add_results(results)
        return results

    def _add_results(self, results: list[ToolResult]) -> None:
        self._round = ()
        self.tool_results += results
        start = self._start_of_results()
        # In call order, also where some of the round's results date from before a stop.
        new = [as_message(result, self._left_by(result)) for result in results]
        ended = {message.call_id: message for message in [*self._messages[start:], *new]}
        self._messages[start:] = [ended[c.id] for c in self._messages[start - 1].tool_calls]

    def _left_by(self, result: ToolResult) -> str:
        """A call that goes on waiting stays the same call, however often it is saved."""
        if not result.is_resumable or result.paused:
            return ""
        first = self.context.waiting_since(result.call_id)
        return first or (self.context.run_id if result.state == "pending" else "")

    def so_far(self) -> RunResult:
        """What a stop would leave, for when a tool holds the loop and the run cannot end."""
        twin = copy.copy(self)
        twin.events = list(self.events)
        twin.emit = _keeping(twin.events, self.context.with_emit(ignore))
        twin._messages, twin.tool_results = list(self._messages), list(self.tool_results)
        results = {call.id: ToolResult.unstarted(call) for call in self._round}
        for event in twin.events:
            if isinstance(event, ToolStarted) and event.call.id in results:
                text = "The run was stopped before this call finished."
                results[event.call.id] = ToolResult.failure(event.call, "stopped", text)
            elif isinstance(event, ToolFinished) and event.result.call_id in results:
                results[event.result.call_id] = event.result
        if results:
            twin._add_results(list(results.values()))
        return twin.finish(Status.STOPPED, "The run was stopped. A tool may still be running.")

    def finish(self, status: Status, reason: str | None, answer: Reply | None = None) -> RunResult:
        self.emit(RunFinished(status, reason))
        content = answer.content if answer and answer.content.strip() else ""
        is_typed = self._opening.output_schema is not None
        output = answer.output if answer and is_typed else content or None
        return RunResult(
            output=None if status == Status.FAILED else output,
            content=content,
            status=status,
            reason=reason,
            iterations=self.iterations,
            tool_results=self.tool_results,
            messages=self._messages,
            latency_ms=(time.monotonic() - self._started) * 1000,
            run_id=self.context.run_id,
            events=self.events,
            variables=self.context.variables or {},
            script=self.script,
            output_type=self.output_type,
        )


def _keeping(events: list[Event], context: RunContext) -> Emit:
    """A method would put the state in a cycle with its context, and leave both to the collector."""
    run_id, row, listener = context.run_id, context.row, context.emit

    def emit(event: Event) -> None:
        event.stamp(run_id, row)
        if not event.transient:
            events.append(event)
        listener(event)

    return emit


def as_message(result: ToolResult, left_by: str = "") -> Message:
    return Message.of(
        "tool",
        (result.seen, *result.files),
        call_id=result.call_id,
        is_error=result.error is not None,
        unfinished=result.state in ("stopped", "capped", "pending"),
        state=result.state,
        unstarted=result.is_resumable,
        shortfall=result.shortfall,
        paused=result.paused,
        replaced=result.replaced,
        left_by=left_by,
    )
