"""A tool as the model sees it, a call to one, and the result."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from cascade_nb.core import keys
from cascade_nb.core.content import File
from cascade_nb.core.secrets import hide_secrets, hide_secrets_in
from cascade_nb.core.text import compact_json, one_line, unfenced

MAX_ARGUMENT_DEPTH = 32
_NEVER_BEGAN = "The run was stopped before this call began."
_finite_json = json.JSONEncoder(allow_nan=False, default=repr).encode
TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

# "invalid" is the model's own mistake; "capped" is a call over max_tool_calls.
CallState = Literal["ok", "error", "timeout", "invalid", "denied", "capped", "stopped", "pending"]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]

    def __post_init__(self) -> None:
        # A parameter's default may have come from the environment.
        object.__setattr__(self, "description", hide_secrets(self.description))
        object.__setattr__(self, "parameters", hide_secrets_in(self.parameters))

    def as_json(self, schema_field: str = "parameters") -> dict[str, Any]:
        return {"name": self.name, "description": self.description, schema_field: self.parameters}

    @cached_property
    def length(self) -> int:
        return len(compact_json(self.as_json()))

    @cached_property
    def digest(self) -> str:
        return keys.tool_key(self)


@dataclass(frozen=True)
class ToolCall:
    """A model's request to run a tool, as an approver or a `ToolExecutor` gets it.

    Args:
        id: Ties the call to its result.
        name: The tool's name.
        arguments: A dict, or the JSON text that a model wrote.
        problem: Why that text could not be read. The arguments are then empty, so the history
            stays valid, and the tool does not run.
        note: What an approver should know, such as that the same call has run before.

    Example:
        ```python
        from cascade_nb import ToolCall

        assert ToolCall("1", "refund", '{"order": 5}').arguments == {"order": 5}
        ```
    """

    id: str
    name: str
    arguments: Any = field(default_factory=dict)
    problem: str | None = field(default=None, repr=False)
    note: str = field(default="", repr=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.arguments, dict):
            return
        try:
            arguments = _read_arguments(self.arguments)
        except ValueError as error:
            arguments = {}
            shown = one_line(str(self.arguments), 200)
            object.__setattr__(self, "problem", f"{error}. Send one JSON object. Got: {shown}")
        object.__setattr__(self, "arguments", arguments)

    @property
    def wire_name(self) -> str:
        """The name for a history, where providers refuse an invented one that breaks their rule."""
        return self.name if TOOL_NAME.fullmatch(self.name) else "unknown_tool"


def _read_arguments(raw: object) -> dict[str, Any]:
    too_deep = ValueError(f"The arguments are nested more than {MAX_ARGUMENT_DEPTH} levels deep")
    try:
        value = json.loads(unfenced(raw) or "null") if isinstance(raw, str) else raw
        _finite_json(value)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"The arguments are not valid JSON ({error})") from None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError("The arguments are not a JSON object")
    level: list[Any] = [value]
    for _ in range(MAX_ARGUMENT_DEPTH):
        children = (c for p in level for c in (p.values() if isinstance(p, dict) else p))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return value
    raise too_deep


@dataclass(frozen=True)
class ToolResult:
    """The outcome of one call: the very object returned, and the text that the model got.

    Attributes:
        result: What the tool returned.
        seen: The text that the model got.
        error: None, or the problem as it is worded for the model.
        state: "ok", "error", "timeout", "invalid", "denied", "capped", "stopped" or "pending".
            "invalid" is the model's own mistake, and "capped" is a call past `max_tool_calls`.
        tool_name: The tool that was called.
        call_id: The id of the call.
        arguments: The call's arguments.
        duration_ms: How long it ran.

    Example:
        ```python
        from cascade_nb import ToolCall, ToolExecutor


        def double(n: int) -> int:
            return 2 * n


        outcome = await ToolExecutor([double]).execute(ToolCall("1", "double", {"n": 2}))
        assert (outcome.result, outcome.seen, outcome.state) == (4, "4", "ok")
        ```
    """

    tool_name: str
    result: Any = None
    error: str | None = None
    call_id: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    seen: str = ""
    duration_ms: float = 0.0
    state: CallState = "ok"
    #: How much of the value `seen` holds, when not all: "10 of 80,000 rows".
    portion: str | None = None
    #: When a `cache=True` result was first computed, if this one came from the store.
    cached_at: float | None = None
    exception: BaseException | None = field(default=None, repr=False, compare=False)
    #: The pictures that the model got with `seen`, under `vision=True`.
    files: tuple[File, ...] = field(default=(), repr=False)
    #: What an agent inside the tool left undone.
    shortfall: str = field(default="", repr=False)
    #: The `RunResult` of an agent that is this tool, and that stopped half-way. It can go on.
    paused: Any = field(default=None, repr=False, compare=False)
    #: A fork put this result in the place of the tool's own.
    replaced: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "seen", hide_secrets(self.seen))
        object.__setattr__(self, "error", self.error and hide_secrets(self.error))

    @classmethod
    def of(cls, call: ToolCall, **fields: Any) -> "ToolResult":
        return cls(call.name, call_id=call.id, arguments=call.arguments, **fields)

    @classmethod
    def failure(cls, call: ToolCall, state: CallState, error: str, **fields: Any) -> "ToolResult":
        return cls.of(call, state=state, error=error, seen=f"Error: {error}", **fields)

    @classmethod
    def unstarted(cls, call: ToolCall) -> "ToolResult":
        return cls.failure(call, "stopped", _NEVER_BEGAN)

    @property
    def is_resumable(self) -> bool:
        """Whether a resumed run can make this call without doing anything twice."""
        never_began = self.state == "stopped" and self.error == _NEVER_BEGAN
        return never_began or self.state == "pending" or self.paused is not None
