"""`Agent.map`: one loop for each row, and the frame of their answers."""

import asyncio
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from cascade_nb.assembly.broadcast import Broadcast
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.running import describe_start
from cascade_nb.batch.attempts import Attempts
from cascade_nb.batch.certified import run as certified
from cascade_nb.batch.confidence import AskingConfidence
from cascade_nb.batch.events import BatchFinished, BatchProgress
from cascade_nb.batch.frame import result_frame
from cascade_nb.batch.options import MapOptions
from cascade_nb.batch.outcome import UNFINISHED, Outcome
from cascade_nb.batch.prompts import Prompts
from cascade_nb.batch.record import Dates, methods, temperature_of
from cascade_nb.batch.results import Results
from cascade_nb.batch.rows import Rows
from cascade_nb.batch.summary import Summary, faults_note, shared_note, unfinished_note
from cascade_nb.batch.sweep import Finish, Sweep
from cascade_nb.budget.ledger import Ledger
from cascade_nb.budget.session import under_all_sessions
from cascade_nb.core import events as ev
from cascade_nb.core.checks import require
from cascade_nb.core.context import current_context, new_run_id, using
from cascade_nb.core.money import to_dollars
from cascade_nb.core.protocols import Provider
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.replay.access import StoreAccess
from cascade_nb.runtime.bridge import offer_work_so_far
from cascade_nb.values.prompt import Prompt
from cascade_nb.values.template import CUT_REMEDY, MissingValue

REFRESH_SECONDS = 0.2
_STOPPED = Outcome("stopped", error="The batch was stopped.")


