"""The one view of every job. It counts nothing itself, and shows the job's latest report."""

from typing import Any

from cascade_nb.batch.summary import BatchProgress, Continuing, Summary
from cascade_nb.blocks import Block, Callout, Note, as_text
from cascade_nb.core import events as ev
from cascade_nb.core.text import counted
from cascade_nb.display import text as plain
from cascade_nb.display.blocks import COLOURS, as_html, as_parts
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout
from cascade_nb.display.html.pictures import inline
from cascade_nb.display.saved import Bundle, as_outputs
from cascade_nb.display.transcript import duration, replay_label

_WORDS = {"budget": "over the budget", "max_seconds": "out of time", "stopped": "not run"}


class BatchReport:
    """What a view shows of a job. It is fed events, from any thread."""

    second_stop = "Cancel the rows in flight"

    def __init__(self, continuing: Continuing = None) -> None:
        self._continuing = continuing
        self._latest: BatchProgress | None = None
        self._download: ev.Progress | None = None
        #: What the magic had to say before the job began.
        self._notes: list[Block] = []

    def add(self, event: ev.Event) -> None:
        if isinstance(event, BatchProgress):
            self._latest = event
        elif isinstance(event, ev.Progress | ev.RowFinished):
            self._download = event if isinstance(event, ev.Progress) else None
        elif isinstance(event, ev.Notice) and event.warning and not event.run_id:
            self._notes.append(Callout(event.text))

    @property
    def _ending(self) -> Summary | None:
        return self._latest.summary if self._latest and self._latest.is_last else None

    @property
    def is_finished(self) -> bool:
        """Whether `%cascade continue` would have nothing to do."""
        end = self._ending
        return bool(end and end.done - end.faulty == end.total)

    @property
    def ended_early(self) -> bool:
        """Whether a limit, a stop or an error came before the last row that was asked for."""
        return not self._ending or bool(self._ending.ended_by)

    @property
    def holds_no_work(self) -> bool:
        """Whether an error or a stop came before any answer, so `--out` is better left alone."""
        end = self._ending
        return not end or (end.ended_by in ("failed", "stopped") and not end.log.totals.model)

    def progress_line(self) -> str:
        if not self._latest:
            return ""
        now = self._latest.summary
        facts = [f"{now.done:,} of {counted(now.rows, now.noun)}"]
        if now.rate:
            left = duration(max(1, (now.rows - now.done) / now.rate))
            facts += [f"{now.rate:.1f} a second", f"{left} left"]
        return " · ".join(filter(None, [*facts, _projection(now)]))

    def live_html(self) -> tuple[str, str, str]:
        if not (latest := self._latest):
            return ui.pill("running", ui.BLUE) + layout.progress_html(self._download), "", ""
        now = latest.summary
        bar = ui.meter(now.done, now.rows, self.progress_line(), width=160)
        header = _gauges(now, layout.status_pills(None, now.log.totals), bar)
        header += as_html([Callout(now.log.activity, "info")]) or layout.progress_html(
            self._download
        )
        header += as_html([*self._notes, *map(Callout, now.log.warnings)])
        return header, as_html(latest.blocks), as_html(latest.preview)

    def bundle(self, outcome: Any, quiet: bool) -> Bundle | list[Bundle]:
        if not (self._latest and (end := self._ending)):
            return {"text/plain": ""}  # A mistake was found before it began, and the error says so.
        blocks, preview = self._latest.blocks, () if quiet else self._latest.preview
        callouts = [*end.callouts(self._continuing), *self._notes]
        asides = [Note(end.shared_note if end.shared else ""), Note(end.log.replay_note)]
        facts = [f"{n:,} {_WORDS.get(status, status)}" for status, n in end.statuses.items()]
        said = " · ".join(
            filter(None, [", ".join(facts) or "no rows", _projection(end) * (end.done < end.total)])
        )
        closing = Note(plain.facts_line([said], end.log.about, end.log.totals))
        text = as_text([*preview, *blocks, *callouts, *asides, closing])

        pills = ui.pill(end.verdict[0], COLOURS[end.verdict[1]])
        if replayed := replay_label(end.log.totals):
            pills += " " + ui.pill(replayed, ui.BLUE)
        bar = ui.meter(end.completed, end.rows, said, width=160)
        parts = [_gauges(end, pills, bar), *as_parts([*callouts, *blocks, *preview, *asides])]
        if all(isinstance(part, str) for part in parts):
            return {"text/html": ui.card(inline(parts)), "text/plain": text}
        return as_outputs(parts, text)


def _gauges(now: Summary, pills: str, bar: str) -> str:
    row = ui.in_a_row(pills, bar, layout.spend_meter(now.log.totals, now.log.about.budget))
    return row + layout.about_line(now.log.about, now.log.totals)


def _projection(now: Summary) -> str:
    if not now.cost_of_all:
        return ""
    return f"{now.about_cost(now.cost_of_all)} for all {counted(now.total, now.noun)}"
