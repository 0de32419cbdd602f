"""What a piece of work can learn about its surroundings, across tasks and threads."""

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any

from cascade_nb.engine.calls import ToolCall
from cascade_nb.engine.events import Emit

#: The tool calls that are running around this code, outermost first, with their runs' listeners.
enclosing_calls: ContextVar[tuple[tuple[ToolCall, Emit], ...]] = ContextVar("calls", default=())

#: Hands a job to the thread that waits in `run_sync`. None when the loop is on the caller's thread.
caller_thread: ContextVar[Callable[[Callable[[], Any]], Future[Any]] | None] = ContextVar(
    "caller_thread", default=None
)

#: The `time.monotonic()` at which `max_seconds` ends the run.
run_deadline: ContextVar[float | None] = ContextVar("run_deadline", default=None)
