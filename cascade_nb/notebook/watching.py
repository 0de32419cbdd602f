"""What a call from Python takes from the notebook around it: a live view, and the default model."""

import asyncio
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.getipython import get_ipython

from cascade_nb.core.context import current_context, using
from cascade_nb.core.events import Emit
from cascade_nb.display.batch import BatchReport
from cascade_nb.display.reports import Report, RunReport
from cascade_nb.display.terminal import TerminalView
from cascade_nb.display.view import View
from cascade_nb.notebook.magic.flags import merged
from cascade_nb.notebook.magic.viewed_run import ViewedRun
from cascade_nb.notebook.magic.workspace import RunStopped

_STOPPED = "It was stopped. The work so far is in `sys.last_value.partial`."


class _Watch(ViewedRun):
    """The magic's view and its Stop, around work that is already running in this task."""

    def __init__(self, report: Report) -> None:
        super().__init__(get_ipython(), lambda _: asyncio.sleep(0), report, False, False)

    @contextmanager
    def around(self) -> Iterator[Emit | None]:
        context, task = current_context(), asyncio.current_task()
        view = self._choose_view(loop_is_live=context.caller is None)
        is_run = isinstance(self._report, RunReport)
        if type(view) is View or (isinstance(view, TerminalView) and not is_run):
            yield None
            return
        self._task = task
        view.open(self._stop)
        try:
            with using(context._replace(has_view=True, ask_user=view.ask)):
                yield view.on_event
        except asyncio.CancelledError as stop:
            if not (self._stop_asked and task):
                raise
            while task.uncancel():
                pass
            error = RunStopped(_STOPPED)
            error.partial = getattr(stop, "partial", None)
            raise error from None
        finally:
            self._task = None
            view.close(None)
        # The view leaves nothing behind, so what it warned of is said again.
        for text in self._report.run.warnings if isinstance(self._report, RunReport) else ():
            warnings.warn(text, RuntimeWarning, stacklevel=2)


def watch(is_job: bool) -> Any:
    return _Watch(BatchReport() if is_job else RunReport()).around()


def default_models() -> Any:
    """The models of `%cascade config`, or None where the extension is not loaded."""
    shell = get_ipython()
    magics = shell and shell.magics_manager.registry.get("CascadeMagics")
    if not magics:
        return None
    # As for a batch, the defaults' tools are set aside, so a stale one cannot be an error here.
    return magics.space.resolver.agent(merged(magics.defaults, {"map": "rows"})).model
