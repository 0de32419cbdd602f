"""Calls written as in Python, which SmolLM3 writes better than JSON, and in fewer tokens."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.providers.local import frames
from cascade_nb.providers.local.known_tools import PYTHON_TOOL, QUERY_TOOL
from cascade_nb.providers.local.turns import dumps

#: Inside a string, the model writes worse code. These tools' one argument, and its language.
IN_A_BLOCK = {PYTHON_TOOL: ("code", "python"), QUERY_TOOL: ("sql", "sql")}
_CODE_BLOCK = re.compile(r"\s*(\w+)\s*```\w*\n(.*?)\n?```", re.DOTALL)
_IMPORTS = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "plt": "import matplotlib.pyplot as plt",
    "scipy": "import scipy.stats",
    "stats": "from scipy import stats",
}
#: With no example in sight, it takes the coefficient for the p-value nearly every time.
_R_AS_P = re.compile(r"\b(p(?:_?val\w*)?), _ = (?=[\w.]*(?:pearsonr|spearmanr)\()")
_NAME = re.compile(r"\s*([\w-]+)\(")
_TRUTH = re.compile("True|False")
_PARAMETER = re.compile(r"(?:, )?([^=]+)=")


def written(call: ToolCall) -> str:
    argument, language = IN_A_BLOCK.get(call.name, ("", ""))
    if call.arguments.keys() == {argument}:
        return f"{call.name}\n```{language}\n{call.arguments[argument]}\n```"
    return f"{call.name}({', '.join(f'{k}={dumps(v)}' for k, v in call.arguments.items())})"


def block_opening(name: str, tools: Sequence[ToolSpec]) -> str:
    """What a call to one of the tools in `IN_A_BLOCK` starts with, up to the model's own code."""
    return f"{name}\n```{IN_A_BLOCK[name][1]}\n{frames.first_line(tools) * (name == PYTHON_TOOL)}"


def read(text: str, tools: Sequence[ToolSpec]) -> dict[str, Any] | None:
    """The name and arguments of a call as `written` gives it. None if it is not whole."""
    names = {tool.name for tool in tools}
    if (block := _CODE_BLOCK.match(text)) and block[1] in IN_A_BLOCK.keys() & names:
        code = runnable(block[2], tools) if block[1] == PYTHON_TOOL else block[2]
        return {"name": block[1], "arguments": {IN_A_BLOCK[block[1]][0]: code}}
    if not (start := _NAME.match(text)) or start[1] not in names:
        return None
    arguments: dict[str, Any] = {}
    position = start.end()
    while not text.startswith(")", position):
        if not (label := _PARAMETER.match(text, position)):
            return None
        try:
            value, position = _value_at(text, label.end())
        except (ValueError, RecursionError):
            return None
        # A name comes again when the grammar denies the model one that the tool lacks.
        arguments.setdefault(label[1], value)
    return {"name": start[1], "arguments": arguments}


def _value_at(text: str, position: int) -> tuple[Any, int]:
    if truth := _TRUTH.match(text, position):
        return truth[0] == "True", truth.end()
    return json.JSONDecoder().raw_decode(text, position)


def runnable(code: str, tools: Sequence[ToolSpec]) -> str:
    code = frames.bracketed(frames.with_real_labels(code, tools))
    code = frames.ending_in_a_value(frames.without_stand_ins(code, tools))
    return with_imports(_R_AS_P.sub(r"_, \1 = ", code), taken=frames.offered(tools))


def with_imports(code: str, taken: Collection[str] = ()) -> str:
    """The model often forgets the customary imports, and mending that would take a whole step."""

    def is_missing(name: str) -> bool:
        # The user may have a frame or a dict with such a name as stats.
        uses = re.findall(rf"(?<![\w.])(?<!from )(?<!import ){name}\.(\w+)", code)
        is_used = any(not hasattr(dict, one) for one in uses)
        is_defined = re.search(rf"\b(?:as|import) {name}\b(?!\.\w+ as)|\b{name} ?=", code)
        return is_used and not is_defined and name not in taken

    return "".join(f"{line}\n" for name, line in _IMPORTS.items() if is_missing(name)) + code
