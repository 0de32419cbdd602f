"""Smaller views of a history, for one request. The history itself never changes."""

from collections.abc import Sequence
from dataclasses import replace

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Message
from cascade_nb.core.text import compact_json, cut_middle, one_line

SHORTEST_RESULT = 60


def shortened(message: Message, limit: int) -> Message:
    """A tool result, or the remarks that came with calls, cut to `limit` characters."""
    is_working = message.role == "tool" or (message.tool_calls and not message.native)
    if not is_working or len(message.content) <= limit:
        return message
    return replace(message, content=cut_middle(message.content, limit))


def describe_call(call: ToolCall, limit: int | None = 200) -> str:
    arguments = ", ".join(f"{name}={compact_json(v)}" for name, v in call.arguments.items())
    return f"{call.name}({one_line(arguments, limit) if limit else arguments})"


def flattened(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Tool calls and results as text in the user's turn, for a request that lists no tools."""
    turns: list[tuple[Message, list[str]]] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.tool_calls:
            calls = {call.id: call for call in message.tool_calls}
        elif message.role == "tool":
            call = describe_call(calls[message.call_id])
            turns[-1][1].append(f"Result of {call}:\n{message.content}")
        else:
            turns.append((message, []))
    return tuple(
        replace(turn, content="\n\n".join([turn.content, *results])) if results else turn
        for turn, results in turns
    )
