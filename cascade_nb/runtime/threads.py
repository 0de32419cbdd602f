"""Following work onto plain threads, which Python hands no context.

Without this, agents on a tool's own thread pool would lose their limits once the run had ended.
"""

import asyncio
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from cascade_nb.core.context import RunContext, known_context, started_in, using
from cascade_nb.core.events import ignore

T = TypeVar("T")
_NOWHERE = RunContext(began_on_main=False)
_TAKE_A_JOB = (
    "apply_async",
    "imap",
    "imap_unordered",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
)


class OwnThread(ThreadPoolExecutor):
    """A thread for the package's own I/O. Its jobs start no agent, so they are not followed."""

    submit = ThreadPoolExecutor.submit

    def __init__(self, name: str) -> None:
        super().__init__(1, thread_name_prefix=name)


async def outcome_of(job: Future[T]) -> T:
    """The job goes on if we are cancelled. This takes fewer turns of the loop than a shield."""
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    def end() -> None:
        if not done.done():
            done.set_result(None)

    def wake(_: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(end)

    job.add_done_callback(wake)
    await done
    return job.result()


@functools.cache
def follow_threads() -> None:
    """From now on, note where threads and pool jobs come from. Nothing else about them changes."""
    from multiprocessing.pool import ThreadPool  # A plain import has no need of it.

    start, open_pool = threading.Thread.start, ThreadPool.__init__

    @functools.wraps(start)
    def start_noted(thread: threading.Thread) -> None:
        # Not for a session alone, since a thread that merely began in one may serve later work.
        if (origin := known_context()) and origin.parents:
            started_in[thread] = origin
        start(thread)

    @functools.wraps(open_pool)
    def open_from_nowhere(*args: Any, **kwargs: Any) -> None:
        with using(_NOWHERE):  # Its workers belong to each job in turn, and not to its maker.
            open_pool(*args, **kwargs)

    threading.Thread.start = start_noted  # type: ignore[method-assign, assignment]
    ThreadPool.__init__ = open_from_nowhere  # type: ignore[method-assign]
    for kind, names in ((ThreadPoolExecutor, ["submit"]), (ThreadPool, _TAKE_A_JOB)):
        for name in names:
            setattr(kind, name, _noting_origin(getattr(kind, name)))


def release_threads(run_id: str, around: RunContext) -> None:
    """Threads that outlive a run stay under its limits, but no longer keep its values alive."""
    outer = around if around.parents else _NOWHERE._replace(parents=(ignore,))
    for reference in started_in.keyrefs():
        thread = reference()
        if thread and (origin := started_in.get(thread)) and origin.run_id == run_id:
            started_in[thread] = outer._replace(
                sessions=origin.sessions, time_outs=origin.time_outs, stepping=origin.stepping
            )


def _noting_origin(hand_over: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(hand_over)
    def noted(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        origin = known_context()
        if not (origin and (origin.parents or origin.sessions) and _runs_here(pool)):
            return hand_over(pool, *args, **kwargs)
        if args:
            args = functools.partial(_run_from, origin, args[0]), *args[1:]
        elif "func" in kwargs:
            kwargs["func"] = functools.partial(_run_from, origin, kwargs["func"])
        if not isinstance(pool, ThreadPoolExecutor):
            return hand_over(pool, *args, **kwargs)
        with using(_NOWHERE):  # A worker that starts for this job will go on to others.
            return hand_over(pool, *args, **kwargs)

    return noted


def _runs_here(pool: object) -> bool:
    """Python 3.14's pool of interpreters is a subclass, and pickles its jobs."""
    return type(pool).__name__ != "InterpreterPoolExecutor"


def _run_from(origin: RunContext, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    started_in[worker := threading.current_thread()] = origin
    try:
        return job(*args, **kwargs)
    finally:
        del started_in[worker]
