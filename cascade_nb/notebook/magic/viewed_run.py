"""Running one piece of work under a view, so that a stop or an interrupt keeps what was done."""

import asyncio
import functools
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from IPython.core.displaypub import CapturingDisplayPublisher

from cascade_nb.core.context import current_context, set_context
from cascade_nb.core.events import Emit
from cascade_nb.display.reports import Report
from cascade_nb.display.terminal import TerminalView
from cascade_nb.display.view import View
from cascade_nb.notebook.kernel import clicks
from cascade_nb.notebook.kernel.capture import Capture
from cascade_nb.runtime.bridge import run_blocking
from cascade_nb.runtime.clock import abandon_main_thread_tools


class ViewedRun:
    """After `run` or `run_async`, `outcome` is the result or the partial one."""

    def __init__(
        self,
        shell: Any,
        work: Callable[[Emit], Awaitable[Any]],
        report: Report,
        quiet: bool,
        step: bool,
    ) -> None:
        self._shell, self._work, self._report = shell, work, report
        self._quiet, self._step = quiet, step
        self._task: asyncio.Task[None] | None = None
        self._stop_asked = False
        self._capture = Capture(shell)
        self.outcome: Any = None
        self.error: BaseException | None = None

    def run(self) -> None:
        with self._shown(loop_is_live=False) as view:
            try:
                run_blocking(lambda: self._perform(view))
            except (KeyboardInterrupt, asyncio.CancelledError) as interrupt:
                self.error = interrupt
                if self.outcome is None:  # The work is stuck in a tool, and has not ended.
                    self.outcome = getattr(interrupt, "partial", None)

    async def run_async(self) -> None:
        with self._shown(loop_is_live=True) as view, ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                previous = signal.signal(signal.SIGINT, lambda *_: self._stop(from_signal=True))
                stack.callback(signal.signal, signal.SIGINT, previous)
            await asyncio.create_task(self._perform(view))

    async def _perform(self, view: View) -> None:
        self._task = asyncio.current_task()
        if self._stop_asked:
            self._stop()
        around = current_context()._replace(after_tool=self._capture.after_tool)
        set_context(around._replace(has_view=True, ask_user=view.ask, stepping=self._step))
        try:
            self.outcome = await self._work(view.on_event)
        except (Exception, asyncio.CancelledError) as error:
            self.outcome, self.error = getattr(error, "partial", None), error

    def _stop(self, from_signal: bool = False) -> None:
        # A batch's first stop lets the rows in flight finish.
        if self._stop_asked or not hasattr(self._report, "second_stop"):
            abandon_main_thread_tools()
        self._stop_asked = True
        if not self._task:
            return
        loop = self._task.get_loop()
        if not from_signal and asyncio._get_running_loop() is loop:
            self._task.cancel()  # At once, ahead of a tool whose turn has come.
        else:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(self._task.cancel)

    @contextmanager
    def _shown(self, loop_is_live: bool) -> Iterator[View]:
        view = self._choose_view(loop_is_live)
        view.open(self._stop)
        try:
            with ExitStack() as stack:
                if not isinstance(view, TerminalView):
                    stack.enter_context(self._capture.active())
                yield view
        finally:
            view.close(self.outcome)
            self._task = None

    def _choose_view(self, loop_is_live: bool) -> View:
        kernel = getattr(self._shell, "kernel", None)
        if kernel is None:
            return View(self._report, True) if self._quiet else TerminalView(self._report)
        # A client that takes no input, such as nbclient, has nobody in front of it.
        is_captured = isinstance(self._shell.display_pub, CapturingDisplayPublisher)
        if is_captured or self._quiet or not getattr(kernel, "_allow_stdin", True):
            return View(self._report, self._quiet)
        from cascade_nb.display.widgets.live_view import LiveView

        can_click = clicks.available(kernel, loop_is_live)
        return LiveView(
            self._report, functools.partial(clicks.listen, kernel) if can_click else None
        )
