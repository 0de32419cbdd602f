"""The values that a function reads besides its arguments."""

import ast
import functools
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Literal, NamedTuple

from cascade_nb.replay.tool_inputs.code import Definition, code_of
from cascade_nb.replay.tool_inputs.reads import reads_of


class Variable(NamedTuple):
    place: Literal["closure", "instance", "default", "global"]
    name: str
    value: Any


def variables_of(function: FunctionType, owner: object = None) -> Iterator[Variable]:
    """`owner` is the instance that the function is bound to."""
    code, definition = function.__code__, code_of(function.__code__).definition
    self_name = code.co_varnames[0] if owner is not None and code.co_argcount else None
    reads = reads_of(code, definition, self_name)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    for name in reads.names:
        first, _, attribute = name.partition(".")
        variable = None
        # A variable that is not set yet has no value to key.
        with suppress(AttributeError, ValueError):
            if first == self_name:
                value = _attribute(owner, attribute) if attribute else owner
                variable = Variable("instance", attribute or name, value)
            elif name in cells:
                value = cells[name].cell_contents
                # A module that a factory imported is no more its own than a global one is.
                place: Any = "global" if isinstance(value, ModuleType) else "closure"
                variable = Variable(place, name, value)
            elif name in function.__globals__ and name not in code.co_varnames + code.co_cellvars:
                variable = Variable("global", name, function.__globals__[name])
        if variable and reads.is_read(name, variable.value):
            yield variable
    for name, value in _unwritten_defaults(function, definition):
        if definition is None or reads.is_read(name, value):
            yield Variable("default", name, value)


def _attribute(owner: object, name: str) -> object:
    """As `getattr`, but a property gives its function, which is not run."""
    value = inspect.getattr_static(owner, name, _ABSENT)
    if value is _ABSENT:  # `__getattr__` may make it from anything.
        return owner if hasattr(type(owner), "__getattr__") else getattr(owner, name)
    if isinstance(value, property) and value.fget:
        return MethodType(value.fget, owner)
    if isinstance(value, functools.cached_property):
        return MethodType(value.func, owner)
    is_data = isinstance(value, MemberDescriptorType) or not hasattr(value, "__get__")
    return getattr(owner, name) if is_data or callable(value) or inspect.isroutine(value) else owner


_ABSENT = object()


def _unwritten_defaults(
    function: FunctionType, definition: Definition | None
) -> Iterator[tuple[str, object]]:
    """The defaults that the source does not spell out, such as `customer=customer`."""
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount][::-1]
    values = dict(zip(positional, (function.__defaults__ or ())[::-1], strict=False))
    written: dict[str, ast.expr | None] = {}
    if definition:
        arguments = definition.args
        written.update(zip(positional, arguments.defaults[::-1], strict=False))
        written.update(
            zip((one.arg for one in arguments.kwonlyargs), arguments.kw_defaults, strict=True)
        )
    for name, value in (values | (function.__kwdefaults__ or {})).items():
        if not _spells(written.get(name), value):
            yield name, value


def _spells(node: ast.expr | None, value: object) -> bool:
    try:
        return node is not None and repr(ast.literal_eval(node)) == repr(value)
    except ValueError:
        return False
