"""The two things that the loop talks to, and how a layer tells it of a limit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Protocol

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.events import Emit
from cascade_nb.core.messages import Message, Reply, Request, Status
from cascade_nb.core.money import Price
from cascade_nb.core.text import json_bytes


class Responder(Protocol):
    async def complete(self, request: Request, emit: Emit) -> Reply: ...


class Executor(Protocol):
    async def execute(self, call: ToolCall, emit: Emit) -> ToolResult: ...


class LimitReached(Exception):
    """Raised by a layer. The loop alone decides whether to wrap up or to stop."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason


class Provider(ABC):
    """The innermost `Responder`, with the facts that the layers need about it."""

    #: The name that users see.
    label: str
    #: A hash of the endpoint, the model and its settings. It never depends on a key.
    identity: str
    max_tokens: int = 4096
    retries: int = 0
    context_window: int | None = None
    #: Shown beside the label in every view.
    caption: str = ""
    replayable: bool = True
    #: Each prompt extends the one before, so reported usage helps to bound the next.
    append_only: bool = True

    @property
    @abstractmethod
    def price(self) -> Price | None: ...

    @abstractmethod
    async def complete(self, request: Request, emit: Emit) -> Reply:
        """Make one attempt. Failures are raised as `ProviderExecutionError`."""

    async def prepare(self, emit: Emit) -> None:  # noqa: B027
        """Get ready to send, before any money is reserved: find the key, load the weights."""

    def size(self, request: Request) -> int:
        """The bytes of a request."""
        tools = [[tool.name, tool.description, tool.parameters] for tool in request.tools]
        head = json_bytes([request.instructions, tools, request.output_schema])
        return len(head) + self.size_of(request.messages)

    def size_of(self, messages: Iterable[Message]) -> int:
        """The bytes that these messages add to a request."""
        return sum(
            len(json_bytes([m.role, m.content, [[c.name, c.arguments] for c in m.tool_calls]])) + 30
            for m in messages
        )
