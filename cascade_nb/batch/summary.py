"""A job at one moment, and what its user must be told about it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from cascade_nb.batch import projection
from cascade_nb.batch.stage import Stage, commonest_first, temperature_of
from cascade_nb.blocks import Block, Callout, Tone
from cascade_nb.core import events as ev
from cascade_nb.core.money import format_money
from cascade_nb.core.result import Totals
from cascade_nb.core.text import counted, one_line
from cascade_nb.values.template import CUT_REMEDY

#: Gives the magic's command that carries on with these flags. It is None for a call from Python.
Continuing = Callable[[str], str] | None

_ENDINGS = {
    "budget": "the budget ran out",
    "max_seconds": "the time ran out",
    "stopped": "the batch was stopped",
    "failed": "an error ended the batch",
    "pending": "calls were left waiting for approval",
}
#: For each bad status: the flag and the argument that mend it, and what is then paid for.
_REMEDIES = {
    "failed": ("--retry-failed", "retry_failed=True", "the failed rows"),
    "truncated": ("--max-tokens N", "a higher max_tokens", "the rows that were cut"),
    "max_iterations": ("--max-steps N", "a higher max_steps", "the further steps"),
}
NOT_STORED = "map only the unfinished rows, since these replies are not stored"


@dataclass
class Log:
    """What a job has heard from its rows' runs, and what it has to say."""

    about: ev.RunStarted = ev.RunStarted("", (), (), 0)
    totals: Totals = field(default_factory=Totals)
    warnings: tuple[str, ...] = ()
    #: What holds the job up, why a stored reply was not used, and how to raise its budget.
    activity: str = ""
    replay_note: str = ""
    advice: str = ""
    #: It is set when the job ends.
    commonest_error: str = ""
    #: As on the `JobResult`.
    shortfall: str = ""
    #: The operation leaves rows unasked, so a projection is a ceiling, and no time is foreseen.
    asks_only_some: bool = False
    #: The result is an evaluation, whose frame of rows is `runs`.
    is_test: bool = False
    #: Unix times: the job's start, that of its live rows, and its earliest and latest reply.
    started: float = field(default_factory=time.time)
    live_since: float = field(default_factory=time.time)
    replied: tuple[float, ...] = ()

    def hear(self, event: ev.Event) -> None:
        if not (isinstance(event, ev.Replayed) and event.shared):  # Sharing a reply is no replay.
            self.totals.add(event)
        if isinstance(event, ev.Notice) and event.text.startswith("Not replayed"):
            self.replay_note = self.replay_note or event.text
        is_live = isinstance(event, ev.Replied) and not event.reply.replayed
        if moment := event.time if is_live else getattr(event, "recorded_at", 0):
            self.replied = min((moment, *self.replied)), max((moment, *self.replied))


