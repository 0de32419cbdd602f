"""What the three protocols share in assembling a reply, and the limits on its size."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit, Notice, TextDelta
from cascade_nb.core.messages import Finish, Native, Reply, Request, Usage
from cascade_nb.core.text import one_line
from cascade_nb.models.finishes import finish_of

MAX_REPLY_CHARACTERS = 4_000_000
MAX_REPLY_BYTES = 64 * 2**20
MAX_CALLS = 128

_KEEP_ALIVES = (None, "ping", "keepalive", "response.queued", "response.in_progress")

Json = dict[str, Any]


class ReplyTooLarge(Exception):
    pass


class ServerError(Exception):
    """An error that arrived inside a reply whose status was 200."""

    def __init__(self, body: Any) -> None:
        self.body = body


class Unfinished(Exception):
    """The reply ended with no sign of completion."""


def usage_of(*counts: object) -> Usage | None:
    """Counts that are missing, negative or absurd are no report at all."""
    numbers = [count for count in counts if type(count) is int and 0 <= count < 10**12]
    return Usage(*numbers) if len(numbers) == len(counts) else None


class Expected(NamedTuple):
    """What a reader must know of the request and the service."""

    max_tokens: int
    #: `usage.cost` is the bill, in dollars.
    states_bill: bool
    #: The prompt holds `</think>`, so an answer may quote it.
    quotes_think_tag: bool


class Reader(ABC):
    """Assembles one reply, from a stream's events or from one whole document."""

    def __init__(self, origin: str, emit: Emit, expected: Expected) -> None:
        self._origin = origin
        self._expected = expected
        self._emit = emit
        self._characters = 0
        self.bytes_read = 0
        #: The stream ended with `[DONE]`, which the SDKs do not pass on.
        self.saw_done = False
        self._served_as: object = None
        #: The reply's, once the server has accepted the request.
        self.headers: Mapping[str, str] | None = None
        #: Where the model ran, if the service says so.
        self.region: object = None
        self._billed: int | None = None

    @abstractmethod
    def read_event(self, event: Json) -> None: ...

    @abstractmethod
    def read_whole(self, document: Json) -> None: ...

    @abstractmethod
    def reply(self) -> Reply: ...

    @property
    def true_model(self) -> str:
        """Azure names the deployment in the reply, and the model only in a header."""
        return (self.headers or {}).get("x-ms-served-model", "")[:200]

    @property
    def has_output(self) -> bool:
        return self._characters > 0

    def is_keep_alive(self, event: Json) -> bool:
        """Whether the event shows only that the connection is open."""
        return event.get("type") in _KEEP_ALIVES

    def rescued(self, error: Json, request: Request) -> Reply | None:
        """The reply inside an error, where a server refused what its own model wrote."""
        return None

    def _counted(self, text: str) -> str:
        if not isinstance(text, str):
            raise TypeError(f"expected text, got {type(text).__name__}")
        self._characters += len(text)
        if self._characters > MAX_REPLY_CHARACTERS:
            raise ReplyTooLarge(f"{MAX_REPLY_CHARACTERS:,} characters")
        return text

    def _shown(self, text: str) -> str:
        if self._counted(text):
            self._emit(TextDelta(text))
        return text

    def _check_calls(self, count: int) -> None:
        if count > MAX_CALLS:
            raise ReplyTooLarge(f"{MAX_CALLS} tool calls")

    def _finish_of(self, reason: object, usage: Usage | None) -> Finish:
        if not reason:  # Some servers never give one.
            is_full = usage and usage.output_tokens >= self._expected.max_tokens
            return "length" if is_full else "stop"
        if (finish := finish_of(reason)) == "cut":
            self._emit(Notice(f"The service ended the reply with: {one_line(str(reason), 100)}"))
        return finish

    def _assemble(
        self,
        content: str,
        calls: Iterable[tuple[Any, Any, str]],
        finish: Finish,
        usage: Usage | None,
        native: Any,
        confidence: float | None = None,
    ) -> Reply:
        raw = list(calls)
        self._check_calls(len(raw))
        if raw and finish in ("refusal", "cut"):  # What was stopped half-way must not run.
            raw, native = [], None
        made = [ToolCall(str(id or ""), str(name or ""), arguments) for id, name, arguments in raw]
        if made and finish == "length":  # What arrived may parse, and still be half of the call.
            problem = "The reply hit the output limit inside this call. Send a shorter one."
            made[-1] = ToolCall(made[-1].id, made[-1].name, {}, problem)
        carried = Native(self._origin, native) if native else None
        served_as = self._served_as[:200] if isinstance(self._served_as, str) else ""
        said = content, tuple(made), finish, usage, confidence, carried
        return Reply(*said, served_as=self.true_model or served_as, billed=self._billed)
