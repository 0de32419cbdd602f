"""What a run reports. Views, totals and traces are all computed from these."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from time import time as now
from typing import Any, TypeVar, dataclass_transform

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.content import File
from cascade_nb.core.messages import Reply, Status, Usage
from cascade_nb.core.secrets import hide_secrets_in

T = TypeVar("T")
_FREE_TEXT = {"text", "reason", "data", "source", "prompt"}


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def _event(kind: type[T]) -> type[T]:
    """`Event` has the other methods. Making them for each kind would slow the import by a tenth."""
    return dataclass(frozen=True, repr=False, eq=False)(kind)


@_event
class Event:
    """Something that happened in a run."""

    #: Transient events reach listeners, but are not kept in `RunResult.events`.
    transient = False

    run_id: str = field(default="", kw_only=True, compare=False, repr=False)
    #: When it happened, as a Unix time.
    time: float = field(default_factory=now, kw_only=True, compare=False, repr=False)
    #: The row's position, in a batch.
    row: int | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __init_subclass__(cls) -> None:
        # Views, logs and traces are all made from events, so each hides the secrets in its text.
        if _FREE_TEXT & inspect.get_annotations(cls).keys():
            cls.__post_init__ = Event._hide_secrets  # type: ignore[attr-defined]

    def _hide_secrets(self) -> None:
        for name in vars(self).keys() & _FREE_TEXT:
            vars(self)[name] = hide_secrets_in(vars(self)[name])

    def stamp(self, run_id: str, row: int | None) -> None:
        """Say where it happened. The run does that, so that whatever makes an event need not."""
        values = self.__dict__
        values["run_id"], values["row"] = run_id, row

    def _compared(self) -> tuple[object, ...]:
        return type(self), *(getattr(self, one.name) for one in fields(self) if one.compare)

    def __eq__(self, other: object) -> bool:
        return self._compared() == other._compared() if isinstance(other, Event) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._compared())

    def __repr__(self) -> str:
        shown = (f"{one.name}={getattr(self, one.name)!r}" for one in fields(self) if one.repr)
        return f"{type(self).__qualname__}({', '.join(shown)})"


Emit = Callable[[Event], None]


@_event
class RunStarted(Event):
    """A run began, with these models, tools and limits."""

    run_id: str = field()
    models: tuple[str, ...]
    tools: tuple[str, ...]
    max_iterations: int
    #: What was left of the tightest limits when the run began.
    budget: float | None = None
    max_tool_calls: int | None = None
    max_seconds: float | None = None
    #: What a reader must know about the models, such as "scripted".
    captions: tuple[str, ...] = ()
    agent: str = ""
    #: The text of the question. It is empty when a run is resumed.
    prompt: str = field(default="", repr=False)
    #: The images and PDFs that go with the question.
    files: tuple[File, ...] = ()
    #: The steps that the question had before this run took it up.
    earlier_steps: int = 0
    #: The tools whose calls may need approval.
    guarded: tuple[str, ...] = field(default=(), repr=False)
    #: The longest tool result that the model gets.
    max_result_chars: int | None = field(default=None, repr=False)


@_event
class ContextSent(Event):
    """The whole of a prompt to which the magic added cells or a traceback."""

    text: str


@_event
class StepStarted(Event):
    """The loop is about to ask for a reply."""

    wrap_up: Status | None = None


@_event
class RequestSent(Event):
    """One live attempt left. Text that an earlier attempt streamed is void."""

    model: str
    max_tokens: int
    reserved: float | None


@_event
class Asking(Event):
    """A model is about to be asked, or replayed. `body()` makes the request's JSON."""

    transient = True
    body: Callable[[], bytes] = field(repr=False)


@_event
class BodySent(Event):
    """`body()` makes the JSON of the attempt that is leaving, byte for byte. It has no headers."""

    transient = True
    body: Callable[[], bytes] = field(repr=False)


@_event
class TextDelta(Event):
    """A piece of a reply's text arrived."""

    transient = True
    text: str


@_event
class Progress(Event):
    """Slow preparation, such as a download. `fraction` is None when the end is not known."""

    transient = True
    text: str
    fraction: float | None = None


@_event
class Charged(Event):
    """An attempt was settled. `money` is in picodollars, and None for an unpriced model."""

    model: str
    money: int | None
    usage: Usage | None = None
    assumed: bool = False
    #: What prompt caching took off this bill, less what writing to the cache added.
    cache_saved: int = 0
    #: For an attempt that failed, the HTTP status, or else the class of the error.
    error: str | None = None


@_event
class NestedCharge(Event):
    """An agent that one of this run's tools called was charged."""

    money: int


@_event
class Nested(Event):
    """An event of an agent that runs inside this run's call `call_id`."""

    call_id: str
    event: Event

    def __post_init__(self) -> None:
        vars(self)["transient"] = self.event.transient

    @property
    def innermost(self) -> Event:
        return self.event.innermost if isinstance(self.event, Nested) else self.event


@_event
class Replayed(Event):
    """A stored reply stood in for a request. `money` is what it cost when it was recorded."""

    model: str
    money: int
    usage: Usage | None
    key: str
    #: The reply was one that another row or run had just asked for.
    shared: bool = False
    #: When the reply was first given, as a Unix time.
    recorded_at: float = 0


@_event
class Escalated(Event):
    """A cascade went on to a dearer model."""

    model: str
    to_model: str
    reason: str
    draft: Reply | None = None


@_event
class Compared(Event):
    """What a cascade's last model would have charged for a step, less what the step cost."""

    saved: int | None


@_event
class Replied(Event):
    """A reply entered the history."""

    reply: Reply


@_event
class Notice(Event):
    """Something that the user should know, such as a retry or a shortened result."""

    text: str
    warning: bool = False


@_event
class ToolStarted(Event):
    """A tool began to run."""

    call: ToolCall


@_event
class ToolOutput(Event):
    """A MIME bundle that a tool printed or displayed."""

    call_id: str
    data: dict[str, Any]


@_event
class CodePartlyRan(Event):
    """The model's Python did not finish, but these first lines of it did."""

    source: str


@_event
class ResultReworded(Event):
    """An embedded model's recipe gives the model this text in place of a call's result."""

    call_id: str
    text: str


@_event
class ToolFinished(Event):
    """A call got its result, whether or not the tool ran."""

    result: ToolResult


@_event
class RunFinished(Event):
    """A run ended."""

    status: Status
    reason: str | None


@_event
class BatchStarted(Event):
    """`rows` will be run, out of `total`; they differ for a sample."""

    about: RunStarted
    rows: int
    total: int


@_event
class RowFinished(Event):
    """A row of a batch ended."""

    position: int
    status: str
    answered: bool
    replayed: bool


def ignore(event: Event) -> None:
    """The listener of a call that no run owns."""
