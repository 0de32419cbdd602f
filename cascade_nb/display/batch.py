"""What a view shows of a batch. It is fed events, from any thread."""

import time
from collections import Counter
from typing import Any

from cascade_nb.core import events as ev
from cascade_nb.core.money import format_money
from cascade_nb.core.result import Totals
from cascade_nb.core.text import printable
from cascade_nb.display import text as plain
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout
from cascade_nb.display.html.values import table_html
from cascade_nb.display.transcript import duration


class BatchReport:
    def __init__(self) -> None:
        self._start = ev.BatchStarted(ev.RunStarted("", (), (), 0), 0, 0)
        self._totals = Totals()
        self._statuses: Counter[str] = Counter()
        self._done = self._live = self._answered = 0
        self._progress: ev.Progress | None = None
        self._warnings: dict[str, None] = {}
        self._began = time.monotonic()

    def add(self, event: ev.Event) -> None:
        self._totals.add(event)
        match event:
            case ev.BatchStarted():
                self._start = event
            case ev.RowFinished():
                self._done += 1
                self._live += not event.replayed
                self._answered += event.answered
                self._statuses = self._statuses + Counter([event.status])
                self._progress = None
                if not self._live:  # Replayed rows say nothing of the time that is left.
                    self._began = time.monotonic()
            case ev.Progress():
                self._progress = event
            case ev.Notice() if event.warning:
                self._warnings = self._warnings | {event.text: None}

    def _projection(self) -> str:
        if not self._answered or self._totals.unpriced:
            return ""
        so_far, total = self._totals.spent + self._totals.replayed, self._start.total
        return f"about {format_money(so_far * total // self._answered)} for all {total:,} rows"

    def progress_line(self) -> str:
        rate = self._live / max(1e-3, time.monotonic() - self._began)
        left = f"{duration(max(1, (self._start.rows - self._done) / rate))} left" if rate else ""
        parts = [f"{self._done:,} of {self._start.rows:,} rows", f"{rate:.1f} a second", left]
        return " · ".join(filter(None, [*parts, self._projection()]))

    def _header(self, status: str | None, bar: str) -> str:
        about, totals = self._start.about, self._totals
        return (
            ui.in_a_row(
                layout.status_pills(status, totals), bar, layout.spend_meter(totals, about.budget)
            )
            + layout.about_line(about, totals)
            + layout.warnings_html(self._warnings)
        )

    def live_html(self) -> tuple[str, str, str]:
        bar = ui.meter(self._done, self._start.rows, self.progress_line(), width=160)
        counts = ui.muted(_counts(self._statuses))
        return self._header(None, bar), "", layout.progress_html(self._progress) or counts

    def bundle(self, outcome: Any, quiet: bool) -> dict[str, str]:
        statuses = Counter(outcome["status"])
        ends = [s for s in ("stopped", "budget", "max_seconds") if s in statuses]
        status = ends[0] if ends else "failed" if statuses.keys() == {"failed"} else "completed"
        is_whole = not ends and self._start.rows == self._start.total
        facts = [_counts(statuses) or "no rows", "" if is_whole else self._projection()]
        label = " · ".join(filter(None, facts))
        bar = ui.meter(statuses["completed"], len(outcome), label, width=160)
        html = table_html(outcome) + self._header(status, bar)
        closing = plain.facts_line(facts, self._start.about, self._totals)
        text = "\n".join(
            [outcome.to_string(max_rows=12, max_colwidth=40), *self._warnings, closing]
        )
        return {"text/html": ui.card(html), "text/plain": printable(text)}


def _counts(statuses: Counter[str]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
