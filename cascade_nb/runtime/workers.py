"""Work that goes on beside the loop: in a task, on a thread, or in a pool."""

import asyncio
import os
import secrets
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from cascade_nb.runtime.clock import Countdown, when_time_is_up
from cascade_nb.runtime.signals import (
    Abort,
    call_with_alarm,
    on_caller_thread,
    own_context,
    see_through,
    signals_reach_caller,
)

T = TypeVar("T")
STOP_GRACE_SECONDS = 0.2


class Work(NamedTuple):
    future: asyncio.Future[Any]
    #: Asks the work to end. Its future is done once it has.
    interrupt: Callable[[], object]
    #: Whether it may run on even so.
    out_of_reach: bool = False

    @contextmanager
    def _end_or(self, countdown: Countdown) -> Iterator[asyncio.Future[None]]:
        """A future that is done when the work is, or when the time runs out."""
        ended = self.future.get_loop().create_future()

        def end(*_: object) -> None:
            if not ended.done():
                ended.set_result(None)

        self.future.add_done_callback(end)
        with when_time_is_up(countdown.left, end):
            yield ended

    async def wait(self, countdown: Countdown) -> bool:
        """Whether the work ended in time."""
        with self._end_or(countdown) as ended:
            await ended
        return self.future.done()

    async def stop(self) -> None:
        """Gives the work a moment to end, however often we are cancelled."""
        self.future.add_done_callback(lambda done: done.cancelled() or done.exception())
        self.interrupt()
        with self._end_or(Countdown(STOP_GRACE_SECONDS, self.future.get_loop())) as ended:
            await see_through(ended)


def in_task(job: Coroutine[Any, Any, Any]) -> Work:
    task = asyncio.create_task(job)
    return Work(task, task.cancel)


def on_thread(job: Callable[[], Any]) -> Work:
    """A daemon thread, because a hung tool in a pool's thread would block the kernel's exit."""
    future: Future[Any] = Future()
    context = own_context()
    lock = threading.Lock()
    running = False

    def run() -> None:
        nonlocal running
        if not future.set_running_or_notify_cancel():
            return
        result = None
        with suppress(Abort, KeyboardInterrupt):
            try:
                running = True
                result = context.run(job)
            finally:
                with lock:
                    running = False
        future.set_result(result)

    def interrupt() -> None:
        import ctypes

        with lock:
            if not future.cancel() and running:
                ident = ctypes.c_ulong(thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(Abort))

    thread = threading.Thread(target=run, name="cascade-tool", daemon=True)
    thread.start()
    return Work(asyncio.wrap_future(future), interrupt)


async def within(seconds: float, job: Callable[[], T]) -> T | None:
    """The result of sync code that raises nothing, or None if it had to be ended."""
    if signals_reach_caller():
        return await on_caller_thread(
            lambda: call_with_alarm(job, Countdown(seconds, None).left, lambda: None)
        )
    work = on_thread(job)
    try:
        in_time = await work.wait(Countdown(seconds, asyncio.get_running_loop()))
        return work.future.result() if in_time else None
    finally:
        if not work.future.done():
            await work.stop()


def in_pool(pool: Executor, job: Callable[[], Any]) -> Work:
    from concurrent.futures import ProcessPoolExecutor  # Slow to import.

    home = os.getpid()

    def call_tool(token: str) -> Any:  # Local, so it is pickled whole: workers need no cascade_nb.
        import cloudpickle

        value = job()
        if os.getpid() != home:  # Dask never answers if it cannot send the result back.
            cloudpickle.dumps(value)
        return value

    if isinstance(pool, ThreadPoolExecutor):  # With the context, it stays inside the budget.
        future = pool.submit(own_context().run, job)
    else:
        # The token keeps Dask from answering an equal call with an earlier call's result.
        function = _ByValue(call_tool) if isinstance(pool, ProcessPoolExecutor) else call_tool
        future = pool.submit(function, secrets.token_hex())
    # Dask reports a task as cancelled while a worker is still running it.
    is_standard = isinstance(pool, ThreadPoolExecutor | ProcessPoolExecutor)
    return Work(asyncio.wrap_future(future), future.cancel, out_of_reach=not is_standard)


class _ByValue:
    """Carries a notebook's function through `pickle`, which would look it up by name."""

    def __init__(self, function: Callable[[str], Any]) -> None:
        import cloudpickle

        self._pickled = cloudpickle.dumps(function)

    def __call__(self, token: str) -> Any:
        import cloudpickle

        return cloudpickle.loads(self._pickled)(token)
