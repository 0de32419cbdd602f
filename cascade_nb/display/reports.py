"""What a view shows of a single run. It is fed events, from any thread."""

import threading
from typing import Any, Protocol

from cascade_nb.core import events as ev
from cascade_nb.display import saved as static
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout
from cascade_nb.display.transcript import Transcript

LIVE_STEPS = 5


class Report(Protocol):
    def add(self, event: ev.Event) -> None: ...

    def live_html(self) -> tuple[str, str, str]:
        """The header, the settled part and the changing part, each for a widget of its own."""

    def bundle(self, outcome: Any, quiet: bool) -> dict[str, str]: ...


class RunReport:
    def __init__(self) -> None:
        self.run = Transcript()
        self._lock = threading.RLock()
        self._settled = (0, "")

    def add(self, event: ev.Event) -> None:
        with self._lock:
            self.run.add(event)

    def live_html(self) -> tuple[str, str, str]:
        with self._lock:
            run, steps = self.run, self.run.steps
            if self._settled[0] != len(steps):
                hidden = len(steps) - 1 - LIVE_STEPS
                note = ui.muted(f"{hidden} earlier steps show when the run ends") * (hidden > 0)
                recent = map(layout.step_html, steps[-1 - LIVE_STEPS : -1])
                self._settled = len(steps), note + "".join(recent)
            current = layout.progress_html(run.progress) or "".join(
                layout.step_html(step, live=True) for step in steps[-1:]
            )
            header = layout.gauges(run, f"{run.seconds:.0f} s") + layout.warnings_html(run.warnings)
            return header, self._settled[1], current

    def bundle(self, outcome: Any, quiet: bool) -> dict[str, str]:
        return (static.quiet_bundle if quiet else static.bundle_of)(outcome, self.run)
