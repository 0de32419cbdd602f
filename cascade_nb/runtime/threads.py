"""Following work onto plain threads, which Python hands no context.

Without this, agents on a tool's own thread pool would lose their limits once the run had ended.
"""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cascade_nb.core.context import RunContext, known_context, started_in, using

_NOWHERE = RunContext(began_on_main=False)


@functools.cache
def follow_threads() -> None:
    """From now on, note where threads and pool jobs come from. Nothing else about them changes."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_noted(thread: threading.Thread) -> None:
        # Not for a session alone, since a thread that merely began in one may serve later work.
        if (origin := known_context()) and origin.parents:
            started_in[thread] = origin
        start(thread)

    @functools.wraps(submit)
    def submit_noted(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        origin = known_context()
        if not (origin and (origin.parents or origin.sessions) and _runs_here(pool)):
            return submit(pool, job, *args, **kwargs)
        with using(_NOWHERE):  # A worker that starts for this job will go on to others.
            return submit(pool, _run_from, origin, functools.partial(job, *args, **kwargs))

    threading.Thread.start = start_noted  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_noted  # type: ignore[method-assign]


def _runs_here(pool: ThreadPoolExecutor) -> bool:
    """Python 3.14's pool of interpreters is a subclass, and pickles its jobs."""
    return type(pool).__name__ != "InterpreterPoolExecutor"


def _run_from(origin: RunContext, job: Callable[[], Any]) -> Any:
    started_in[worker := threading.current_thread()] = origin
    try:
        return job()
    finally:
        del started_in[worker]