class Summary:
    """A snapshot. Each draw of a row in each stage counts once. Money is in picodollars."""

    def __init__(self, stages: Sequence[Stage], helpers: Sequence[Stage], log: Log) -> None:
        first, self.log = stages[0], replace(log, totals=replace(log.totals))
        self.noun = "run" if len(stages) > 1 else first.noun
        #: How many are to be run, and how many the whole table would take.
        self.rows = sum(map(len, stages))
        self.total = sum(len(one.table.whole) * one.draws for one in stages)
        self.done = self.rows - sum(one.unfinished for one in stages)
        #: The status and the error of the unfinished rows, once the job has ended.
        self.ended_by, self.reason = first.ending if self.done < self.rows else ("", None)
        statuses = sum((one.statuses for one in stages), Counter[str]())
        self.completed, self.skipped = statuses["completed"], statuses["skipped"]
        self.faulty = self.done - self.completed - self.skipped
        statuses += Counter({self.ended_by: self.rows - statuses.total()})
        self.statuses = dict(commonest_first(statuses))
        self.shared, self.cut = sum(one.shared for one in stages), sum(one.cut for one in stages)
        live = sum(one.answered_live for one in stages) * (not log.asks_only_some)
        self.rate = live / max(1e-3, time.time() - log.live_since)
        projections = [one.projection for one in [*stages, *helpers]]
        self.cost_of_all, paid = projection.costs(projections, self.done == self.total)
        #: What going on comes to in all. An unfinished sample is finished before the table.
        self.cost_of_job = self.cost_of_all
        if self.done < self.rows < self.total:
            self.cost_of_job, _ = projection.costs(projections, False, only_sample=True)
        self.cost_to_finish = self.cost_of_job - paid
        self.resumable = all(one.resumable for one in stages)
        self._sample = f"{len(first.table):,} of {counted(len(first.table.whole), 'row')}"
        self._is_random = any(temperature_of(one.plan.providers[-1]) for one in stages)

    @property
    def verdict(self) -> tuple[str, Tone]:
        if self.ended_by:
            return "unfinished", "bad" if self.ended_by == "failed" else "warn"
        if self.rows and not self.completed:
            return "no row completed", "bad"
        gaps = {"did not complete": self.faulty, "skipped": self.skipped, "cut": self.cut}
        said = [f"{count:,} {what}" for what, count in gaps.items() if count]
        if said or self.log.shortfall:
            return ", ".join(filter(None, [*said, self.log.shortfall])), "warn"
        if self.rows < self.total:
            return "sample", "info"
        return ("completed, with a warning", "warn") if self.log.warnings else ("completed", "good")

    def about_cost(self, money: int) -> str:
        return f"{'at most ' * self.log.asks_only_some}about {format_money(money)}"

    @property
    def shared_note(self) -> str:
        rows = counted(self.shared, self.noun)
        return f"{rows} had the same prompt as another, and shared its reply at no cost."

    def callouts(self, continuing: Continuing = None) -> Iterator[Callout]:
        """What was left undone, and how to mend it. A view lists the causes under these."""
        rows = counted(self.rows, self.noun)
        if self.ended_by:
            yield Callout(self._unfinished_note(continuing), self.verdict[1])
        elif self.rows < self.total and continuing:
            cost = f", for {self.about_cost(self.cost_to_finish)}" * bool(self.cost_to_finish)
            how = f"`{continuing('')}` runs the rest{cost}" if self.resumable else ""
            yield Callout(
                f"This is a sample of {self._sample}. {how or 'Drop --sample to run all'}.", "info"
            )
        if self.faulty:
            yield Callout(
                f"{self.faulty:,} of {rows} did not complete.{self._remedies(continuing)}"
            )
        if self.cut:
            part = f"only part of the values in {self.cut:,} of {rows}"
            column = "the column cut" + " of `runs`" * self.log.is_test
            yield Callout(f"The model saw {part}, which {column} marks. {CUT_REMEDY}")
        if self.skipped and not continuing:
            yield Callout(f"Skipped for want of a value in the prompt: {self.skipped:,} of {rows}.")
        if self.shared and self._is_random and not continuing:
            yield Callout(f"{self.shared_note} For independent draws of a prompt, use repeats=N.")
        yield from map(Callout, self.log.warnings)

    def _unfinished_note(self, continuing: Continuing) -> str:
        done = f"{self.done:,} of {counted(self.rows, self.noun)}"
        note = f"Unfinished: {_ENDINGS[self.ended_by]} after {done}."
        if self.cost_to_finish:
            rest = f"{self.rows - self.done:,}{' of the sample' * (self.total > self.rows)}"
            note += f" It would cost {self.about_cost(self.cost_to_finish)} for the other {rest}."
        again = f"run `{continuing('')}`" if continuing else "run it again"
        again += " with an approve= that decides" * (self.ended_by == "pending")
        note += " " + (self.log.advice or f"To finish, {again if self.resumable else NOT_STORED}.")
        if self.resumable:
            return f"{note} Finished rows are not paid for again."
        return note + " With Agent(replay=True), a batch goes on where it ended." * (not continuing)

    def _remedies(self, continuing: Continuing) -> str:
        said = ""
        for status, (flag, argument, what) in _REMEDIES.items():
            how = f"Run it again with {flag if continuing else argument}"
            # After a complete sample, `continue` would run every row.
            if continuing and (self.rows == self.total or self.ended_by):
                how = f"Run `{continuing(flag)}`"
            if status in self.statuses and status != self.ended_by and self.resumable:
                said += f" {how} to pay only for {what}."
        where = "status and why in `runs`" if self.log.is_test else "status and error"
        cause = f" See {where}. The commonest cause: {one_line(self.log.commonest_error, 400)}"
        return said if continuing else said + cause


@dataclass(frozen=True)
class BatchProgress(ev.Event):
    """What a view shows of a job. Each one replaces the one before."""

    transient = True
    summary: Summary
    blocks: Sequence[Block]
    preview: Sequence[Block]
    #: The last one comes however the job ends, once it has begun.
    is_last: bool = False
