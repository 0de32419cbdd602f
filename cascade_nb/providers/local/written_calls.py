"""Calls written as Python, which SmolLM3 writes better than JSON, and in fewer tokens."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.providers.local.known_tools import PYTHON_TOOL, QUERY_TOOL
from cascade_nb.providers.local.turns import dumps

#: Inside a string, the model writes worse code. These tools' one argument, and its language.
IN_A_BLOCK = {PYTHON_TOOL: ("code", "python"), QUERY_TOOL: ("sql", "sql")}
_CODE_BLOCK = re.compile(r"\s*(\w+)\s*```\w*\n(.*?)\n```", re.DOTALL)
_JSON_WORDS = {"true": True, "false": False, "null": None}


def written(call: ToolCall) -> str:
    argument, language = IN_A_BLOCK.get(call.name, ("", ""))
    if call.arguments.keys() == {argument}:
        return f"{call.name}\n```{language}\n{call.arguments[argument]}\n```"
    return f"{call.name}({', '.join(f'{k}={dumps(v)}' for k, v in call.arguments.items())})"


def read(text: str, tools: Sequence[ToolSpec]) -> dict[str, Any] | None:
    """The name and arguments of the first call that needs no other's result. Nothing is run."""
    parameters = {tool.name: list(tool.parameters.get("properties", ())) for tool in tools}
    block = _CODE_BLOCK.match(text)
    if block and block[1] in IN_A_BLOCK.keys() & parameters.keys():
        return {"name": block[1], "arguments": {IN_A_BLOCK[block[1]][0]: block[2]}}
    nodes = ast.walk(tree) if (tree := _expression(text.strip())) else ()
    for node in nodes:
        if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in parameters:
            try:
                given = dict(zip(parameters[name][: len(node.args)], node.args, strict=True))
                given |= {keyword.arg or "": keyword.value for keyword in node.keywords}
                arguments = {key: _literal(value) for key, value in given.items()}
                return {"name": name, "arguments": json.loads(json.dumps(arguments))}
            except (ValueError, TypeError, RecursionError):
                continue
    return None


def _expression(text: str) -> ast.AST | None:
    """The text as far as the first bracket that makes it whole. A model may chat on after that."""
    for end in [match.end() for match in re.finditer(r"\)", text)]:
        with (
            suppress(SyntaxError, ValueError, RecursionError, MemoryError),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # Of an unknown escape, as in a regular expression.
            return ast.parse(text[:end], mode="eval")
    return None


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in _JSON_WORDS:
        return _JSON_WORDS[node.id]
    return ast.literal_eval(node)
