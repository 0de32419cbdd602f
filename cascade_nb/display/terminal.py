"""A run as text that appears while it goes, for IPython in a terminal."""

import sys
import time
from typing import Any

from cascade_nb.core import events as ev
from cascade_nb.core.text import printable
from cascade_nb.display import text as plain
from cascade_nb.display.answer import Answer
from cascade_nb.display.batch import BatchReport
from cascade_nb.display.reports import Report, RunReport
from cascade_nb.display.transcript import Transcript
from cascade_nb.display.view import View


class TerminalView(View):
    def __init__(self, report: Report) -> None:
        super().__init__(report, quiet=False)
        self._mid_line = False
        self._streamed = False
        self._announced: set[str] = set()
        self._last_bar = 0.0

    def _write(self, text: str, end: str = "\n") -> None:
        lead = "\n" if self._mid_line and end else ""
        print(lead + printable(text), end=end, flush=True)
        self._mid_line = not (text + end).endswith("\n")

    def on_event(self, event: ev.Event) -> None:
        super().on_event(event)
        if isinstance(self.report, RunReport):
            self._narrate(event, self.report.run)
        elif isinstance(self.report, BatchReport) and time.monotonic() - self._last_bar > 1:
            self._last_bar = time.monotonic()
            print(f"\r{self.report.progress_line()}  ", end="", file=sys.stderr, flush=True)

    def _narrate(self, event: ev.Event, run: Transcript) -> None:
        match event:
            case ev.StepStarted() | ev.RequestSent():
                self._streamed = False
            case ev.TextDelta():
                self._write(event.text, end="")
                self._streamed = True
            case ev.Replied(reply) if reply.content.strip() and not self._streamed:
                self._write(reply.content)
            case ev.Notice() if not event.warning:
                self._write(event.text)
            case ev.Escalated():
                self._write(plain.escalation_line(event))
                self._streamed = False
            case ev.ToolStarted(call):
                self._write(plain.call_line(run.steps[-1].calls[call.id]))
                self._announced = {call.id}
            case ev.ToolFinished(result):
                row = run.steps[-1].calls[result.call_id]
                if result.call_id not in self._announced:  # It never ran, or others came between.
                    self._write(plain.call_line(row))
                self._write("\n".join([*plain.inner_lines(row), plain.result_lines(result)]))
                self._announced = set()

    def close(self, outcome: Any) -> None:
        if outcome is None:
            return
        if isinstance(self.report, RunReport):
            run, reason = self.report.run, self.report.reason(outcome)
            remarks = [*Answer(outcome, run.about).remarks, *filter(None, [reason])]
            self._write("\n".join([*plain.sent_lines(run), *plain.closing_lines(run, remarks)]))
        else:
            outputs = self.report.bundle(outcome, False)
            self._write("\n" + (outputs[0] if isinstance(outputs, list) else outputs)["text/plain"])
