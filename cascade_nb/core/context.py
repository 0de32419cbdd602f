"""A run's surroundings: handed to models and executors, and carried across users' code."""

import os
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit, ignore
from cascade_nb.core.messages import Message

#: Returns a truth value, or an awaitable of one.
Approver = Callable[[ToolCall], object]


class CallerThread(Protocol):
    is_main: bool

    def submit(self, job: Callable[[], Any]) -> Future[Any]: ...


class Calling:
    """A tool call under way: what the agents inside it take from it, and what they leave."""

    def __init__(self, call: ToolCall, context: "RunContext") -> None:
        self.call_id, self.emit, self.plan = call.id, context.emit, context.plan
        earlier = (context.resumed or {}).get(call.id)
        #: The unfinished run of the agent that is this tool, from before a stop or a wait.
        self.to_resume: Any = earlier and earlier.paused
        #: The tool is an agent, so its work can be set aside and taken up again.
        self.can_pause = False
        self.paused: Any = None
        #: How often each question has been asked in this call.
        self.asked: Counter[str] = Counter()
        #: For the calling model: which agents a limit ended.
        self.endings: list[str] = []
        #: For `strict`: what the agents left undone.
        self.shortfalls: list[str] = []


class RunContext(NamedTuple):
    """What surrounds a run. A `Model` gets it with each request, and passes events to `emit`.

    A run starts from the context around it, so a run inside a tool inherits every limit. The
    fields that are typed `Any` belong to higher layers, and are only carried here.

    Example:
        ```python
        from cascade_nb import Agent, Model, Reply, events


        class Echo(Model):
            label = "echo"

            async def complete(self, request, context):
                context.emit(events.TextDelta("Hello."))
                return Reply("Hello.")


        assert Agent(model=Echo()).run_sync("Hi").output == "Hello."
        ```
    """

    run_id: str = ""
    #: The row's position, in a batch.
    row: int | None = None
    emit: Emit = ignore

    #: The run's `RunPlan`, each `Session` around it, and its `Account` with their budgets.
    plan: Any = None
    sessions: tuple[Any, ...] = ()
    account: Any = None
    #: The results that a resumed run has withdrawn, since it makes those calls again. By call id.
    resumed: dict[str, Message] | None = None
    #: How to ask the user, where the agent has no `approve=`. None asks through `input()`.
    ask_user: Approver | None = None
    #: Set by `--step`: every call needs approval.
    stepping: bool = False
    #: A view shows the run's progress and warnings, so they need not be printed.
    has_view: bool = False
    #: Called with a tool's value as soon as it returns, so that a view can collect its figures.
    after_tool: Callable[[Any], None] | None = None
    #: The names that the model's Python has made in this run or chat.
    variables: dict[str, Any] | None = None

    #: The listeners of the runs whose tools this code is inside, outermost first.
    parents: tuple[Emit, ...] = ()
    #: The innermost call that this code is inside.
    calling: Calling | None = None
    #: The call in whose row this code's output belongs, with the listener of its run.
    outermost_call: tuple[ToolCall, Emit] | None = None
    #: The `Countdown` of each tool that this code is inside.
    time_outs: tuple[Any, ...] = ()
    #: The thread that waits in `run_sync`. None when the loop is on the caller's own thread.
    caller: CallerThread | None = None
    began_on_main: bool = True
    #: The work came from a plain thread under a limit. For all we know, a tool is waiting on it.
    from_stray_thread: bool = False

    @property
    def deadline(self) -> float | None:
        """The `time.monotonic()` at which `max_seconds` ends the run. An approval moves it on."""
        deadlines = [one for session in self.sessions if (one := session.deadline) is not None]
        return min(deadlines) if deadlines else None

    def waiting_since(self, call_id: str) -> str:
        """The id of the run that left this call waiting for approval, if one did."""
        earlier = (self.resumed or {}).get(call_id)
        return earlier.left_by if earlier else ""

    def with_emit(self, emit: Emit) -> "RunContext":
        return self._replace(emit=emit)

    def __repr__(self) -> str:
        return f"RunContext(run_id={self.run_id!r}, row={self.row!r})"


_current: ContextVar[RunContext | None] = ContextVar("cascade_nb", default=None)
_TOP_LEVEL = RunContext()
_open_for_main: dict["using", RunContext] = {}

#: Where a plain thread, or the pool job that it is running, came from. See `runtime/threads.py`.
started_in: WeakKeyDictionary[threading.Thread, RunContext] = WeakKeyDictionary()
#: Sessions around every run in the process: `%cascade budget`. Context does not outlive a cell.
process_wide_sessions: list[Any] = []


def new_run_id() -> str:
    return os.urandom(6).hex()


def current_context() -> RunContext:
    if (context := _current.get()) is not None:
        return context
    return _TOP_LEVEL if threading.current_thread() is threading.main_thread() else _adopted()


def known_context() -> RunContext | None:
    """The context that this code is in for certain."""
    return _current.get() or started_in.get(threading.current_thread())


def _adopted() -> RunContext:
    """A plain thread is inside what started it, but work can reach it in ways that nobody sees.

    Taking it to be inside all that the main thread has under way errs on the side of the limits.
    """
    origin = started_in.get(threading.current_thread(), _TOP_LEVEL)
    under_way = [*_open_for_main.copy().values(), origin]
    sessions = tuple(dict.fromkeys(one for context in under_way for one in context.sessions))
    latest = max(reversed(under_way), key=lambda c: (bool(c.parents), c is not _TOP_LEVEL))
    return RunContext(
        sessions=sessions,
        ask_user=latest.ask_user,
        stepping=latest.stepping,
        parents=latest.parents,
        calling=origin.calling,  # An approver is never taken on a guess.
        time_outs=origin.time_outs,
        began_on_main=False,
        from_stray_thread=bool(sessions or process_wide_sessions),
    )


def set_context(context: RunContext) -> None:
    """For a task or a copied `contextvars.Context`, which ends with its work."""
    _current.set(context)


class using:
    """Make `context` the current one for a block."""

    def __init__(self, context: RunContext) -> None:
        self._context = context

    def __enter__(self) -> RunContext:
        self._outside = _current.get()
        _current.set(self._context)
        if self._context.began_on_main:
            _open_for_main[self] = self._context
        return self._context

    def __exit__(self, *_: object) -> None:
        # Not by token, since a session may be entered in one cell and left in another.
        _current.set(self._outside)
        _open_for_main.pop(self, None)
