"""The values that a function reads besides its arguments."""

import ast
import functools
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Literal, NamedTuple

from cascade_nb.replay.tool_inputs.code import Definition, code_of, nested
from cascade_nb.replay.tool_inputs.reads import reads_of


class Variable(NamedTuple):
    place: Literal["closure", "instance", "default", "global"]
    name: str
    value: Any


def is_users_own(namespace: Mapping[str, Any]) -> bool:
    """Whether this is a module of the user's, such as `helpers.py`, and not of a library."""
    file, package = namespace.get("__file__"), str(namespace.get("__name__")).partition(".")[0]
    if not isinstance(file, str) or package in {"cascade_nb", *sys.stdlib_module_names}:
        return False
    return not re.search(r"[/\\](site|dist)-packages[/\\]", file)


def variables_of(
    function: FunctionType, owner: object = None, arguments: str = ""
) -> Iterator[Variable]:
    """`owner` is the instance that the function is bound to, and `arguments` a call's as text."""
    names = {name for code in nested(function.__code__) for name in code.co_names}
    variables = list(_spelt_out(function, owner))
    yield from variables
    for _, name, value in variables:
        yield from _in_own_module(name, value, names)
    for name in _named_in_text(function, names, arguments):
        if all(name != variable.name for variable in variables):
            yield Variable("global", name, function.__globals__[name])


def _in_own_module(path: str, module: object, names: set[str]) -> Iterator[Variable]:
    """What `settings.RATE` and `helpers.clean()` stand for."""
    if isinstance(module, ModuleType) and is_users_own(namespace := vars(module)):
        for name in sorted(names & namespace.keys()):
            yield Variable("global", f"{path}.{name}", namespace[name])
            yield from _in_own_module(f"{path}.{name}", namespace[name], names - {name})


def _named_in_text(function: FunctionType, names: set[str], arguments: str) -> list[str]:
    """The globals that `globals()[name]`, `df.query("a > @limit")` or DuckDB's SQL can reach."""
    if not names & {"globals", "user_ns", "exec", "eval", "query", "sql", "execute"}:
        return []
    # These are the built-in functions, and not methods such as a network's `eval`.
    bare = reads_of(function.__code__, code_of(function.__code__).definition, None).names
    takes_any = "user_ns" in names or {"globals", "exec", "eval"} & set(bare)
    constants = [one for code in nested(function.__code__) for one in code.co_consts]
    # The docstring is left out, as it is only prose.
    text = repr([c for c in constants if isinstance(c, str | tuple) and c != function.__doc__])
    words = re.findall(r"(@?)(\w+)", re.sub(r"\\[nrt]", " ", f"{text} {arguments}"))
    namespace = function.__globals__
    found = {
        word
        for at, word in words
        if word in namespace and (takes_any or at or hasattr(type(namespace[word]), "shape"))
    }
    return sorted(found)


def _spelt_out(function: FunctionType, owner: object) -> Iterator[Variable]:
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
