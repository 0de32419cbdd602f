"""Every key under which something is stored. They are a stored format: a change makes users pay.

A key starts from what release 0.1 put in it. Whatever was added since joins only when it is set.
"""

import functools
import hashlib
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from cascade_nb.core.text import compact_json, digest

if TYPE_CHECKING:
    from cascade_nb.core.calls import ToolSpec
    from cascade_nb.core.messages import Message, Request

#: The origin of a message's native part when an export has left the reasoning out.
WITHHELD = "withheld"


def key_of(*released: Any, **added: Any) -> str:
    """An added part is unset when it is None."""
    is_set = {name: value for name, value in added.items() if value is not None}
    return digest([*released, is_set] if is_set else released)


#: For the keys that a step needs both to look for its reply and to store it.
_recent_key_of = functools.lru_cache(maxsize=128)(key_of)


def tool_key(tool: "ToolSpec") -> str:
    return key_of(tool.name, tool.description, compact_json(tool.parameters))


def message_key(message: "Message") -> str:
    if message.native and message.native.origin == WITHHELD:
        visible = _message_key(message, None)
        return str(message.native.payload.get(visible, visible))
    return _message_key(message, message.native)


def stand_in_for(message: "Message") -> dict[str, str]:
    """The payload that gives this message its key when its reasoning is withheld."""
    return {_message_key(message, None): message.digest}


def _message_key(message: "Message", native: object) -> str:
    calls = [[call.id, call.name, call.arguments] for call in message.tool_calls]
    parts = [part if isinstance(part, str) else [part.digest] for part in message.parts]
    released = message.role, message.content, calls, message.call_id, message.is_error
    return key_of(*released, native, parts=parts or None)


def head_key(request: "Request") -> str:
    """Of all that comes before the messages in the prompt."""
    schema = compact_json(request.output_schema) if request.output_schema else None
    return _head_key(request.system, tuple([tool.digest for tool in request.tools]), schema)


@functools.lru_cache(maxsize=16)  # Every step of a run, and every row of a batch, has the same.
def _head_key(system: str, tools: tuple[str, ...], schema: str | None) -> str:
    return key_of(system, tools, schema)


def request_key(request: "Request") -> str:
    """Of what determines the reply, apart from the model and its settings."""
    released = request.head, request.tools_forbidden, bool(request.wrap_up), request.logprobs
    flags = _flags_key(released, request.draw)
    history = "".join(map(attrgetter("digest"), request.messages))
    return hashlib.sha256((flags + history).encode()).hexdigest()


@functools.lru_cache(maxsize=16)
def _flags_key(released: tuple[object, ...], draw: int) -> str:
    return key_of(*released, draw=draw or None)


def reply_key(identity: str, request: "Request") -> str:
    return _recent_key_of(identity, request.digest)


def escalation_key(identities: Sequence[str], identity: str, request: "Request") -> str:
    """Of the failure of one of a cascade's models."""
    return key_of(identities, identity, request.digest)


def refusal_key(identity: str, request: "Request") -> str:
    """Of a budget's refusal to send a request."""
    return key_of("refusal", identity, request.digest)


def step_key(question: "Message", messages_since: int, draw: int) -> str:
    """Shared by the requests at one step of one question, whatever the model, tools or results."""
    return _recent_key_of("step", question.digest, messages_since, draw)


def tool_result_key(
    tool: "ToolSpec",
    code: str,
    plain_inputs: str,
    max_chars: int,
    *,
    held: str | None,
    surroundings: str | None,
    vision: bool,
) -> str:
    """Of a `cache=True` call. `held` and `surroundings` are digests of what else the tool reads."""
    released = "tool", tool.digest, code, plain_inputs, max_chars
    return key_of(*released, held=held, surroundings=surroundings, vision=vision or None)
