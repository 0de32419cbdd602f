"""What the model is told of `run_python`, and which part of that a stored reply rests on."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from cascade_nb.core.messages import Reply, Request
from cascade_nb.values.variables import describe_variable, is_table

MOST_FRAMES_NAMED = 30
_DESCRIPTION = (
    "Run Python code on the user's variables. You get what it prints and the value of its last "
    "line. Names that you define are kept for later calls. Figures are shown to the user."
)
_WITH_FRAMES = f"{_DESCRIPTION} These are defined:"


def described(variables: Mapping[str, Any], named: Iterable[str] | None) -> str:
    names = variables.keys() if named is None else variables.keys() & set(named)
    frames = sorted(name for name in names if is_table(variables[name]))
    lines = [describe_variable(name, variables[name]) for name in frames[:MOST_FRAMES_NAMED]]
    if rest := frames[MOST_FRAMES_NAMED:]:
        lines.append(f"and: {', '.join(rest)}")
    return "\n".join([_WITH_FRAMES, *lines]) if lines else _DESCRIPTION


def without_unused_columns(request: Request, reply: Reply) -> Request | None:
    """The request with only the name of each frame that neither it nor the reply mentions.

    It is None if no frame is described, or if no tool was called. An answer that rests on no call
    may rest on the lists of columns.
    """
    python = next((one for one in request.tools if one.description.startswith(_WITH_FRAMES)), None)
    if python is None:
        return None
    turns: list[Any] = [*(one for one in request.messages if one.role != "tool"), reply]
    if not (calls := [call for one in turns for call in one.tool_calls]):
        return None
    arguments = [value for call in calls for value in call.arguments.values()]
    said = " ".join(map(str, [request.system, *(one.content for one in turns), *arguments]))
    words = set(re.findall(r"\w+", said.casefold())) | {"and"}  # The line that lists the rest.
    heading, *lines = python.description.split("\n")
    names = (line.partition(":")[0] for line in lines)
    kept = [
        line if name.casefold() in words else name for name, line in zip(names, lines, strict=True)
    ]
    lean = replace(python, description="\n".join([heading, *kept]))
    return replace(request, tools=tuple(lean if one is python else one for one in request.tools))
