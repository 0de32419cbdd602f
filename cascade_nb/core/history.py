"""Smaller views of a history, for one request. The history itself never changes."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter, indexOf
from typing import NamedTuple

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.content import Part
from cascade_nb.core.messages import Message
from cascade_nb.core.text import compact_json, cut_middle, one_line

SHORTEST_RESULT = 60


def shortened(message: Message, limit: int) -> Message:
    """A tool result, or the remarks that came with calls, cut to `limit` characters."""
    is_working = message.role == "tool" or (message.tool_calls and not message.native)
    if not is_working or (len(message.content) <= limit and not message.parts):
        return message
    left_out = "\n[The pictures were left out.]" if message.parts else ""
    return replace(message, content=cut_middle(message.content, limit) + left_out, parts=())


def describe_call(call: ToolCall, limit: int | None = 200) -> str:
    arguments = ", ".join(f"{name}={compact_json(v)}" for name, v in call.arguments.items())
    return f"{call.name}({one_line(arguments, limit) if limit else arguments})"


class Round(NamedTuple):
    """A reply that made calls, and their results in the same order."""

    reply: Message
    results: list[Message]


def start_of_turn(messages: Sequence[Message]) -> int:
    """The position of the latest question."""
    return len(messages) - 1 - indexOf(map(attrgetter("role"), reversed(messages)), "user")


def rounds_of_turn(messages: Sequence[Message]) -> list[Round]:
    """The rounds of calls since the latest question. The view numbers them from 1."""
    rounds: list[Round] = []
    for message in messages[start_of_turn(messages) :]:
        if message.tool_calls:
            rounds.append(Round(message, []))
        elif message.role == "tool":
            rounds[-1].results.append(message)
    return rounds


def flattened(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Tool calls and results as text in the user's turn, for a request that lists no tools."""
    turns: list[tuple[Message, list[Part]]] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.tool_calls:
            calls = {call.id: call for call in message.tool_calls}
        elif message.role == "tool":
            call = describe_call(calls[message.call_id])
            text = message.parts[0] if message.parts else message.content
            turns[-1][1].extend([f"Result of {call}:\n{text}", *message.files])
        else:
            turns.append((message, []))
    return tuple(
        Message.of(turn.role, [*(turn.parts or [turn.content]), *results]) if results else turn
        for turn, results in turns
    )