class Batch:
    """Making one checks all that can be checked before a request."""

    def __init__(
        self,
        plan: RunPlan,
        rows: Any,
        template: str,
        options: MapOptions,
        on_event: ev.Emit | None,
    ) -> None:
        if options.agree is not None:
            certified.check(plan, options)
        providers = plan.providers
        if options.details:
            providers = [cast(Provider, AskingConfidence(one)) for one in providers]
        self.plan = replace(plan, providers=providers, caller_retries=True)
        self.options = options
        #: Set by the certified cascade, once it has earned one.
        self.certificate: dict[str, Any] | None = None
        #: None until the batch has ended.
        self.summary: Summary | None = None
        table = rows if isinstance(rows, Rows) else Rows(rows)
        self._rows = table.sample(options.sample, options.seed)
        self._on_event = on_event
        self._context = under_all_sessions(current_context())._replace(run_id=new_run_id())
        self._broadcast = Broadcast(self._context._replace(sessions=()), on_event)
        self._unreached = _STOPPED
        self._used_before: dict[Ledger, int] = {}
        self.fresh_store: StoreAccess | None = None
        self._refresh: asyncio.TimerHandle | None = None
        self._dates = Dates()
        try:
            self.prompts = Prompts(template, self._rows, options.variables, plan.max_result_chars)
        except WorkflowConfigurationError as error:
            unreached = Outcome("failed", error=f"Not reached: {error}")
            error.partial = self._frame([unreached] * (len(self) * options.draws))
            raise
        self._results = Results(self.plan, self._rows, self.prompts, options)
        require(
            self._results.resumable or not options.retry_failed,
            "retry_failed (--retry-failed) finds the finished rows in the replay store, and these "
            "replies are not stored. Use Agent(replay=True) with a model that replays, or map "
            "only the rows that failed.",
        )

    def __len__(self) -> int:
        return len(self._rows)

    async def run(self) -> Any:
        offer_work_so_far(self.frame)
        try:
            await self.perform()
        except BaseException as error:
            error.partial = self.frame()  # type: ignore[attr-defined]
            raise
        frame = self.frame()
        try:
            self._warn_of_gaps()
        except Warning as error:  # Warnings are set to raise.
            error.partial = frame  # type: ignore[attr-defined]
            raise
        return frame

    async def perform(self) -> None:
        """Run the rows. However that ends, `summary` and `outcomes` then tell of it."""
        with using(self._context):
            try:
                self._begin()
                if self.options.agree is None:
                    slots = range(len(self) * self.options.draws)
                    await self._sweep(self.plan, slots, self._finish)
                else:
                    await certified.certify(self)
            except Exception as error:
                self._unreached = Outcome("failed", error=f"Not reached: {error}")
                raise
            except BaseException:
                self._unreached = _STOPPED
                raise
            finally:
                if self._refresh:
                    self._refresh.cancel()
                self.summary = self._sum_up()
                self.emit(BatchFinished(self.summary))
                self._broadcast.warn()

    def _begin(self) -> None:
        ledgers = [one.ledger for one in self._context.sessions if one.ledger]
        self._used_before = {ledger: ledger.used for ledger in ledgers}
        draws, total = self.options.draws, len(self._rows.population)
        if self.plan.store:
            store = self.plan.store.for_batch(len(self) * draws)
            self.plan = replace(self.plan, store=store)
            self.fresh_store = store.afresh() if self.options.retry_failed else None
        start = describe_start(self.plan, self._context)
        self.emit(ev.BatchStarted(start, len(self) * draws, total * draws))
        if draws > 1 and temperature_of(self.plan.providers[-1]) == 0:
            text = (
                "At temperature 0 a row's draws are all but the same, so their agreement says "
                "little of reliability. Set temperature (--temperature), such as 1."
            )
            self.emit(ev.Notice(text, warning=True))

    async def _sweep(self, plan: RunPlan, slots: Sequence[int], finish: Finish) -> None:
        sweep = Sweep(self, plan, slots, finish)
        try:
            await sweep.run()
        finally:
            self._unreached = sweep.ended_by or self._unreached
            for row in sweep.begun:
                self._results.add_cost(row.slot, row.cost)

    def _finish(self, row: Attempts, outcome: Outcome) -> None:
        self._record(row.slot, self._results.add(row.slot, outcome, row.question))

    def _record(self, slot: int, outcome: Outcome) -> None:
        position, answered = slot // self.options.draws, outcome.output is not None
        self.emit(ev.RowFinished(position, outcome.status, answered, outcome.replayed), position)
        if self._context.has_view and not self._refresh:
            self._refresh = asyncio.get_running_loop().call_later(REFRESH_SECONDS, self._report)

    def _report(self) -> None:
        self._refresh = None
        self.emit(BatchProgress(self._results.so_far()))

    # What a sweep needs.

    def prompt_for(self, position: int) -> Prompt:
        prompt, is_cut = self.prompts.fill(self._rows.places[position])
        if is_cut:
            text = f"The model saw only part of some rows' values. {CUT_REMEDY}"
            self.emit(ev.Notice(text, warning=True))
        return prompt

    def hear(self, event: ev.Event) -> None:
        self._dates.hear(event)
        if self._on_event:
            self._on_event(event)

    def emit(self, event: ev.Event, row: int | None = None) -> None:
        event.stamp(self._context.run_id, row)
        self._broadcast(event)

    def warn(self, text: str) -> None:
        """Tell a user who has no view, now, and again when the same batch is run again."""
        if not self._context.has_view:
            warnings.warn_explicit(text, RuntimeWarning, "Agent.map", 0, module="cascade_nb")

    # What the certified cascade needs. It has one draw for each row.

    def prompt(self, position: int) -> Prompt | None:
        """The row's prompt, with no request. A row that has none is finished here."""
        try:
            return self.prompt_for(position)
        except (MissingValue, WorkflowConfigurationError) as error:
            status = "skipped" if isinstance(error, MissingValue) else "failed"
            if not self._results[position]:
                self._finish(Attempts(position), Outcome(status, error=str(error)))
            return None

    async def ask(self, positions: Sequence[int], model: int = -1) -> list[Outcome] | None:
        """Ask one model alone about these rows. None if a limit left any of them unanswered.

        The last model's outcome is the row's. Of any other model, only the cost is kept.
        """
        provider = self.plan.providers[model]
        is_last = model in (-1, len(self.plan.providers) - 1)
        got: dict[int, Outcome] = {}

        def finish(row: Attempts, outcome: Outcome) -> None:
            got[row.slot] = outcome
            if outcome.status in UNFINISHED:
                self._unreached = Outcome(outcome.status, error=outcome.error)
            if is_last:
                source = outcome.author if outcome.output is not None else None
                self._finish(row, outcome._replace(source=source))
            else:
                self._results.add_cost(row.slot, outcome.cost)

        for position in positions:
            if is_last and (known := self._results[position]):
                got[position] = known
        waiting = [position for position in dict.fromkeys(positions) if position not in got]
        await self._sweep(replace(self.plan, providers=[provider]), waiting, finish)
        if any(one not in got or got[one].status in UNFINISHED for one in positions):
            return None
        return [got[position] for position in positions]

    def fill(self, position: int, output: Any, source: str) -> None:
        """Finish a row that the last model was not asked about."""
        self._finish(Attempts(position), Outcome("completed", output, source=source))

    def share(self, position: int, asked: int) -> None:
        """Finish a row as the asked row with the same prompt was finished."""
        outcome = self._results[asked]
        assert outcome
        self._finish(Attempts(position), outcome._replace(cost=0.0, first_money=0, shared=True))

    # The end.

    def _sum_up(self) -> Summary:
        tightest = min(self._used_before, key=lambda ledger: ledger.left, default=None)
        if tightest is None:
            return self._results.at_the_end(self._unreached)
        summary = self._results.at_the_end(self._unreached, self._used_before[tightest])
        return replace(summary, raise_budget_with=tightest.raise_with)

    def _warn_of_gaps(self) -> None:
        summary = self.summary
        assert summary
        if summary.ended_by:
            self.warn(unfinished_note(summary, in_magic=False))
        if summary.faulty:
            cause = next(one for one in summary.causes if one.status != "skipped")
            self.warn(
                f"{faults_note(summary, in_magic=False)} See status and error. "
                f"The commonest cause ({cause.rows:,}): {cause.error}"
            )
        if summary.shared and temperature_of(self.plan.providers[-1]):
            self.warn(f"{shared_note(summary)} For independent draws of a prompt, use repeats=N.")

    def outcomes(self) -> list[Outcome]:
        return self._results.outcomes(self._unreached)

    def _frame(self, outcomes: Sequence[Outcome]) -> Any:
        kind = self.plan.output and self.plan.output.kind
        return result_frame(self._rows, outcomes, kind, self.options)

    def frame(self) -> Any:
        outcomes = self.outcomes()
        frame = self._frame(outcomes)
        frame.attrs = {"cascade": self.record(outcomes)}
        return frame

    def record(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        summary, tally = self.summary or self._sum_up(), self._results.tally
        costs = [outcome.cost for outcome in outcomes]
        is_priced = all(provider.price for provider in self.plan.providers)
        first = sum(outcome.first_money for outcome in outcomes if not outcome.shared)
        record = methods(self.plan, self.prompts, self.options) | {
            "served_as": dict(sorted(tally.served_as.items())),
            "dates": self._dates.record(),
            "ended_by": summary.ended_by,
            "counts": {
                "rows": len(self),
                "rows_in_table": len(self._rows.population),
                "draws": self.options.draws,
                "statuses": summary.statuses,
                "replayed": summary.replayed,
                "shared": summary.shared,
                "input_tokens": tally.input_tokens,
                "output_tokens": tally.output_tokens,
            },
            "cost": {
                "paid": round(math.fsum(filter(None, costs)), 12) if is_priced else None,
                "first_paid": to_dollars(first) if is_priced else None,
                "projected": summary.cost_of_all and to_dollars(summary.cost_of_all),
            },
        }
        return record | ({} if self.options.agree is None else {"certificate": self.certificate})
