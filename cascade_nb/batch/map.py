"""`Agent.map`: one loop for each row, a few at a time."""

import asyncio
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cascade_nb.assembly.broadcast import Broadcast
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.running import describe_start, new_run_id, opening_messages, perform_run
from cascade_nb.batch.options import MapOptions
from cascade_nb.batch.pacing import Attempts, Pacer
from cascade_nb.batch.rows import Outcome, Rows
from cascade_nb.budget.session import under_all_sessions
from cascade_nb.core import events as ev
from cascade_nb.core.context import current_context, using
from cascade_nb.core.messages import Message, Status
from cascade_nb.core.result import RunResult
from cascade_nb.core.rounds import work_together
from cascade_nb.exceptions import (
    OutputValidationError,
    ProviderExecutionError,
    WorkflowConfigurationError,
)
from cascade_nb.values.prompt import Prompt
from cascade_nb.values.template import CUT_REMEDY, MissingValue

if TYPE_CHECKING:
    import pandas as pd

#: A refused row does not end a batch, since a later one may be stored or smaller. So many do.
REFUSALS_IN_A_ROW = 200


class Batch:
    def __init__(
        self,
        plan: RunPlan,
        rows: Any,
        template: str,
        options: MapOptions,
        on_event: ev.Emit | None,
    ) -> None:
        self._plan = replace(plan, caller_retries=True)
        self._rows = Rows(rows, options.sample)
        self._options = options
        self._template, self._variables, self._on_event = template, options.variables, on_event
        self._context = under_all_sessions(current_context())._replace(run_id=new_run_id())
        self._broadcast = Broadcast(self._context._replace(sessions=()), on_event)
        self._outcomes: list[Outcome | None] = [None] * len(self._rows)
        self._next = 0
        self._again: deque[Attempts] = deque()
        self._retry_is_due = False
        self._pacer = Pacer(plan.providers[-1].retries)
        self._refusals = 0
        self._ended_by: Outcome | None = None

    def _emit(self, event: ev.Event, row: int | None = None) -> None:
        event.stamp(self._context.run_id, row)
        self._broadcast(event)

    async def run(self) -> "pd.DataFrame":
        concurrency = self._options.concurrency
        with using(self._context):
            try:
                self._rows.check(self._template, self._variables)
                start = describe_start(self._plan, self._context)
                self._emit(ev.BatchStarted(start, len(self._rows), self._rows.total))
                await work_together(self._work, min(concurrency, len(self._rows)))
            except BaseException as error:
                if isinstance(error, Exception):
                    self._ended_by = Outcome("failed", error=f"Not reached: {error}")
                else:
                    self._ended_by = Outcome("stopped", error="The batch was stopped.")
                error.partial = self._frame()  # type: ignore[attr-defined]
                raise
            finally:
                self._broadcast.warn()
        return self._frame()

    def _frame(self) -> "pd.DataFrame":
        unreached = self._ended_by or Outcome("failed")
        outcomes = [outcome or unreached for outcome in self._outcomes]
        for row in self._again:
            outcomes[row.position] = unreached._replace(cost=row.cost)
        return self._rows.frame(outcomes, self._plan.output and self._plan.output.kind)

    async def _work(self) -> None:
        while not self._ended_by and (self._again or self._next < len(self._rows)):
            skips_pause = self._pacer.is_replaying and self._next < len(self._rows)
            if not skips_pause:
                await self._pacer.wait(self._context.deadline)
            if row := self._take(only_new=skips_pause):
                await self._attempt(row)
            await asyncio.sleep(0)  # Rows that never wait must still let a stop in.

    def _take(self, only_new: bool) -> Attempts | None:
        """Failed rows take turns with new ones, whose success shows that the service is up."""
        has_new = self._next < len(self._rows)
        self._retry_is_due = not self._retry_is_due
        if self._again and not only_new and (self._retry_is_due or not has_new):
            return self._again.popleft()
        self._next += has_new
        return Attempts(self._next - 1) if has_new else None

    async def _attempt(self, row: Attempts) -> None:
        try:
            prompt = None if row.partial else self._prompt(row.position)
            messages = opening_messages(prompt, row.partial)
        except MissingValue as missing:
            self._finish(row, "skipped", None, f"The row has no value for {{{missing}}}.")
        except WorkflowConfigurationError as error:
            self._finish(row, "failed", None, str(error))
        else:
            await self._run_row(row, messages)

    async def _run_row(self, row: Attempts, messages: tuple[Message, ...]) -> None:
        # A row that goes on after a failure keeps its finished tools, and their count.
        left = max(1, self._plan.max_iterations - row.iterations)
        plan = replace(self._plan, max_iterations=left) if row.iterations else self._plan
        try:
            result = await perform_run(plan, messages, self._on_event, row.position)
        except BaseException as error:
            row.add(getattr(error, "partial", None))
            self._after_failure(row, error)
        else:
            row.add(result)
            self._note(result)
            self._finish(row, str(result.status), result.output, result.reason)

    def _prompt(self, position: int) -> Prompt:
        limit = self._plan.max_result_chars
        prompt, is_cut = self._rows.prompt(position, self._template, self._variables, limit)
        if is_cut:
            self._emit(
                ev.Notice(f"The model saw only part of some rows' values. {CUT_REMEDY}", True)
            )
        return prompt

    def _note(self, result: RunResult) -> None:
        got_reply = result.model_used is not None
        if got_reply:
            self._pacer.succeeded(live=not result.replayed)
        self._refusals = 0 if got_reply else self._refusals + 1
        if result.status == Status.MAX_SECONDS or self._refusals >= REFUSALS_IN_A_ROW:
            self._ended_by = Outcome(str(result.status), error=result.reason)

    def _after_failure(self, row: Attempts, error: BaseException) -> None:
        verdict = "fail row" if isinstance(error, OutputValidationError) else "end batch"
        if isinstance(error, ProviderExecutionError):
            verdict = self._pacer.failed(row, error, self._next < len(self._rows))
        if verdict == "fail row":
            self._finish(row, "failed", None, str(error))
            return
        self._again.append(row)
        if verdict == "end batch":
            raise error
        if pause := self._pacer.pause_left:
            self._emit(ev.Progress(f"Paused for {pause:.0f} s. {error}"))

    def _finish(self, row: Attempts, status: str, output: Any, error: str | None) -> None:
        self._outcomes[row.position] = Outcome(status, output, row.cost, error)
        self._emit(
            ev.RowFinished(row.position, status, output is not None, row.replayed), row.position
        )
