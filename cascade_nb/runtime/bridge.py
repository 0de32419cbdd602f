"""Waiting for async work from sync code, also where an event loop is already running.

The work runs on a background loop. The calling thread waits, and runs the sync tools.
"""

import asyncio
import contextvars
import os
import queue
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from cascade_nb.core.context import current_context, set_context
from cascade_nb.runtime.clock import abandon_main_thread_tools, blocking, declare_stuck, is_blocked
from cascade_nb.runtime.signals import Abort

T = TypeVar("T")
_POLL_SECONDS = 0.05  # A thread notices that it is being stopped only between waits.
_loops: dict[int, list[asyncio.AbstractEventLoop]] = {}
_loops_lock = threading.Lock()


def _free_loop() -> asyncio.AbstractEventLoop:
    """Loops are kept, with their connections. Another is needed when an async tool blocks one."""
    with _loops_lock:
        loops = _loops.setdefault(os.getpid(), [])
        for loop in loops:
            if not is_blocked(loop):
                return loop
        loops.append(loop := asyncio.SelectorEventLoop())
        thread = threading.Thread(target=loop.run_forever, name="cascade-loop", daemon=True)
        contextvars.Context().run(thread.start)  # It outlives the run that first needs it.
        return loop


class _Caller:
    def __init__(self) -> None:
        self.is_main = threading.current_thread() is threading.main_thread()
        self.value: Any = None
        self.error: BaseException | None = None
        #: How many tools the waiting code is inside.
        self.depth = len(current_context().parents)
        self.work_so_far: Callable[[], Any] = lambda: None
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._jobs = queue.SimpleQueue()
        self._done = self._has_left = False
        self._in_job = False
        self._interrupts = 0
        self._loop = _free_loop()
        self._task: asyncio.Task[None] | None = None

    def submit(self, job: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((job, future))
        if self._has_left:
            future.cancel()
        return future

    def wait_for(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        previous = signal.getsignal(signal.SIGINT) if self.is_main else None
        if callable(previous):  # Before the work starts, so that no interrupt leaves it running.
            signal.signal(signal.SIGINT, self._interrupt)
        try:
            self._start(work)
            self._serve()
        except BaseException:  # The time-out of a tool that called us, for one.
            self._cancel()
            if self._task and not self._interrupts:
                self._serve()
            raise
        finally:
            if callable(previous):
                signal.signal(signal.SIGINT, previous)
            self._leave()
        if self._interrupts and callable(previous):
            previous(signal.SIGINT, None)  # Python's own handler raises KeyboardInterrupt here.
            raise asyncio.CancelledError

    def _start(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        async def run() -> None:
            try:
                self.value = await work()
            except BaseException as error:
                self.error = error

        def finish(_: object) -> None:
            self._done = True
            self._jobs.put(None)

        def create() -> None:
            self._task = self._loop.create_task(run())
            self._task.add_done_callback(finish)
            if self._interrupts:
                self._task.cancel()

        context = contextvars.copy_context()
        context.run(set_context, current_context()._replace(caller=self))
        self._loop.call_soon_threadsafe(create, context=context)

    def _cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())

    def _interrupt(self, *_: object) -> None:
        self._interrupts += 1
        abandon_main_thread_tools()
        self._cancel()
        if self._in_job:
            raise _Interrupted
        if self._interrupts > 2:  # The loop is stuck in an async tool that never awaits.
            raise KeyboardInterrupt

    def _serve(self) -> None:
        while not self._done:
            with suppress(queue.Empty):
                if item := self._jobs.get(timeout=_POLL_SECONDS):
                    self._run_job(*item)

    def _run_job(self, job: Callable[[], Any], future: Future[Any]) -> None:
        if self._interrupts:  # A batch may go on to collect its replies, but no tool begins.
            future.cancel()
        if not future.set_running_or_notify_cancel():
            return
        try:
            try:
                self._in_job = True
                result = job()
            finally:
                self._in_job = False
        except Exception as error:
            future.set_exception(error)
        except BaseException as error:
            future.set_exception(asyncio.CancelledError())
            if not isinstance(error, _Interrupted):
                raise
        else:
            future.set_result(result)

    def _leave(self) -> None:
        """Stop waiting. Work that has not ended is cancelled again, and gets no more jobs run."""
        if self._done:
            return
        self._has_left = True
        self._cancel()
        declare_stuck(self._loop)
        while not self._jobs.empty():
            if item := self._jobs.get():
                item[1].cancel()

    def partial(self) -> Any:
        return getattr(self.error, "partial", self.value) if self._done else self.work_so_far()


class _Interrupted(Abort):
    pass


def offer_work_so_far(snapshot: Callable[[], Any]) -> None:
    """Say how the waiting thread can get the work so far, should the loop be stuck at a stop."""
    context = current_context()
    caller = context.caller
    if isinstance(caller, _Caller) and len(context.parents) == caller.depth and context.row is None:
        caller.work_so_far = snapshot


def run_blocking(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """An interrupt stops the work, and is then raised with what was done as `.partial`.

    Each interrupt cancels the work once. The third does not wait for it to end.
    """
    with blocking():
        caller = _Caller()
        try:
            caller.wait_for(work)
        except (KeyboardInterrupt, asyncio.CancelledError) as stop:
            stop.partial = caller.partial()  # type: ignore[union-attr]
            raise
    if caller.error:
        raise caller.error
    value: T = caller.value
    return value
