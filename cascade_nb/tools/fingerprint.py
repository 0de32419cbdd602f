"""The key under which a `cache=True` tool's result is stored."""

import functools
import inspect
import sys
from types import CodeType
from typing import Any

from cascade_nb.engine.calls import ToolCall
from cascade_nb.engine.text import digest
from cascade_nb.tools.definition import Tool
from cascade_nb.tools.render import render


def fingerprint(tool: Tool, call: ToolCall, max_chars: int) -> str:
    function: Any = tool.bind(tool.validate(call.arguments))
    bound = []
    while isinstance(function, functools.partial):
        bound.append([function.args, sorted(function.keywords.items())])
        function = function.func
    function = inspect.unwrap(function)
    if not inspect.isroutine(function):
        function = type(function).__call__
    # Tools from one factory share their source, and differ in the constants that they close over.
    cells = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
    constants = {name: v for name, v in cells.items() if isinstance(v, str | int | float)}
    given = render([call.arguments, bound, constants], sys.maxsize - 1).text
    return digest(["tool", tool.spec.digest, _source(function), given, max_chars])


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # Made by exec, or built in.
        code = getattr(function, "__code__", None)
        return _compiled(code) if code else function.__qualname__


def _compiled(code: CodeType) -> str:
    constants = [_compiled(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return render([code.co_code.hex(), code.co_names, constants], sys.maxsize - 1).text
