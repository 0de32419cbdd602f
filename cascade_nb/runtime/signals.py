"""Running sync code on the caller's thread, where signals can end it."""

# `signal` wraps these to give enums, and on the way makes a repr of each handler and its task.
import _signal  # type: ignore[import-not-found]
import _thread
import asyncio
import contextvars
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from cascade_nb.core.context import current_context, set_context
from cascade_nb.runtime.clock import abandon_main_thread_tools, blocking

T = TypeVar("T")
#: An alarm repeats, because code may swallow the first with a bare `except`.
_REPEAT_SECONDS = 0.5
_WAKE_SECONDS = 0.1
_kept_awake: set[asyncio.AbstractEventLoop] = set()


class Abort(BaseException):
    """Ends a tool from outside. The tool's own `except Exception` cannot swallow it."""


def signals_reach_caller() -> bool:
    caller = current_context().caller
    return caller.is_main if caller else threading.current_thread() is threading.main_thread()


def own_context() -> contextvars.Context:
    """The context for sync code, which is the caller of any run that it starts."""
    context = contextvars.copy_context()
    context.run(set_context, current_context()._replace(caller=None))
    return context


async def on_caller_thread(job: Callable[[], T]) -> T:
    """Run `job` on the thread that started the run. An interrupt cancels the awaiting task.

    A job that has begun is waited for even when the task is cancelled, so nothing runs on.
    """
    context = own_context()
    caller = current_context().caller
    if caller is None:
        with blocking(), _interruptible():
            return context.run(job)
    submitted = caller.submit(lambda: context.run(job))
    future: asyncio.Future[T] = asyncio.wrap_future(submitted)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        if not submitted.cancel():
            await see_through(future)
            future.cancelled() or future.exception()
        raise


async def see_through(future: asyncio.Future[Any]) -> None:
    """Wait until `future` is done. A cancellation that comes meanwhile is raised then."""
    stop = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            stop = error
    if stop:
        raise stop


def notice_interrupts() -> None:
    """In a cell that awaits, ipykernel queues an interrupt and leaves the loop asleep."""
    loop = asyncio.get_running_loop()
    if loop not in _kept_awake and threading.current_thread() is threading.main_thread():
        _keep_awake(loop)


def _keep_awake(loop: asyncio.AbstractEventLoop) -> None:
    handler = _signal.getsignal(signal.SIGINT)
    if str(getattr(handler, "__module__", "")).startswith("ipykernel"):
        _kept_awake.add(loop)
        loop.call_later(_WAKE_SECONDS, _keep_awake, loop)
    else:
        _kept_awake.discard(loop)


@contextmanager
def _interruptible() -> Iterator[None]:
    # While a loop runs, the handlers of ipykernel and asyncio only schedule a cancellation.
    previous = _signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    abort = Abort()

    def interrupt(number: int, frame: Any) -> None:
        abandon_main_thread_tools()
        previous(number, frame)
        raise abort

    _signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Abort as raised:
        if raised is not abort:
            raise
        raise asyncio.CancelledError from None
    finally:
        _signal.signal(signal.SIGINT, previous)


def call_with_alarm(
    job: Callable[[], T], seconds_left: Callable[[], float], on_timeout: Callable[[], T]
) -> T:
    """Run `job` on the main thread, and end it when no seconds are left."""
    if (seconds := seconds_left()) <= 0:
        return on_timeout()
    if seconds == math.inf:
        return job()
    abort = Abort()
    alarm = _call_with_itimer if hasattr(signal, "setitimer") else _call_with_timer_thread
    try:
        return alarm(job, seconds_left, abort)
    except Abort as raised:
        if raised is not abort:
            raise
    return on_timeout()


def _call_with_itimer(job: Callable[[], T], seconds_left: Callable[[], float], abort: Abort) -> T:
    seconds = seconds_left()
    outer_left, outer_interval = signal.getitimer(signal.ITIMER_REAL)
    if 0 < outer_left <= seconds:
        return job()  # An enclosing alarm comes first, and ends this job with its own.
    armed, started = True, time.monotonic()

    def set_alarm(seconds: float) -> None:
        signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 1e-4), 1e8), _REPEAT_SECONDS)

    def ring(*_: object) -> None:
        if armed and (left := seconds_left()) > 0:
            set_alarm(left)
        elif armed:
            raise abort

    outer_handler = _signal.signal(signal.SIGALRM, ring)
    try:
        try:
            set_alarm(seconds)
            return job()
        finally:
            armed = False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        _signal.signal(signal.SIGALRM, outer_handler or _signal.SIG_DFL)
        if outer_left:
            left = max(1e-4, outer_left - (time.monotonic() - started))
            signal.setitimer(signal.ITIMER_REAL, left, outer_interval)


def _call_with_timer_thread(
    job: Callable[[], T], seconds_left: Callable[[], float], abort: Abort
) -> T:
    """Windows has no alarm, so a thread watches the time and simulates a signal."""
    number, ended, armed = getattr(signal, "SIGBREAK", signal.SIGTERM), threading.Event(), True

    def watch() -> None:
        while not ended.wait(_WAKE_SECONDS):
            is_due = seconds_left() <= 0
            if is_due:
                _thread.interrupt_main(number)
            _wake_sleep()  # Also for Jupyter's interrupt, which is simulated in the same way.
            if is_due:
                ended.wait(_REPEAT_SECONDS)

    def ring(*details: Any) -> None:
        if callable(outer_handler):  # An enclosing alarm may be the one that is due.
            outer_handler(*details)
        if armed and seconds_left() <= 0:
            raise abort

    watcher = threading.Thread(target=watch, name="cascade-alarm", daemon=True)
    outer_handler = _signal.getsignal(number)
    _signal.signal(number, ring)
    try:
        try:
            watcher.start()
            return job()
        finally:
            armed = False
    finally:
        try:
            ended.set()
            watcher.join()
        finally:
            _signal.signal(number, outer_handler or _signal.SIG_DFL)


def _wake_sleep() -> None:
    """Make a `time.sleep` on the main thread run pending signal handlers. It then sleeps on."""
    if sys.platform == "win32":
        import ctypes

        if event := getattr(ctypes.pythonapi, "_PyOS_SigintEvent", None):
            event.restype = ctypes.c_void_p
            ctypes.windll.kernel32.SetEvent(ctypes.c_void_p(event()))
