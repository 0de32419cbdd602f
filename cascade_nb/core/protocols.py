"""The two things that the loop talks to, and how a layer tells it of a limit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Protocol

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.content import File
from cascade_nb.core.context import RunContext
from cascade_nb.core.messages import Message, Reply, Request, Status
from cascade_nb.core.money import Price
from cascade_nb.core.text import json_bytes
from cascade_nb.exceptions import ProviderConfigurationError

_PIXELS_PER_TOKEN, _IMAGE_OVERHEAD, _PAGE_TOKENS = 500, 300, 3000


class Responder(Protocol):
    async def complete(self, request: Request, context: RunContext) -> Reply: ...


class Executor(Protocol):
    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult: ...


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
    #: The identity without `max_tokens`, for replies that ended within any limit.
    identity_at_any_limit: str = ""
    #: False for a stand-in that asks no model.
    is_live: bool = True
    max_tokens: int = 4096
    retries: int = 0
    context_window: int | None = None
    #: Shown beside the label in every view.
    caption: str = ""
    replayable: bool = True
    #: Each prompt extends the one before, so reported usage helps to bound the next.
    append_only: bool = True
    #: Other identities whose stored replies stand in for this one's, as those of an earlier recipe.
    earlier_identities: Sequence[str] = ()
    #: Whether it takes images and PDFs. None is "not known", and they are then sent.
    vision: bool | None = None
    #: The least output that is worth a request. A model that thinks first needs more.
    least_output: int = 256
    #: It changes tools' results before the model reads them.
    rewords: bool = False
    #: Only a reply will show which model answers, as at Azure, and so whether `price` is right.
    price_is_unconfirmed: bool = False

    @property
    @abstractmethod
    def price(self) -> Price | None: ...

    @abstractmethod
    async def complete(self, request: Request, context: RunContext) -> Reply:
        """Make one attempt. Failures are raised as `ProviderExecutionError`."""

    def price_for(self, request: Request) -> Price | None:
        """The price, with any fee that this request adds, as for reading its PDFs."""
        return self.price

    def body(self, request: Request) -> bytes | None:
        """The JSON that this request leaves as outside a batch and a budget, if it has any."""
        return None

    def reworded(self, request: Request) -> dict[str, str]:
        """If it `rewords`, the text that the model gets for each latest result, by call id."""
        return {}

    def budget_problem(self) -> str | None:
        """Why no budget can hold for this model as it is set up, with the remedy."""
        if self.price is not None:
            return None
        return (
            f"{self.label} has no known price, so no budget can hold for it. Give "
            "price=(input, output) in dollars per million tokens, or --price IN,OUT."
        )

    async def prepare(self, context: RunContext) -> None:  # noqa: B027
        """Get ready to send, before any money is reserved: find the key, load the weights."""

    def check_file(self, file: File) -> None:
        """Raise if the model is known not to take this file."""
        if self.vision is False:
            raise ProviderConfigurationError(
                f"{self.label} cannot see images or PDFs, so nothing was sent. "
                "Name a model that can, or leave the file out."
            )

    def file_tokens(self, file: File) -> int:
        """The most that a file is billed at. This much covers the usual rates by pixel and page."""
        if file.is_pdf:
            return file.text_bytes + file.pages * _PAGE_TOKENS
        width, height = file.size_within()
        return _IMAGE_OVERHEAD + width * height // _PIXELS_PER_TOKEN

    def size(self, request: Request) -> int:
        """A bound on a request's input tokens: its bytes of text, and the tokens of its files."""
        tools = [[tool.name, tool.description, tool.parameters] for tool in request.tools]
        head = json_bytes([request.instructions, tools, request.output_schema])
        return len(head) + self.size_of(request.messages)

    def size_of(self, messages: Iterable[Message]) -> int:
        """What these messages add to `size`."""
        return sum(
            len(json_bytes([m.role, m.content, [[c.name, c.arguments] for c in m.tool_calls]]))
            + sum(map(self.file_tokens, m.files))
            + 30
            for m in messages
        )
