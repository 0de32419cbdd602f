"""The innermost `Executor`: it runs one call in the right place, under its time-out."""

import asyncio
import inspect
import itertools
import math
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Executor as Pool
from dataclasses import replace
from typing import Any

from cascade_nb.core.calls import CallState, ToolCall, ToolResult
from cascade_nb.core.context import Calling, RunContext, current_context, using
from cascade_nb.core.events import Notice, ToolStarted
from cascade_nb.core.frozen import altered
from cascade_nb.core.text import cut_middle
from cascade_nb.runtime.clock import check_still_wanted, tool_time_out
from cascade_nb.runtime.signals import (
    Abort,
    call_with_alarm,
    on_caller_thread,
    signals_reach_caller,
)
from cascade_nb.runtime.threads import follow_threads
from cascade_nb.runtime.workers import Work, in_pool, in_task, on_thread
from cascade_nb.tools.definition import Tool
from cascade_nb.values.frames import is_lazy_frame
from cascade_nb.values.printed import Printed
from cascade_nb.values.render import render
from cascade_nb.values.steady import steady_text

_NESTED_LOOP_HINT = (
    " A sync tool shares the kernel's event loop. Make the tool async, give it thread=True, "
    "or set %config CascadeMagics.nest_asyncio = True."
)
_MOST_PARTS_SEARCHED = 200
#: Makes a finished future a result. None stands for a thread that was ended.
_Read = Callable[[asyncio.Future[Any]], ToolResult | None]


class Runner:
    def __init__(self, tools: Mapping[str, Tool], pool: Pool | None, max_chars: int) -> None:
        self._tools = tools
        self._pool = pool
        self._max_chars = max_chars
        self._in_order = asyncio.Lock()
        follow_threads()

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        """When cancelled, the error's `partial` is the result that the call ended with."""
        tool = self._tools[call.name]
        attempt = _Attempt(tool, call, context, self._max_chars)
        inside = context._replace(
            parents=(*context.parents, context.emit),
            calling=attempt.calling,
            outermost_call=context.outermost_call or (call, context.emit),
        )
        try:
            with using(inside):
                await self._run(tool, attempt)
        except asyncio.CancelledError as error:
            error.partial = attempt.finished()  # type: ignore[attr-defined]
            raise
        finally:
            for coroutine in filter(inspect.iscoroutine, attempt.unawaited):
                coroutine.close()
        return attempt.finished()

    async def _run(self, tool: Tool, attempt: "_Attempt") -> None:
        if tool.is_async:
            await attempt.run_async(attempt.begin())
        elif self._pool:
            await attempt.run_in_pool(self._pool)
        elif tool.thread:
            await attempt.run_on_thread(attempt.begin())
        else:
            async with self._in_order:
                await attempt.run_in_turn(attempt.begin())
        while attempt.unawaited:
            await attempt.run_async(attempt.unawaited.pop)
        if attempt.unread:
            async with self._in_order:
                await attempt.run_in_turn(attempt.unread.pop)


