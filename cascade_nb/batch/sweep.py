"""Running some of a stage's rows, a few at a time, through failures, limits and stops."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.running import opening_messages, perform_run
from cascade_nb.assembly.strict import shortfall
from cascade_nb.batch import pacing
from cascade_nb.batch.crew import Crew, Worker
from cascade_nb.batch.stage import Index, Row, Stage
from cascade_nb.core import events as ev
from cascade_nb.core.context import current_context
from cascade_nb.core.messages import Message, Status
from cascade_nb.core.result import RunResult
from cascade_nb.core.secrets import hide_secrets
from cascade_nb.core.text import counted
from cascade_nb.exceptions import (
    OutputValidationError,
    ProviderExecutionError,
)
from cascade_nb.replay.access import StoreAccess

#: This many refusals by the budget in a row end the sweep. One does not, since a later row may be
#: stored or smaller.
REFUSALS_IN_A_ROW = 200
#: Without a view, a wait is announced once it has lasted this long.
SILENT_SECONDS = 3.0


class Owner(Protocol):
    """What a sweep needs of its job."""

    def finish(self, stage: Stage, row: Row) -> None: ...

    def hear(self, event: ev.Event) -> None: ...

    def announce(self, text: str, warning: str) -> None: ...


@dataclass
class _Attempt:
    """A row that is under way, across the failures that it meets."""

    row: Row
    opening: tuple[Message, ...]
    #: The row failed on stored replies, and `retry_failed` has it asked again.
    afresh: bool = False
    result: RunResult | None = None

    def hear(self, event: ev.Event) -> None:
        if isinstance(event, ev.Replied):
            reply, row = event.reply, self.row
            row.cut |= reply.fitted_to_window
            row.author, row.model = reply.model, reply.served_as or reply.model or None
        elif isinstance(event, ev.Replayed) and event.shared:
            self.row.cost -= event.money

    def add(self, result: RunResult | None, broke_off: bool) -> None:
        if result is None:
            return
        row, totals = self.row, result.totals
        # A broken request is booked at its worst case, which says nothing of what rows cost.
        paid, lost = totals.spent + totals.nested, totals.assumed * broke_off
        row.paid, row.lost, row.replayed = row.paid + paid, row.lost + lost, result.replayed
        worth = paid - lost + totals.replayed + totals.nested_replayed
        row.worth, row.cost = row.worth + worth, row.cost + worth
        if totals.input_tokens:
            row.input_tokens = (row.input_tokens or 0) + totals.input_tokens
            row.output_tokens = (row.output_tokens or 0) + totals.output_tokens
        if earlier := self.result:
            result = replace(
                result,
                iterations=earlier.iterations + result.iterations,
                tool_results=earlier.tool_results + result.tool_results,
                events=earlier.events + result.events,
            )
        self.result = result


class Sweep:
    def __init__(
        self, owner: Owner, stage: Stage, indices: Sequence[Index], fresh_store: StoreAccess | None
    ) -> None:
        """With a `fresh_store`, a row that fails on stored replies is asked again through it."""
        self._owner, self._stage, self._fresh_store = owner, stage, fresh_store
        self._new, self._begun = deque(indices), deque[_Attempt]()
        self._context = current_context()
        self._retry_is_due = self._told_of_outage = self._is_limited = False
        self._pacer = pacing.Pacer(stage.plan.providers[-1].retries)
        self._refusals, self._turn = 0, asyncio.Lock()
        # Inside a tool, a cancellation may be the tool's time-out, which must hold.
        self._crew = Crew(may_drain=not self._context.parents, on_stop=self._announce_stop)

    async def run(self, concurrency: int) -> None:
        try:
            await self._crew.run(self._work, min(concurrency, len(self._new)))
        finally:
            self._stage.interrupted |= {one.row.index: one.row for one in self._begun}

    @property
    def _is_over(self) -> bool:
        return self._is_limited or self._crew.is_draining

    async def _work(self, worker: Worker) -> None:
        while await self._has_turn():
            skips_pause = self._pacer.is_replaying and bool(self._new)
            if not skips_pause:
                await self._pacer.wait(self._context.deadline)
            if attempt := self._take(only_new=skips_pause):
                await self._try(attempt, worker)

    async def _has_turn(self) -> bool:
        """Whether there is a row to take, once no other has begun in this turn of the event loop.

        Rows that begin together stay in step, and each request then waits until all have been
        built. This also lets a stop in between rows that never wait.
        """
        await self._turn.acquire()
        asyncio.get_running_loop().call_soon(self._turn.release)
        return not self._is_over and bool(self._begun or self._new)

    def _take(self, only_new: bool) -> _Attempt | None:
        """Failed rows take turns with new ones, whose success shows that the service is up."""
        self._retry_is_due = not self._retry_is_due
        if self._begun and not only_new and (self._retry_is_due or not self._new):
            return self._begun.popleft()
        return _Attempt(*self._stage.begin(self._new.popleft())) if self._new else None

    async def _try(self, attempt: _Attempt, worker: Worker) -> None:
        row = attempt.row
        if row.status:  # It has no prompt.
            return self._owner.finish(self._stage, row)
        after = attempt.result or self._stage.after[row.index[0]]
        messages = opening_messages(None, after) if attempt.result else attempt.opening

        def hear(event: ev.Event) -> None:
            attempt.hear(event)
            worker.hear(event)
            self._owner.hear(event)

        try:
            result = await perform_run(self._plan_for(attempt), messages, hear, row.index[0], after)
        except BaseException as error:
            attempt.add(
                getattr(error, "partial", None), not isinstance(error, OutputValidationError)
            )
            return self._after_failure(attempt, error)
        attempt.add(result, result.status == Status.MAX_SECONDS)
        self._note(result)
        row.output = result.output
        return self._finish(attempt, str(result.status), result.reason)

    def _plan_for(self, attempt: _Attempt) -> RunPlan:
        plan, draw = self._stage.plan, attempt.row.index[1]
        if not (draw or attempt.result or attempt.afresh):
            return plan
        # A row that goes on after a failure keeps its finished tools, and their count.
        left = max(1, plan.max_iterations - (attempt.result.iterations if attempt.result else 0))
        store = self._fresh_store if attempt.afresh else plan.store
        return replace(plan, draw=draw, max_iterations=left, store=store)

    def _note(self, result: RunResult) -> None:
        got_reply = result.model_used is not None
        if got_reply:
            self._pacer.succeeded(live=not result.replayed)
            self._told_of_outage &= result.replayed
        self._refusals = 0 if got_reply else self._refusals + 1
        if result.status == Status.MAX_SECONDS or self._refusals >= REFUSALS_IN_A_ROW:
            self._is_limited = True

    def _after_failure(self, attempt: _Attempt, error: BaseException) -> None:
        verdict = "fail row" if isinstance(error, OutputValidationError) else "end batch"
        if isinstance(error, ProviderExecutionError):
            verdict = self._pacer.failed(attempt.row.index, error, bool(self._new))
        if verdict == "fail row":
            self._finish(attempt, "failed", str(error))
            return
        self._begun.append(attempt)
        if verdict == "end batch":
            raise error
        if (pause := self._pacer.pause_left) and not self._is_over:
            self._announce_pause(pause, error)

    def _finish(self, attempt: _Attempt, status: str, error: str | None) -> None:
        row, stage = attempt.row, self._stage
        if status == "failed" and row.replayed and self._fresh_store and not attempt.afresh:
            self._begun.append(_Attempt(*stage.begin(row.index), afresh=True))
            return
        result = attempt.result
        if stage.plan.strict and status == "completed" and result and (error := shortfall(result)):
            status = "failed"
        row.status, row.error = status, hide_secrets(error) if error else row.error
        if stage.keep and result:
            row.kept = stage.keep(result)
        self._owner.finish(stage, row)

    def _announce_pause(self, pause: float, error: BaseException) -> None:
        warning = ""
        if not self._told_of_outage and self._pacer.failing_for + pause >= SILENT_SECONDS:
            self._told_of_outage = True
            warning = (
                f"The batch is paused, and tries again for up to {pacing.PATIENCE_SECONDS:.0f} s. "
                f"An interrupt keeps the finished rows. {error}"
            )
        self._owner.announce(f"Paused for {pause:.0f} s. {error}", warning)

    def _announce_stop(self, waited_for: int) -> None:
        requests = counted(waited_for, "request")
        self._owner.announce(
            f"Stopping. {requests} had left already, and the replies are being kept. "
            "Stop again to cancel them.",
            f"Stopping after {requests} in flight, which would else be paid for twice. "
            "Interrupt again to cancel at once.",
        )
