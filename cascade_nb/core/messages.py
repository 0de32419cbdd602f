"""The provider-neutral history, and what passes between the loop and a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

from cascade_nb.core import keys
from cascade_nb.core.calls import CallState, ToolCall, ToolSpec
from cascade_nb.core.content import File, Part
from cascade_nb.core.secrets import hide_secrets, hide_secrets_in
from cascade_nb.core.text import compact_json

WRAP_UP_NOTE = "No more tools can be used. Answer now from what you have, and say what is missing."


class Status(StrEnum):
    """How a run ended. Each value is also text, such as `"completed"`.

    A run that did not complete names the limit that it met: `max_iterations`, `max_tool_calls`,
    `budget`, `max_seconds`, or `truncated` for the output limit. Otherwise it was `stopped`, is
    `pending` under `approve="later"`, or `failed` by an error, a refusal or an empty reply.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel, Status

        result = Agent(model=ScriptedModel(["Hello."])).run_sync("Hi.")
        assert result.status == Status.COMPLETED == "completed"
        ```
    """

    COMPLETED = "completed"
    MAX_ITERATIONS = "max_iterations"
    MAX_TOOL_CALLS = "max_tool_calls"
    BUDGET = "budget"
    MAX_SECONDS = "max_seconds"
    TRUNCATED = "truncated"
    STOPPED = "stopped"
    FAILED = "failed"
    PENDING = "pending"

    def __repr__(self) -> str:
        return repr(self.value)


class Usage(NamedTuple):
    """The tokens of one request, as they are billed.

    Args:
        input_tokens: All of the input, the cached tokens included.
        output_tokens: The reply, with any thinking.
        cache_read_tokens: The input that was read from the provider's cache.
        cache_write_tokens: The input that was written to it.

    Example:
        ```python
        from cascade_nb import Agent, Reply, ScriptedModel, Usage

        scripted = ScriptedModel([Reply("Hello.", usage=Usage(1000, 100))], price=(2, 10))
        assert Agent(model=scripted).run_sync("Hi.").total_cost == 0.003
        ```
    """

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Native(NamedTuple):
    """JSON that only the model `origin` understands, such as thinking blocks and signatures."""

    origin: str
    payload: Any


class Anchor(NamedTuple):
    """The tokens that one model reported for a history, up to and including its reply."""

    origin: str
    head: str
    tokens: int


Role = Literal["user", "assistant", "tool"]
#: "cut" is a reply that the service ended early, for any cause but the output limit or a filter.
Finish = Literal["stop", "length", "refusal", "cut"]


def text_of(parts: Sequence[Part]) -> str:
    return "\n\n".join(
        part if isinstance(part, str) else "[PDF]" if part.is_pdf else "[image]" for part in parts
    )


@dataclass(frozen=True)
class Message:
    """One entry of a conversation: a question, a reply, or a tool's result.

    Attributes:
        role: "user", "assistant" or "tool".
        content: Its text.
        tool_calls: The calls that a reply makes.
        call_id: The call that a tool's result answers.
        is_error: Whether that call failed.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel

        result = Agent(model=ScriptedModel(["Hello."])).run_sync("Hi.")
        assert [message.role for message in result.messages] == ["user", "assistant"]
        ```
    """

    role: Role
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    is_error: bool = False
    #: A limit or a stop kept this result's call from running to its end.
    unfinished: bool = field(default=False, repr=False)
    native: Native | None = field(default=None, repr=False)
    anchor: Anchor | None = field(default=None, repr=False)
    #: How a tool's call ended.
    state: CallState | None = field(default=None, repr=False)
    #: The call never began, so a resumed run makes it.
    unstarted: bool = field(default=False, repr=False)
    #: Text and files in order, if there are files. `content` then has a mark for each file.
    parts: tuple[Part, ...] = field(default=(), repr=False)
    #: These three are as on the `ToolResult` that the message holds.
    shortfall: str = field(default="", repr=False)
    paused: Any = field(default=None, repr=False, compare=False)
    replaced: bool = field(default=False, repr=False)
    #: The id of the run that first left this call waiting for approval.
    left_by: str = field(default="", repr=False, compare=False)

    def __post_init__(self) -> None:
        # Every request is made of messages, so no layer has to remember this.
        object.__setattr__(self, "content", hide_secrets(self.content))
        object.__setattr__(self, "parts", self.parts and hide_secrets_in(self.parts))

    @classmethod
    def of(cls, role: Role, parts: Sequence[Part], **fields: Any) -> "Message":
        has_files = not all(isinstance(part, str) for part in parts)
        return cls(role, text_of(parts), parts=tuple(parts) if has_files else (), **fields)

    @property
    def files(self) -> list[File]:
        return [part for part in self.parts if isinstance(part, File)]

    @cached_property
    def encoded(self) -> dict[str, bytes]:
        """Each provider's form of this message, so that no history is converted twice."""
        return {}

    @cached_property
    def digest(self) -> str:
        return keys.message_key(self)

    @cached_property
    def length(self) -> int:
        """Roughly the characters that this message takes in a prompt."""
        calls = (len(c.name) + len(compact_json(c.arguments)) + 30 for c in self.tool_calls)
        return len(self.content) + sum(calls) + 20


