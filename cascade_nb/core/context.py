"""What a piece of work can learn about its surroundings, across tasks and threads."""

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Protocol

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit


class CallerThread(Protocol):
    is_main: bool

    def submit(self, job: Callable[[], Any]) -> Future[Any]: ...


#: The tool calls that are running around this code, outermost first, with their runs' listeners.
enclosing_calls: ContextVar[tuple[tuple[ToolCall, Emit], ...]] = ContextVar("calls", default=())

#: The thread that waits in `run_sync`. None when the loop is on the caller's own thread.
caller_thread: ContextVar[CallerThread | None] = ContextVar("caller_thread", default=None)

#: A view shows this run's progress and warnings, so they need not be printed.
watched: ContextVar[bool] = ContextVar("watched", default=False)

#: The `time.monotonic()` at which `max_seconds` ends the run.
run_deadline: ContextVar[float | None] = ContextVar("run_deadline", default=None)
