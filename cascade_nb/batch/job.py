"""A job: the stages that one operation asks, with one Stop, one stream of events and one record."""

import asyncio
import sys
import time
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cascade_nb.assembly.broadcast import Broadcast
from cascade_nb.assembly.progress import in_notebook, watched
from cascade_nb.assembly.running import describe_start
from cascade_nb.batch import earlier, exhibits
from cascade_nb.batch.record import record_of
from cascade_nb.batch.stage import UNFINISHED, Row, Stage, temperature_of
from cascade_nb.batch.summary import NOT_STORED, BatchProgress, Log, Summary
from cascade_nb.batch.sweep import Sweep
from cascade_nb.blocks import Block, Callout
from cascade_nb.budget.refusal import advice
from cascade_nb.budget.session import under_all_sessions
from cascade_nb.core import events as ev
from cascade_nb.core.checks import require, require_count
from cascade_nb.core.context import current_context, new_run_id, using
from cascade_nb.core.money import format_money
from cascade_nb.core.secrets import hide_secrets_in
from cascade_nb.core.text import counted
from cascade_nb.exceptions import IncompleteError
from cascade_nb.replay.access import StoreAccess
from cascade_nb.runtime.bridge import offer_work_so_far

REFRESH_SECONDS = 0.2
_MOST_WARNINGS = 5


class JobResult(NamedTuple):
    value: Any
    #: What the view shows. Without a view, each amber or red callout becomes a warning.
    blocks: Sequence[Block] = ()
    #: A look at the rows, which `--quiet` leaves out.
    preview: Sequence[Block] = ()
    #: What went badly though every row ran, in a few words. The view then is not green.
    shortfall: str = ""


#: An operation adds its stages, sets `job.result`, and then awaits `job.ask`.
Operation = Callable[["Job"], Awaitable[None]]