class _Attempt:
    """One call on its way."""

    def __init__(self, tool: Tool, call: ToolCall, context: RunContext, max_chars: int) -> None:
        self._tool, self._call, self._max_chars = tool, call, max_chars
        self._context, self._emit = context, context.emit
        self.calling = Calling(call, context)
        #: What is left of the time-out, which covers every stage of the call.
        self._seconds = tool.timeout_seconds
        self._started: float | None = None
        self._is_under_way = False
        self._result: ToolResult | None = None
        #: What the tool returned in place of a value, as a lambda or a decorator may.
        self.unawaited: list[Any] = []
        #: A value that came back to the loop, where no time-out could end the reading of it.
        self.unread: list[Any] = []

    def begin(self) -> Callable[[], Any]:
        check_still_wanted(self._context)
        self._emit(ToolStarted(self._call))
        self._started = time.monotonic()
        tool, arguments = self._tool, self._call.arguments
        return tool.bind(tool.validate(arguments))

    def _under_way(self) -> None:
        self._is_under_way, self._result = True, None

    @property
    def result(self) -> ToolResult:
        """How the call would end if it were stopped now."""
        if self._result:
            return self._result
        if not self._is_under_way:
            return ToolResult.unstarted(self._call)
        text = "The run was stopped before this call finished."
        return ToolResult.failure(self._call, "stopped", text)

    def finished(self) -> ToolResult:
        seconds = time.monotonic() - self._started if self._started else 0.0
        result, calling = self.result, self.calling
        if paused := calling.paused or (None if self._started else calling.to_resume):
            state: CallState = "pending" if paused.status == "pending" else "stopped"
            result = ToolResult.failure(self._call, state, paused.reason, paused=paused)
        elif calling.shortfalls:
            # Sorted, since agents that run side by side may end in another order on a replay.
            seen = "\n".join([result.seen, *sorted(set(calling.endings))])
            result = replace(result, seen=seen, shortfall=calling.shortfalls[0])
        return altered(result, duration_ms=seconds * 1000)

    async def run_in_turn(self, job: Callable[[], Any]) -> None:
        deadline = current_context().deadline
        if not signals_reach_caller() and (deadline or self._seconds is not None):
            await self.run_on_thread(job)
            return
        await asyncio.sleep(0)  # Lets a pending stop in before the loop stands still.

        def run() -> None:
            self._under_way()
            with tool_time_out(self._seconds, loop=None) as countdown:

                def seconds_left() -> float:
                    left = min(countdown.left(), (deadline or math.inf) - time.monotonic())
                    countdown.abandoned |= left <= 0
                    return left

                result = call_with_alarm(lambda: self._outcome(job), seconds_left, lambda: None)
            if result and not (countdown.abandoned and _ended_by_a_stop(result)):
                self._result = result
            elif countdown.left() <= 0:
                self._result = self._timed_out()
            self._seconds = self._seconds and countdown.left()

        await on_caller_thread(run)

    async def run_on_thread(self, job: Callable[[], Any]) -> None:
        await self._watch(lambda: on_thread(lambda: self._outcome(job)), asyncio.Future.result)

    async def run_async(self, job: Callable[[], Awaitable[Any]]) -> None:
        async def run() -> ToolResult:
            try:
                value = await job()
            except (Exception, SystemExit) as error:
                return self._ended(None, self._raised(error))
            return self._outcome(lambda: value, on_loop=True)

        await self._watch(lambda: in_task(run()), asyncio.Future.result)

    async def run_in_pool(self, pool: Pool) -> None:
        import pickle

        job = self.begin()
        try:
            await self._watch(
                lambda: in_pool(pool, job), lambda done: self._outcome(done.result, on_loop=True)
            )
        except (pickle.PicklingError, TypeError) as error:
            self._result = self._raised(
                error.__cause__ or error,
                " The tool could not be pickled for the pool. Make connections, locks and files "
                "inside the tool instead of reading them from the notebook.",
            )
        except Exception as error:
            self._result = self._raised(error, " The pool did not take the call.")

    async def _watch(self, start: Callable[[], Work], read: _Read) -> None:
        self._under_way()
        with tool_time_out(self._seconds, asyncio.get_running_loop()) as countdown:
            work = start()
        try:
            if not await work.wait(countdown):
                self._result = self._timed_out()
            elif work.future.cancelled():
                self._result = self._raised(RuntimeError("The tool's work was cancelled."))
        finally:
            self._seconds = self._seconds and countdown.left()
            if not work.future.done():
                countdown.abandoned = True
                await self._stop(work, read)
            elif not work.future.cancelled():
                self._result = read(work.future) or self.result

    async def _stop(self, work: Work, read: _Read) -> None:
        try:
            await work.stop()
        finally:
            if not work.future.done() or (work.future.cancelled() and work.out_of_reach):
                note = f"Tool {self._call.name!r} could not be stopped and may still be running."
                self._emit(Notice(note, warning=True))
                error = f"{self.result.error} {note}"
                self._result = ToolResult.failure(self._call, self.result.state, error)
            elif self.result.state == "stopped" and not work.future.cancelled():
                # A call that got to its end even so must not be made again on resuming.
                late = read(work.future)
                self._result = late if late and late.state == "ok" else self.result

    def _outcome(self, job: Callable[[], Any], on_loop: bool = False) -> ToolResult:
        """Rendering is inside the time-out, because a generator or a `repr` is the tool's code."""
        try:
            value = job()
            if inspect.isawaitable(value):
                self.unawaited.append(value)
                return self.result
            if on_loop and _is_lazy(value):
                self.unread.append(value)
                return self.result
            result = result_of(self._call, value, self._max_chars)
        except (Abort, KeyboardInterrupt):
            raise
        except BaseException as error:
            return self._ended(None, self._raised(error))
        return self._ended(result.result, result)

    def _ended(self, value: Any, result: ToolResult) -> ToolResult:
        if self._context.after_tool:
            self._context.after_tool(value)
        return result

    def _raised(self, error: BaseException, hint: str = "") -> ToolResult:
        try:
            text = f"{type(error).__name__}: {steady_text(error)}"
        except Exception:
            text = type(error).__name__
        if isinstance(error, RuntimeError) and "event loop" in text and "running" in text:
            hint = _NESTED_LOOP_HINT
        elif type(error).__name__ in ("KilledWorker", "BrokenProcessPool"):
            text = "The worker that ran this tool died, perhaps for lack of memory"
            hint = f" ({type(error).__name__})."
        text = cut_middle(text, min(self._max_chars, 2000)) + hint
        return ToolResult.failure(self._call, "error", text, exception=error)

    def _timed_out(self) -> ToolResult:
        text = f"Tool {self._call.name!r} timed out after {self._tool.timeout_seconds:g} seconds."
        return ToolResult.failure(self._call, "timeout", text)


def result_of(call: ToolCall, value: Any, max_chars: int, **fields: Any) -> ToolResult:
    """The result of a call that returned `value`."""
    if isinstance(value, Printed):
        (text, portion), value = value.rendered(max_chars), value.value
    else:
        text, portion = render(value, max_chars)
    seen = text if text.strip() else "(empty text)"
    return ToolResult.of(call, result=value, seen=seen, portion=portion, **fields)


def _ended_by_a_stop(result: ToolResult) -> bool:
    # `concurrent.futures` has a CancelledError of its own.
    return type(result.exception).__name__ == "CancelledError"


def _is_lazy(value: object) -> bool:
    """Whether rendering it would do more of the tool's work, as for a generator."""
    parts = [value]
    for part in itertools.islice(parts, _MOST_PARTS_SEARCHED):
        if isinstance(part, str | int | float | None):
            continue
        if isinstance(part, dict | list | tuple):
            members = part.values() if isinstance(part, dict) else part
            parts += itertools.islice(members, max(0, _MOST_PARTS_SEARCHED - len(parts)))
        elif isinstance(part, Iterator) or is_lazy_frame(part):
            return True
    return False
