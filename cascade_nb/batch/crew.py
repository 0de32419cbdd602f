"""Workers that a stop drains: a request that has left is paid for, so its reply is waited for."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from cascade_nb.core import events as ev


class Worker:
    """Follows the events of its row, to know whether cancelling it would waste money."""

    task: asyncio.Task[None]

    def __init__(self, crew: "Crew") -> None:
        self._crew = crew
        self.is_paying = False

    def hear(self, event: ev.Event) -> None:
        if isinstance(event, ev.RequestSent):
            self.is_paying = True
        elif isinstance(event, ev.RunFinished):
            self.is_paying = False
        elif isinstance(event, ev.Replied) and event.reply.tool_calls:
            self.is_paying = False
            if self._crew.is_draining:  # The reply is stored. Its calls must not begin.
                self.task.cancel()


class _Watch(asyncio.Future[None]):
    """Hears at once that the task which awaits it is cancelled, ahead of any other task's turn."""

    on_cancel: Callable[[], None]

    def cancel(self, msg: Any = None) -> bool:
        if not self.done():
            self.on_cancel()
            return True
        return False


class Crew:
    """The first cancellation or error starts nothing more. A second cancellation ends all."""

    def __init__(self, may_drain: bool, on_stop: Callable[[int], None]) -> None:
        """`on_stop` is told how many replies the first cancellation waits for."""
        self._may_drain, self._on_stop = may_drain, on_stop
        self._workers: set[Worker] = set()
        self._stops = 0
        self._error: BaseException | None = None
        self._cleanup = ExitStack()

    @property
    def is_draining(self) -> bool:
        return bool(self._stops or self._error)

    async def run(self, work: Callable[[Worker], Awaitable[None]], count: int) -> None:
        watch = _Watch()
        watch.on_cancel = self._stop

        async def guarded(worker: Worker) -> None:
            try:
                await work(worker)
            except BaseException as error:
                if not self.is_draining:
                    self._error = error
                    self._cancel(also_paying=False)

        def leave(worker: Worker) -> None:
            self._workers.remove(worker)
            if not self._workers:
                watch.set_result(None)

        for _ in range(count):
            self._workers.add(worker := Worker(self))
            worker.task = asyncio.create_task(guarded(worker))
            worker.task.add_done_callback(lambda _, worker=worker: leave(worker))  # type: ignore[misc]
        with self._cleanup:
            if count:
                await watch
        if self._stops:
            raise asyncio.CancelledError
        if self._error:
            raise self._error

    def _stop(self) -> None:
        self._stops += 1
        is_last = self._stops > 1 or not self._may_drain
        self._cancel(also_paying=is_last)
        if not is_last and (waited_for := sum(worker.is_paying for worker in self._workers)):
            self._hear_a_second_interrupt()
            self._on_stop(waited_for)

    def _cancel(self, also_paying: bool) -> None:
        for worker in self._workers:
            if also_paying or not (worker.is_paying or worker.task.cancelling()):
                worker.task.cancel()

    def _hear_a_second_interrupt(self) -> None:
        """In a cell that awaits, ipykernel turns only the first into a cancellation."""
        previous = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is threading.main_thread() and callable(previous):
            loop = next(iter(self._workers)).task.get_loop()
            signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(self._stop))
            self._cleanup.callback(signal.signal, signal.SIGINT, previous)