class Job:
    def __init__(self, settings: Mapping[str, Any], on_event: ev.Emit | None) -> None:
        """`settings` are the arguments of the public function, by name."""
        require_count("concurrency", settings["concurrency"], 1, 1000)
        for name in ("details", "retry_failed", "flatten", "explode", "join", "progress"):
            value = settings.get(name, False)
            require(value in (True, False), f"{name} must be True or False, not {value!r}.")
        require(
            settings["seed"] is None or settings["sample"] is not None or settings.get("agree"),
            "seed (--seed) chooses the rows of a sample, so it needs sample (--sample N). "
            "It does not seed the model.",
        )
        self.settings, self._on_event = settings, on_event
        #: The stages whose rows the user asked for, and those that only help to answer them.
        self.stages: list[Stage] = []
        self.helpers: list[Stage] = []
        #: Makes the result from the rows as they stand. It is called however the job ends.
        self.result: Callable[[], JobResult]
        #: What the view shows above the latest rows while the job runs.
        self.panel: Sequence[Block] = ()
        #: How many more passes over the rows the operation will add. Advice leaves room for them.
        self.later_passes = 0
        self.log = Log()
        #: For each stage that has begun, the store through which `retry_failed` asks again.
        self._begun: dict[Stage, StoreAccess | None] = {}
        #: The stages whose earlier run, if any, is known to be still in the store.
        self._checked: set[Stage] = set()
        self._bar: Any = None
        self._refresh: asyncio.TimerHandle | None = None

    def add(self, stage: Stage, is_helper: bool = False) -> Stage:
        require(
            stage.resumable or self._begun or not self.settings["retry_failed"],
            "retry_failed (--retry-failed) finds the finished rows in the replay store, and these "
            "replies are not stored. Use Agent(replay=True) with a model that replays, or map "
            "only the rows that failed.",
        )
        (self.helpers if is_helper else self.stages).append(stage)
        return stage

    async def run(self, operation: Operation) -> Any:
        """The operation's value. An error or a stop carries the value so far as `partial`."""
        around, progress = current_context(), self.settings["progress"]
        # The magic's view stays in the cell, so it takes the place of warnings.
        self._in_magic = around.has_view and not around.parents
        with watched(progress, self._on_event, is_job=True) as self._on_event:
            self._context = under_all_sessions(current_context())._replace(run_id=new_run_id())
            self._has_view = self._context.has_view and not around.parents
            self._has_bar = progress and not (self._has_view or around.parents) and _is_terminal()
            self._broadcast = Broadcast(self._context._replace(sessions=()), self._on_event)
            try:
                with using(self._context):
                    await operation(self)
            except BaseException as error:
                if self._begun:
                    self._cut_off(error)
                    error.partial = self._end()[0].value  # type: ignore[attr-defined]
                raise
            result, summary = self._end()
        try:
            self._complain(result, summary)
        except (Warning, IncompleteError) as error:  # Warnings may be set to raise.
            error.partial = result.value  # type: ignore[union-attr]
            raise
        return result.value

    def _cut_off(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self._end_with(("failed", f"Not reached: {error}"))
        else:
            self._end_with(("stopped", "The batch was stopped."))
        for stage in self._checked:
            for row in earlier.finished_before(stage):
                self.log.hear(ev.Replayed(row.author or "", row.cost, None, ""))
                self.finish(stage, row)

    def _complain(self, result: JobResult, summary: Summary) -> None:
        said = [*summary.callouts(), *(one for one in result.blocks if isinstance(one, Callout))]
        problems = [one.text for one in said if one.tone in ("warn", "bad")]
        left = summary.rows - summary.completed - summary.skipped
        if left and any(one.plan.strict for one in self.stages):
            rows = f"{left:,} of {counted(summary.rows, summary.noun)}"
            more = "" if self._in_magic else f" {problems[0]}"
            raise IncompleteError(f"The batch is strict, and {rows} did not complete.{more}")
        self._broadcast.warn()
        for text in () if self._in_magic else problems:
            _warn_now(text)

    def begin(self, stage: Stage) -> None:
        """Start the stage, if it has not been started. Every stage must have been added by now."""
        if stage in self._begun:
            return
        start = describe_start(stage.plan, self._context)
        if not self._begun:
            models = [one.plan.providers for one in [*self.helpers, *self.stages]]
            chains = dict.fromkeys(" → ".join(model.label for model in one) for one in models)
            captions = {model.caption: None for one in models for model in one if model.caption}
            self.log.about = replace(start, models=(", ".join(chains),), captions=tuple(captions))
            offer_work_so_far(lambda: self.result().value)
        store = stage.plan.store and stage.plan.store.for_batch(len(stage), stage.identity)
        stage.plan = replace(stage.plan, store=store)
        self._begun[stage] = store.afresh() if store and self.settings["retry_failed"] else None
        if stage in self.stages:
            self.emit(ev.BatchStarted(start, len(stage), len(stage.table.whole) * stage.draws))
        if name := stage.prompts.names_files():
            self.warn(
                f"The model was sent the names in {{{name}}}, and not the files. To send images or "
                "PDFs, make it a column of `File`, as in `df[column].map(cascade_nb.File)`."
            )
        if unfilled := stage.prompts.unfilled:
            self.warn(
                f"The model was sent {', '.join(unfilled[:5])} as typed, since no column has such "
                "a name. Correct the name, or for the braces themselves, double them."
            )
        if stage.draws > 1 and temperature_of(stage.plan.providers[-1]) == 0:
            self.warn(
                "At temperature 0 a row's draws are all but the same, so their agreement says "
                "little of reliability. Set temperature (--temperature), such as 1."
            )

    async def ask(self, stage: Stage, rows: Iterable[int] | None = None) -> bool:
        """Run these rows of the stage, or all. Returns whether they all reached their end."""
        self.begin(stage)
        for one in {*self.stages, *self.helpers} - self._checked:
            await earlier.forget_if_void(one)
            self._checked.add(one)
        indices = list(stage.indices()) if rows is None else [(row, 0) for row in rows]
        waiting = [index for index in dict.fromkeys(indices) if index not in stage.rows]
        await Sweep(self, stage, waiting, self._begun[stage]).run(self.settings["concurrency"])
        return all(
            one in stage.rows and stage.rows[one].status not in UNFINISHED for one in indices
        )

    def finish(self, stage: Stage, row: Row) -> None:
        """Give a row its end, whether a run or the operation itself decided it."""
        stage.add(row)
        if row.status in UNFINISHED:
            self._end_with((row.status, row.error))
        elif not self.log.activity.startswith("Stopping"):
            self.log.activity = ""
        if row.replayed and not any(one.answered_live for one in self.stages):
            self.log.live_since = time.time()  # Stored rows say nothing of the time that is left.
        if stage in self.stages:
            position, answered = row.index[0], row.output is not None
            self.emit(ev.RowFinished(position, row.status, answered, row.replayed), position)

    def hear(self, event: ev.Event) -> None:
        """Take in an event of a row's run."""
        self.log.hear(event)
        if isinstance(event, ev.Notice) and event.warning and self._has_view:
            self.warn(event.text)
        self._refresh_soon()
        if self._on_event:
            self._on_event(event)

    def emit(self, event: ev.Event, row: int | None = None) -> None:
        event.stamp(self._context.run_id, row)
        self._broadcast(event)
        if not isinstance(event, BatchProgress):
            self._refresh_soon()

    def warn(self, text: str) -> None:
        """Say this in the view, or without one as a warning when the job ends."""
        self.log.warnings = tuple(dict.fromkeys([*self.log.warnings, text]))[:_MOST_WARNINGS]

    def announce(self, text: str, warning: str) -> None:
        """Say at once what holds the job up: `text` in a view, and without one any `warning`."""
        self.log.activity = text
        self.emit(ev.Progress(text))
        if warning and not self._has_view:
            _warn_now(warning)

    def _refresh_soon(self) -> None:
        if (self._has_view or self._has_bar) and not self._refresh:
            self._refresh = asyncio.get_running_loop().call_later(REFRESH_SECONDS, self._report)

    def _report(self) -> None:
        self._refresh = None
        now, stage = self._summary(), [one for one in self._begun if one in self.stages][-1]
        if self._has_view:
            self.emit(BatchProgress(now, self.panel, exhibits.latest(stage)))
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(total=now.rows, unit=now.noun, leave=False)
        spent = format_money(now.log.totals.spent + now.log.totals.nested)
        self._bar.set_postfix_str("" if now.log.totals.unpriced else spent, refresh=False)
        self._bar.update(now.done - self._bar.n)

    def _summary(self) -> Summary:
        return Summary(self.stages, self.helpers, self.log)

    def _end_with(self, ending: tuple[str, str | None]) -> None:
        for stage in [*self.stages, *self.helpers]:
            stage.ending = ending

    def _end(self) -> tuple[JobResult, Summary]:
        if self._refresh:
            self._refresh.cancel()
        if self._bar is not None:
            self._bar.close()
        for stage in self._begun:
            earlier.remember(stage)
        if (now := self._summary()).ended_by == "budget":
            paid, then = now.cost_of_job - now.cost_to_finish, None if now.resumable else NOT_STORED
            rest = now.cost_to_finish + self.later_passes * now.cost_of_job
            loops = self.settings["concurrency"] * any(one.plan.tools for one in self.stages)
            left = now.rows - now.done
            self.log.advice = advice(self._context.sessions, rest, paid, then, left, loops)
        result = self.result()
        self.log.shortfall = result.shortfall
        causes = [one for stage in self.stages for one in stage.causes if one.status != "skipped"]
        if causes:
            self.log.commonest_error = max(causes, key=lambda one: one.rows).examples[0][1]
        summary = self._summary()
        blocks = [*result.blocks, *exhibits.causes(self.stages)]
        self.emit(BatchProgress(summary, blocks, result.preview, is_last=True))
        return result, summary

    def record(self, stage: Stage, helpers: Sequence[Stage] = ()) -> dict[str, Any]:
        record: dict[str, Any] = hide_secrets_in(record_of(stage, helpers, self.log, self.settings))
        return record


def _is_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) and not in_notebook()


def _warn_now(text: str) -> None:
    # Unlike `warnings.warn`, this repeats when the same batch is run again.
    warnings.warn_explicit(text, RuntimeWarning, "Agent.map", 0, module="cascade_nb")
