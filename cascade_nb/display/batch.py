"""What a view shows of a batch. It is fed events, from any thread."""

import time
from dataclasses import replace
from typing import Any

from cascade_nb.batch import summary as notes
from cascade_nb.batch.certified.events import CertifiedProgress
from cascade_nb.batch.events import BatchFinished, BatchProgress, Draining
from cascade_nb.batch.outcome import UNFINISHED
from cascade_nb.batch.summary import Summary
from cascade_nb.core import events as ev
from cascade_nb.core.money import format_money
from cascade_nb.core.result import Totals
from cascade_nb.core.text import counted, printable
from cascade_nb.display import audit
from cascade_nb.display import batch_parts as parts
from cascade_nb.display import text as plain
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout
from cascade_nb.display.saved import Bundle
from cascade_nb.display.transcript import duration, replay_label

_MOST_NOTICES = 5
_WORDS = {"budget": "over the budget", "max_seconds": "out of time", "stopped": "not run"}


class BatchReport:
    second_stop = "Cancel the rows in flight"

    def __init__(self) -> None:
        self._start = ev.BatchStarted(ev.RunStarted("", (), (), 0), 0, 0)
        self._totals = Totals()
        self._summary = Summary()
        self._has_ended = False
        self._done = self._live = 0
        self._progress: ev.Progress | None = None
        self._draining: Draining | None = None
        self._audit: CertifiedProgress | None = None
        # Replaced and never changed, since another thread reads them.
        self._warnings: dict[str, None] = {}
        self._replay_note = ""
        self._began = time.monotonic()

    def add(self, event: ev.Event) -> None:
        self._totals.add(event)
        match event:
            case ev.BatchStarted():
                self._start, self._summary = event, Summary()
                self._done, self._live, self._began = 0, 0, time.monotonic()
            case ev.RowFinished() if event.status not in UNFINISHED:
                self._done += 1
                self._live += event.answered and not event.replayed
                self._progress = None
                if not self._live and event.replayed:  # They say nothing of the time that is left.
                    self._began = time.monotonic()
            case BatchProgress() | BatchFinished():
                self._summary = event.summary
                self._has_ended = isinstance(event, BatchFinished)
            case CertifiedProgress():
                self._audit = event
            case Draining():
                self._draining = event
            case ev.Progress():
                self._progress = event
            case ev.Notice() if event.warning and len(self._warnings) < _MOST_NOTICES:
                self._warnings = self._warnings | {event.text: None}
            case ev.Notice() if event.text.startswith("Not replayed"):
                self._replay_note = self._replay_note or event.text

    def _projection(self) -> str:
        summary = self._summary
        if not summary.cost_of_all:
            return ""
        everything = counted(summary.total, summary.noun)
        return f"about {format_money(summary.cost_of_all)} for all {everything}"

    def progress_line(self) -> str:
        done = f"{self._done:,} of {counted(self._start.rows, self._summary.noun)}"
        if self._audit:  # Most rows are never asked.
            return done
        rate = self._live / max(1e-3, time.monotonic() - self._began)
        left = f"{duration(max(1, (self._start.rows - self._done) / rate))} left" if rate else ""
        return " · ".join(filter(None, [done, f"{rate:.1f} a second", left, self._projection()]))

    def _own_totals(self) -> Totals:
        """A reply that several rows share is no replay, and its cost counts once."""
        summary = self._summary
        if not summary.shared:
            return self._totals
        return replace(self._totals, replays=summary.replayed, replayed=summary.replayed_money)

    def _gauges(self, pills: str, bar: str) -> str:
        about, totals = self._start.about, self._own_totals()
        row = ui.in_a_row(pills, bar, layout.spend_meter(totals, about.budget))
        return row + layout.about_line(about, totals)

    def live_html(self) -> tuple[str, str, str]:
        summary = self._summary
        bar = ui.meter(self._done, self._start.rows, self.progress_line(), width=160)
        header = self._gauges(layout.status_pills(None, self._own_totals()), bar)
        if self._draining:
            header += ui.callout(
                f"Stopping. {counted(self._draining.requests, 'request')} had left already, and "
                "the replies are being kept. Stop again to cancel them.",
                ui.GREY,
            )
        elif self._progress and self._progress.fraction is None:
            header += ui.callout(self._progress.text, ui.BLUE)
        else:
            header += layout.progress_html(self._progress)
        header += layout.warnings_html(self._warnings)
        body = [parts.rows_html(summary), parts.labels_html(summary), parts.causes_html(summary)]
        return header, audit.panel_html(self._audit) if self._audit else "", "".join(body)

    def bundle(self, outcome: Any, quiet: bool) -> Bundle | list[Bundle]:
        if not self._has_ended:  # A mistake was found before it began, and the error says which.
            return {"text/plain": ""}
        return {"text/html": ui.card(self._html(quiet)), "text/plain": printable(self._text(quiet))}

    def _facts(self) -> str:
        summary = self._summary
        counts = ", ".join(
            f"{count:,} {_WORDS.get(status, status)}" for status, count in summary.statuses.items()
        )
        is_part = summary.ended_by or summary.rows < summary.total
        return " · ".join(filter(None, [counts or "no rows", self._projection() * bool(is_part)]))

    def _callouts(self) -> list[tuple[str, str]]:
        summary, callouts = self._summary, []
        if summary.ended_by:
            colour = ui.RED if summary.ended_by == "failed" else ui.AMBER
            callouts.append((notes.unfinished_note(summary, in_magic=True), colour))
        elif summary.rows < summary.total:
            callouts.append((notes.sample_note(summary), ui.BLUE))
        if summary.faulty:
            callouts.append((notes.faults_note(summary, in_magic=True), ui.AMBER))
        return callouts + [(text, ui.AMBER) for text in self._warnings]

    def _asides(self) -> list[str]:
        return list(filter(None, [notes.shared_note(self._summary), self._replay_note]))

    def _html(self, quiet: bool) -> str:
        summary = self._summary
        pills = ui.pill(*_verdict(summary))
        if replayed := replay_label(self._own_totals()):
            pills += " " + ui.pill(replayed, ui.BLUE)
        bar = ui.meter(summary.statuses.get("completed", 0), summary.rows, self._facts(), width=160)
        body = [
            *(ui.callout(*callout) for callout in self._callouts()),
            audit.panel_html(self._audit) if self._audit else "",
            "" if quiet else parts.rows_html(summary, is_final=True),
            "" if quiet or self._audit else parts.labels_html(summary),
            parts.causes_html(summary),
            *(f"<div>{ui.muted(text)}</div>" for text in self._asides()),
        ]
        return self._gauges(pills, bar) + "".join(body)

    def _text(self, quiet: bool) -> str:
        summary = self._summary
        lines = [
            *([] if quiet else [*parts.rows_text(summary), *parts.labels_text(summary)]),
            audit.panel_text(self._audit) if self._audit else "",
            *parts.causes_text(summary),
            *(text for text, _ in self._callouts()),
            *self._asides(),
            plain.facts_line([self._facts()], self._start.about, self._own_totals()),
        ]
        return "\n".join(filter(None, lines))


def _verdict(summary: Summary) -> tuple[str, str]:
    if summary.ended_by:
        return "unfinished", ui.RED if summary.ended_by == "failed" else ui.AMBER
    if summary.rows and not summary.statuses.get("completed"):
        return "no row completed", ui.RED
    if summary.faulty:
        return f"{summary.faulty:,} did not complete", ui.AMBER
    return ("sample", ui.BLUE) if summary.rows < summary.total else ("completed", ui.GREEN)
