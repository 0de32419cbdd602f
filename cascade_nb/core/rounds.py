"""Running the calls of one reply so that each ends with exactly one result."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Emit, Event, ToolFinished, ToolStarted
from cascade_nb.core.protocols import Executor

MAX_PARALLEL = 8


class StartWatch:
    """Passes a call's events on, and notes whether the tool began."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.began = False

    def __call__(self, event: Event) -> None:
        self.began |= isinstance(event, ToolStarted)
        self._emit(event)


async def work_together(work: Callable[[], Awaitable[None]], count: int) -> None:
    """Run `count` copies of `work`. If one fails or we are cancelled, all end before we do."""

    async def worker() -> None:
        try:
            await work()
        except BaseException:
            # At once, not from a callback as a TaskGroup would, so no further sync tool begins.
            for other in workers:
                if other is not asyncio.current_task() and not other.cancelling():
                    other.cancel()
            raise

    workers = [asyncio.create_task(worker()) for _ in range(count)]
    outcomes = await asyncio.gather(*workers, return_exceptions=True)
    if errors := [outcome for outcome in outcomes if outcome is not None]:
        raise min(errors, key=lambda error: isinstance(error, asyncio.CancelledError))


async def run_round(
    executor: Executor,
    calls: Sequence[ToolCall],
    results: list[ToolResult],
    context: RunContext,
    max_parallel: int = MAX_PARALLEL,
) -> None:
    """Append the results to `results` in call order, also when the round is cut short."""
    finished: dict[int, ToolResult] = {}
    waiting = iter(enumerate(calls))

    def finish(index: int, result: ToolResult) -> None:
        finished[index] = result
        context.emit(ToolFinished(result))

    async def work() -> None:
        for index, call in waiting:
            try:
                finish(index, await executor.execute(call, context))
            except asyncio.CancelledError as error:
                if isinstance(partial := getattr(error, "partial", None), ToolResult):
                    finish(index, partial)
                raise

    try:
        count = min(len(calls), max_parallel)
        await (work() if count == 1 else work_together(work, count))
    finally:
        for index, call in enumerate(calls):
            if index not in finished:
                finish(index, ToolResult.unstarted(call))
            results.append(finished[index])
