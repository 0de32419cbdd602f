"""What a view shows of a single run. It is fed events, from any thread."""

import threading
from collections.abc import Sequence
from typing import Any, Protocol

from cascade_nb.core import events as ev
from cascade_nb.core.result import RunResult
from cascade_nb.display import saved
from cascade_nb.display.html import steps as layout
from cascade_nb.display.live import LiveLog
from cascade_nb.display.transcript import Transcript


class Report(Protocol):
    def add(self, event: ev.Event) -> None: ...

    def live_html(self) -> Sequence[str]:
        """The header, and then the panes under it. Each is sent again only if it has changed."""

    def bundle(self, outcome: Any, quiet: bool) -> saved.Bundle | list[saved.Bundle]: ...


class RunReport:
    def __init__(self) -> None:
        self.run = Transcript()
        self._log = LiveLog(self.run)
        self._lock = threading.RLock()
        self._has_been_shown = False

    def add(self, event: ev.Event) -> None:
        with self._lock:
            self.run.add(event)

    def live_html(self) -> list[str]:
        with self._lock:
            run = self.run
            header = layout.gauges(run, f"{run.seconds:.0f} s") + layout.warnings_html(run.warnings)
            return [header, *self._log.panes()]

    def reason(self, result: RunResult) -> str | None:
        """Why the run ended. It is left out at first if the cell's error will say the same."""
        is_raised = not (result.content or self._has_been_shown)
        self._has_been_shown = True
        return None if is_raised else result.reason

    def bundle(self, outcome: Any, quiet: bool) -> list[saved.Bundle]:
        with self._lock:
            reason = self.reason(outcome)
            if quiet:
                return saved.quiet_outputs(outcome, self.run)
            return saved.outputs_of(outcome, self.run, reason)