@dataclass(frozen=True)
class Request:
    """What a model is asked, as a `Model` or a script gets it.

    Attributes:
        messages: The conversation so far.
        instructions: The system prompt.
        tools: Each tool's `name`, `description` and `parameters`.
        may_call_tools: False when the reply must be an answer.
        output_schema: The JSON Schema that the answer must follow, if any.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel

        echo = ScriptedModel(lambda request: request.messages[-1].content)
        assert Agent(model=echo).run_sync("Hi.").output == "Hi."
        ```
    """

    messages: tuple[Message, ...]
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    #: The tools stay listed, because the history refers to them, but may not be called.
    tools_forbidden: bool = False
    #: The limit that made this request a wrap-up.
    wrap_up: Status | None = None
    #: JSON Schema, always of an object, that the final answer must follow.
    output_schema: dict[str, Any] | None = None
    #: Set by a layer that lowers the model's own output limit.
    max_tokens: int | None = None
    logprobs: bool = False
    #: Tool results were cut to fit, so this request's usage says nothing of the full history.
    shortened: bool = False
    #: Tells apart independent draws of the same request, from 0.
    draw: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "system", hide_secrets(self.system))

    @property
    def may_call_tools(self) -> bool:
        return bool(self.tools) and not self.tools_forbidden

    @property
    def instructions(self) -> str:
        if self.wrap_up and self.tools:
            return f"{self.system}\n\n{WRAP_UP_NOTE}".strip()
        return self.system

    @cached_property
    def head(self) -> str:
        return keys.head_key(self)

    @cached_property
    def digest(self) -> str:
        return keys.request_key(self)


@dataclass(frozen=True)
class Reply:
    """What a model answers: text, calls, or both.

    Attributes:
        content: Its text.
        tool_calls: The calls that it makes.
        finish: "stop" if it is whole, "length" at the output limit, "refusal", or "cut".
        usage: Its tokens, from which its cost is worked out.
        confidence: From 0 to 1, for a cascade's `min_confidence`.

    Example:
        ```python
        from cascade_nb import Agent, Reply, ScriptedModel

        scripted = ScriptedModel([Reply("Once upon a", finish="length")])
        assert Agent(model=scripted).run_sync("A story, please.").status == "truncated"
        ```
    """

    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    finish: Finish = "stop"
    usage: Usage | None = None
    #: From 0 to 1, where log-probabilities were asked for and given.
    confidence: float | None = None
    native: Native | None = field(default=None, repr=False)

    # These are filled in by the layers.
    model: str = ""
    anchor: Anchor | None = field(default=None, repr=False)
    #: The money that was left, if the budget cut this answer or the results that it rests on.
    squeezed_at: int | None = field(default=None, repr=False)
    replayed: bool = False
    #: The validated value, under `output=`, or else why there is none.
    output: Any = field(default=None, repr=False)
    output_problem: str | None = field(default=None, repr=False)

    #: The model as the server named it, often with a date.
    served_as: str = field(default="", repr=False, kw_only=True)
    #: Tool results were shortened for the context window.
    fitted_to_window: bool = field(default=False, repr=False, kw_only=True)
    #: The money that the server says it charged, where it says so.
    billed: int | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        # The store hides them too, and a replay must give what the first run gave.
        object.__setattr__(
            self,
            "content",
            hide_secrets(self.content) if isinstance(self.content, str) else self.content,
        )

    def without_calls(self) -> "Reply":
        """The native part goes with them, since it lists them too."""
        return replace(self, tool_calls=(), native=None) if self.tool_calls else self
