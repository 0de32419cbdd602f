"""The tool calls that a run made, in a form that a frame can hold and a file can store."""

from typing import Any

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.history import describe_call, rounds_of_turn
from cascade_nb.core.result import RunResult


class Call(str):
    """A call as text, such as `status(order=5)`, which also has its `name` and `arguments`."""

    name: str
    arguments: dict[str, Any]
    #: The call did not fit the tool's schema, or named no tool.
    is_invalid: bool

    @classmethod
    def of(cls, call: ToolCall, is_invalid: bool = False) -> "Call":
        text = cls(describe_call(call, None))
        text.name, text.arguments, text.is_invalid = call.name, call.arguments, is_invalid
        return text


def calls_of(result: RunResult) -> list[Call]:
    """The calls of the run's last turn, whether or not they ran."""
    return [
        Call.of(call, ending.state == "invalid")
        for reply, results in rounds_of_turn(result.messages)
        for call, ending in zip(reply.tool_calls, results, strict=True)
    ]
