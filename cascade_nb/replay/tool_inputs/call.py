"""The key of one call to a `cache=True` tool."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import FunctionType
from typing import Any

from cascade_nb.core import keys
from cascade_nb.core.calls import ToolCall
from cascade_nb.replay.tool_inputs.code import code_of
from cascade_nb.replay.tool_inputs.content import Hasher, Unkeyable
from cascade_nb.replay.tool_inputs.state import Variable, variables_of
from cascade_nb.tools.definition import Tool
from cascade_nb.values.render import render


def key_of_call(tool: Tool, call: ToolCall, max_chars: int, vision: bool) -> str:
    """Raises `Unkeyable` if the tool holds a value whose content cannot be read."""
    arguments = tool.validate(call.arguments)
    parts = _Parts(tool.bind(arguments), arguments)
    function, owner = parts.function, parts.owner
    settings = _settings(function, owner)
    home = getattr(function, "__globals__", {})
    whole, data = Hasher(home, data_only=False), Hasher(home, data_only=True)
    held, surroundings, own = [], [], []
    for variable in parts.variables(repr(call.arguments)):
        if variable.place != "global":
            own.append(variable)
        elif data.counts(variable.value):
            surroundings += [variable.name, _hashed(data, variable.name, variable.value)]
    if not all(_is_keyed_already(variable, settings, tool) for variable in own):
        settings = {}
        for place, name, value in own:
            held += [place, name, _hashed(whole, name, value)]
    for wrapper in parts.wrappers:  # Such as a library's retries, which may hold anything.
        for place, name, value in variables_of(wrapper):
            if place != "global" and not callable(value) and data.counts(value):
                held += [name, _hashed(data, name, value)]
        if data.is_own(wrapper.__globals__):
            surroundings.append(_hashed(data, wrapper.__name__, wrapper))

    is_python = isinstance(function, FunctionType)
    return keys.tool_result_key(
        tool.spec,
        code_of(function.__code__).text if is_python else function.__qualname__,
        render([call.arguments, parts.bound, settings], sys.maxsize - 1).text,
        max_chars,
        held=keys.key_of(held) if held else None,
        surroundings=keys.key_of(surroundings) if surroundings else None,
        vision=vision,
    )


class _Parts:
    """A call taken apart, down through partials, methods and decorators to the function inside."""

    def __init__(self, function: Any, arguments: dict[str, Any]) -> None:
        #: What the partials pass on, as far as it can be written out in full.
        self.bound: list[Any] = []
        self.wrappers: list[FunctionType] = []
        self.owner: object = None
        self._from_model = {id(value) for value in (arguments, *arguments.values())}
        self._others: list[Variable] = []
        while True:
            if isinstance(function, functools.partial):
                positional = [self._written(str(n), v) for n, v in enumerate(function.args)]
                named = [(k, self._written(k, v)) for k, v in sorted(function.keywords.items())]
                self.bound.append([positional, named])
                function = function.func
            elif inspect.ismethod(function):
                self.owner, function = function.__self__, function.__func__
            elif isinstance(function, Tool):
                function = function.handler
            elif hasattr(function, "__wrapped__"):
                self.wrappers += [function] if isinstance(function, FunctionType) else []
                function = function.__wrapped__
            elif not inspect.isroutine(function):
                self.owner, function = function, type(function).__call__
            else:
                break
        self.function: Any = function

    def _written(self, name: str, value: object) -> object:
        if id(value) in self._from_model or _is_plain(value, list | dict | tuple | frozenset):
            return value
        self._others.append(Variable("default", name, value))
        return None

    def variables(self, arguments: str) -> Iterator[Variable]:
        yield from self._others
        if isinstance(self.function, FunctionType):
            yield from variables_of(self.function, self.owner, arguments)
            return
        owner = self.owner or getattr(self.function, "__self__", None)  # As in `prices.get`.
        if owner is not None and not inspect.ismodule(owner):
            yield Variable("instance", "self", owner)


def _settings(function: Any, owner: object) -> dict[str, Any]:
    """The plain values of the closure and the instance, chosen as release 0.1 chose them."""
    if not isinstance(function, FunctionType):
        return {}
    stores = ("STORE_DEREF", "STORE_ATTR")
    assigned = {step.argval for step in dis.get_instructions(function) if step.opname in stores}
    held = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not set yet.
            held.append((name, cell.cell_contents))
    held += getattr(owner, "__dict__", {}).items()
    return {
        name: value
        for name, value in held
        if name not in assigned and value is not None and _is_plain(value, tuple | frozenset)
    }


def _is_plain(value: Any, containers: Any) -> bool:
    if isinstance(value, containers):
        items = value.items() if isinstance(value, dict) else value
        return all(_is_plain(item, containers) for item in items)
    return value is None or isinstance(value, str | Number | PurePath | date | Enum)


def _is_keyed_already(variable: Variable, settings: dict[str, Any], tool: Tool) -> bool:
    place, name, value = variable
    if place != "default":
        return settings.get(name) is value  # None counts as keyed, by its absence.
    schema = tool.input_schema["properties"].get(name)
    told = schema.get("default") if isinstance(schema, dict) else None
    return told is not None and type(told) is type(value) and repr(told) == repr(value)


def _hashed(hasher: Hasher, name: str, value: object) -> str:
    try:
        return hasher(value)
    except Unkeyable as error:
        raise Unkeyable(f"`{name}` holds {error}") from None
    except RecursionError:
        raise Unkeyable(f"`{name}` is nested too deeply") from None
