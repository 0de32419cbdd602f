"""The key under which a `cache=True` tool's result is stored."""

import dis
import functools
import inspect
import sys
from datetime import date
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import CodeType
from typing import Any

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.text import digest
from cascade_nb.tools.definition import Tool
from cascade_nb.values.render import is_frame, render


def fingerprint(tool: Tool, call: ToolCall, max_chars: int) -> str:
    function: Any = tool.bind(tool.validate(call.arguments))
    bound = []
    while isinstance(function, functools.partial):
        bound.append([function.args, sorted(function.keywords.items())])
        function = function.func
    owner = getattr(function, "__self__", None)
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not inspect.isroutine(function):
        owner, function = function, type(function).__call__
    given = render([call.arguments, bound, _settings(function, owner)], sys.maxsize - 1).text
    return digest(["tool", tool.spec.digest, _source(function), given, max_chars])


def _settings(function: Any, owner: object) -> dict[str, Any]:
    """What tells apart the tools of one factory or class, which share their source.

    Lists, dicts and whatever the tool assigns are left out, since a log or a counter would make
    each call a new one.
    """
    if not inspect.isfunction(function):
        return {}
    stores = ("STORE_DEREF", "STORE_ATTR")
    assigned = {step.argval for step in dis.get_instructions(function) if step.opname in stores}
    attributes = getattr(owner, "__dict__", {})
    held = [*inspect.getclosurevars(function).nonlocals.items(), *attributes.items()]
    return {name: value for name, value in held if name not in assigned and _is_setting(value)}


def _is_setting(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_setting, value))
    return is_frame(value) or isinstance(value, str | Number | PurePath | date | Enum)


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):  # Made by exec, or built in.
        code = getattr(function, "__code__", None)
        return _compiled(code) if code else function.__qualname__


def _compiled(code: CodeType) -> str:
    constants = [_compiled(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return render([code.co_code.hex(), code.co_names, constants], sys.maxsize - 1).text
