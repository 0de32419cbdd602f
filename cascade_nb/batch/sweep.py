"""Running some of a batch's rows, a few at a time, through failures, limits and stops."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.running import opening_messages, perform_run
from cascade_nb.batch import pacing
from cascade_nb.batch.attempts import Attempts
from cascade_nb.batch.crew import Crew, Worker
from cascade_nb.batch.events import Draining
from cascade_nb.batch.options import MapOptions
from cascade_nb.batch.outcome import Outcome
from cascade_nb.core import events as ev
from cascade_nb.core.context import current_context
from cascade_nb.core.messages import Status
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import counted
from cascade_nb.exceptions import (
    OutputValidationError,
    ProviderExecutionError,
    WorkflowConfigurationError,
)
from cascade_nb.replay.access import StoreAccess
from cascade_nb.values.prompt import Prompt
from cascade_nb.values.template import MissingValue

#: A refused row does not end a batch, since a later one may be stored or smaller. So many do.
REFUSALS_IN_A_ROW = 200
#: Without a view, a wait is announced once it has lasted this long.
SILENT_SECONDS = 3.0

Finish = Callable[[Attempts, Outcome], None]


class Owner(Protocol):
    options: MapOptions
    #: The store as a row sees it that is asked again under `retry_failed`.
    fresh_store: StoreAccess | None

    def prompt_for(self, position: int) -> Prompt: ...

    def hear(self, event: ev.Event) -> None: ...

    def emit(self, event: ev.Event) -> None: ...

    def warn(self, text: str) -> None: ...


class Sweep:
    """After `run`, however it ended, `ended_by` is what the rows that it left are to show."""

    def __init__(self, owner: Owner, plan: RunPlan, slots: Sequence[int], finish: Finish) -> None:
        self._owner, self._plan, self._slots, self._on_finish = owner, plan, slots, finish
        self._context = current_context()
        self._next = 0
        #: Rows that were begun and not finished.
        self.begun: deque[Attempts] = deque()
        self._retry_is_due = False
        self._pacer = pacing.Pacer(plan.providers[-1].retries)
        self._refusals = 0
        self._told_of_outage = False
        self.ended_by: Outcome | None = None
        # Inside a tool, a cancellation may be the tool's time-out, which must hold.
        self._crew = Crew(may_drain=not self._context.parents, on_stop=self._announce_stop)

    async def run(self) -> None:
        await self._crew.run(self._work, min(self._owner.options.concurrency, len(self._slots)))

    @property
    def _has_new(self) -> bool:
        return self._next < len(self._slots)

    @property
    def _is_over(self) -> bool:
        return bool(self.ended_by) or self._crew.is_draining

    async def _work(self, worker: Worker) -> None:
        while not self._is_over and (self.begun or self._has_new):
            skips_pause = self._pacer.is_replaying and self._has_new
            if not skips_pause:
                await self._pacer.wait(self._context.deadline)
            if row := self._take(only_new=skips_pause):
                await self._attempt(row, worker)
            await asyncio.sleep(0)  # Rows that never wait must still let a stop in.

    def _take(self, only_new: bool) -> Attempts | None:
        """Failed rows take turns with new ones, whose success shows that the service is up."""
        self._retry_is_due = not self._retry_is_due
        if self.begun and not only_new and (self._retry_is_due or not self._has_new):
            return self.begun.popleft()
        if not self._has_new:
            return None
        self._next += 1
        return Attempts(self._slots[self._next - 1])

    async def _attempt(self, row: Attempts, worker: Worker) -> None:
        position, draw = divmod(row.slot, self._owner.options.draws)
        try:
            prompt = None if row.partial else self._owner.prompt_for(position)
            messages = opening_messages(prompt, row.partial)
        except MissingValue as missing:
            return self._finish(row, "skipped", None, str(missing))
        except WorkflowConfigurationError as error:
            return self._finish(row, "failed", None, str(error))
        row.question = messages[0]

        def hear(event: ev.Event) -> None:
            if isinstance(event, ev.Replied):
                row.reply = event.reply
            worker.hear(event)
            self._owner.hear(event)

        try:
            result = await perform_run(self._plan_for(row, draw), messages, hear, position)
        except BaseException as error:
            row.add(getattr(error, "partial", None), not isinstance(error, OutputValidationError))
            return self._after_failure(row, error)
        row.add(result, result.status == Status.MAX_SECONDS)
        self._note(result)
        return self._finish(row, str(result.status), result.output, result.reason)

    def _plan_for(self, row: Attempts, draw: int) -> RunPlan:
        if not (draw or row.iterations or row.afresh):
            return self._plan
        # A row that goes on after a failure keeps its finished tools, and their count.
        left = max(1, self._plan.max_iterations - row.iterations)
        store = self._owner.fresh_store if row.afresh else self._plan.store
        return replace(self._plan, draw=draw, max_iterations=left, store=store)

    def _note(self, result: RunResult) -> None:
        got_reply = result.model_used is not None
        if got_reply:
            self._pacer.succeeded(live=not result.replayed)
            self._told_of_outage &= result.replayed
        self._refusals = 0 if got_reply else self._refusals + 1
        if result.status == Status.MAX_SECONDS or self._refusals >= REFUSALS_IN_A_ROW:
            self.ended_by = Outcome(str(result.status), error=result.reason)

    def _after_failure(self, row: Attempts, error: BaseException) -> None:
        verdict = "fail row" if isinstance(error, OutputValidationError) else "end batch"
        if isinstance(error, ProviderExecutionError):
            verdict = self._pacer.failed(row, error, self._has_new)
        if verdict == "fail row":
            self._finish(row, "failed", None, str(error))
            return
        self.begun.append(row)
        if verdict == "end batch":
            raise error
        if (pause := self._pacer.pause_left) and not self._is_over:
            self._announce_pause(pause, error)

    def _finish(self, row: Attempts, status: str, output: Any, error: str | None) -> None:
        outcome = row.outcome(status, output, error, self._owner.options.details)
        if status == "failed" and outcome.replayed and self._owner.fresh_store and not row.afresh:
            self.begun.append(Attempts(row.slot, afresh=True))
        else:
            self._on_finish(row, outcome)

    def _announce_pause(self, pause: float, error: BaseException) -> None:
        self._owner.emit(ev.Progress(f"Paused for {pause:.0f} s. {error}"))
        if not self._told_of_outage and self._pacer.failing_for + pause >= SILENT_SECONDS:
            self._told_of_outage = True
            self._owner.warn(
                f"The batch is paused, and tries again for up to {pacing.PATIENCE_SECONDS:.0f} s. "
                f"An interrupt keeps the finished rows. {error}"
            )

    def _announce_stop(self, waited_for: int) -> None:
        self._owner.emit(Draining(waited_for))
        self._owner.warn(
            f"Stopping after {counted(waited_for, 'request')} in flight, which would else be paid "
            "for twice. Interrupt again to cancel at once."
        )
