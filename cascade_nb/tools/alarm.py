"""Running sync code on the caller's thread, where signals can end it."""

import asyncio
import contextvars
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from cascade_nb.engine.clock import blocking
from cascade_nb.engine.context import caller_thread

T = TypeVar("T")
_REPEAT_SECONDS = 0.5  # for code that swallows the first alarm with a bare `except`


class Abort(BaseException):
    """Ends a tool from outside. The tool's own `except Exception` cannot swallow it."""


def signals_reach_caller() -> bool:
    caller = caller_thread.get()
    on_main = caller.is_main if caller else threading.current_thread() is threading.main_thread()
    return on_main and hasattr(signal, "setitimer")


def own_context() -> contextvars.Context:
    """The context for sync code, which is the caller of any run that it starts."""
    context = contextvars.copy_context()
    context.run(caller_thread.set, None)
    return context


async def on_caller_thread(job: Callable[[], T]) -> T:
    """Run `job` on the thread that started the run. An interrupt cancels the awaiting task.

    A job that has begun is waited for even when the task is cancelled, so nothing runs on.
    """
    context = own_context()
    caller = caller_thread.get()
    if caller is None:
        with blocking(), _interruptible():
            return context.run(job)
    submitted = caller.submit(lambda: context.run(job))
    future = asyncio.wrap_future(submitted)
    try:
        result: T = await asyncio.shield(future)
    except asyncio.CancelledError:
        if not submitted.cancel():
            await asyncio.wait([future])
            future.cancelled() or future.exception()
        raise
    return result


@contextmanager
def _interruptible() -> Iterator[None]:
    # While a loop runs, the handlers of ipykernel and asyncio only schedule a cancellation.
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    abort = Abort()

    def interrupt(number: int, frame: Any) -> None:
        previous(number, frame)
        raise abort

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Abort as raised:
        if raised is not abort:
            raise
        raise asyncio.CancelledError from None
    finally:
        signal.signal(signal.SIGINT, previous)


def call_with_alarm(job: Callable[[], T], seconds: float | None, on_timeout: Callable[[], T]) -> T:
    """Run `job` on the main thread, and end it after `seconds`."""
    if seconds is None:
        return job()
    outer_left, outer_interval = signal.getitimer(signal.ITIMER_REAL)
    if 0 < outer_left <= seconds:
        return job()  # An enclosing alarm comes first, and ends this job with its own.
    abort, armed, started = Abort(), True, time.monotonic()

    def ring(*_: object) -> None:
        if armed:
            raise abort

    outer_handler = signal.signal(signal.SIGALRM, ring)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-4), _REPEAT_SECONDS)
            return job()
        finally:
            armed = False
    except Abort as raised:
        if raised is not abort:
            raise
        return on_timeout()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer_handler or signal.SIG_DFL)
        if outer_left:
            left = max(1e-4, outer_left - (time.monotonic() - started))
            signal.setitimer(signal.ITIMER_REAL, left, outer_interval)
