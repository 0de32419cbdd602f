"""What the three protocols share in assembling a reply, and the limits on its size."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit, TextDelta
from cascade_nb.core.messages import Native, Reply, Request, Usage

MAX_REPLY_CHARACTERS = 4_000_000
MAX_REPLY_BYTES = 64 * 2**20
MAX_CALLS = 128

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


class Reader(ABC):
    """Assembles one reply, from a stream's events or from one whole document."""

    def __init__(self, origin: str, emit: Emit) -> None:
        self._origin = origin
        self._emit = emit
        self._characters = 0
        #: The stream ended with `[DONE]`, which the SDKs do not pass on.
        self.saw_done = False
        self._served_as: object = None
        self._billed: int | None = None

    @abstractmethod
    def read_event(self, event: Json) -> None: ...

    @abstractmethod
    def read_whole(self, document: Json) -> None: ...

    @abstractmethod
    def reply(self) -> Reply: ...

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

    def _assemble(
        self,
        content: str,
        calls: Iterable[tuple[Any, Any, str]],
        finish: Literal["stop", "length", "refusal"],
        usage: Usage | None,
        native: Any,
        confidence: float | None = None,
    ) -> Reply:
        raw = list(calls)
        self._check_calls(len(raw))
        if raw and finish == "refusal":  # What a filter stopped half-way must not run.
            raw, native = [], None
        made = [ToolCall(str(id or ""), str(name or ""), arguments) for id, name, arguments in raw]
        if made and finish == "length":  # What arrived may parse, and still be half of the call.
            problem = "The reply hit the output limit inside this call. Send a shorter one."
            made[-1] = ToolCall(made[-1].id, made[-1].name, {}, problem)
        carried = Native(self._origin, native) if native else None
        served_as = self._served_as[:200] if isinstance(self._served_as, str) else ""
        said = content, tuple(made), finish, usage, confidence, carried
        return Reply(*said, served_as=served_as, billed=self._billed)
