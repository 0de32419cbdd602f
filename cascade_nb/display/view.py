"""The plainest view of a run, on which the others build."""

from collections.abc import Callable
from typing import Any

from cascade_nb.assembly.progress import print_progress
from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall
from cascade_nb.display.reports import Report
from cascade_nb.display.saved import show
from cascade_nb.layers.approval import ask_by_input


class View:
    """Shows only the end. It serves where nobody watches, as under nbclient or `%%capture`."""

    def __init__(self, report: Report, quiet: bool) -> None:
        self.report = report
        self.quiet = quiet

    def open(self, stop: Callable[[], None]) -> None:
        """`stop` ends the run, from any thread."""

    def on_event(self, event: ev.Event) -> None:
        self.report.add(event)
        print_progress(event)

    async def ask(self, call: ToolCall) -> object:
        return await ask_by_input(call)

    def close(self, outcome: Any) -> None:
        if outcome is not None:
            show(self.report.bundle(outcome, self.quiet))
