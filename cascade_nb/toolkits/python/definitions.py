"""The imports, functions and classes that a run's code needs above it."""

import ast
import builtins
import dataclasses
import datetime
import enum
import functools
import inspect
import io
import math
import sys
import textwrap
import tokenize
import typing
from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from cascade_nb.toolkits.python.ownership import global_names
from cascade_nb.tools.definition import Tool


class NoSource(Exception):
    """The tool is neither Python that can be shown nor a variable of the notebook."""


class Definitions:
    def __init__(self) -> None:
        self._blocks: dict[str, None] = {}
        self._known = set(vars(builtins)) - {"display"}
        #: Data is never written out: it may be large, or a secret.
        self._needed: set[str] = set()
        #: A plain function gets another name, so that running the code leaves the tool in place.
        self._renamed: set[str] = set()

    def add(self, *blocks: str) -> None:
        self._blocks |= dict.fromkeys(blocks)

    def before(self, steps: list[str]) -> str:
        if not steps:
            return ""
        imports = sorted(one for one in self._blocks if one.startswith(("import ", "from ")))
        needs = f"# This needs your own {', '.join(sorted(self._needed))}." * bool(self._needed)
        head = "\n".join(filter(None, [needs, *sorted(imports, key=lambda one: one[0] == "f")]))
        blocks = [head, *(one for one in self._blocks if one not in imports), *steps]
        return self._with_plain_names("\n\n".join(filter(None, blocks)) + "\n")

    def cover(self, source: str, namespace: Mapping[str, Any]) -> None:
        """Define each name that the source reads before it has set it."""
        for name, is_set in global_names(compile(source, "<code>", "exec", dont_inherit=True)):
            if name not in self._known:
                self._known.add(name)
                if not is_set:
                    self._define(name, namespace.get(name), namespace)

    def _define(self, name: str, value: Any, namespace: Mapping[str, Any]) -> None:
        if name == "display" and getattr(value, "__name__", name) == name:
            self.add("from IPython.display import display")
        elif statement := None if isinstance(value, Tool) else _import_of(name, value):
            self.add(statement)
        elif typing.get_origin(value) is typing.Literal:
            self.add("import typing", f"{name} = {value!r}")
        elif not self._copy_source(name, value, namespace):
            self._needed.add(name)

    def _copy_source(self, name: str, value: Any, namespace: Mapping[str, Any]) -> bool:
        target = value.handler if isinstance(value, Tool) else value
        if getattr(target, "__name__", None) != name or not (source := _source(target, namespace)):
            return False
        self._known.add(name)
        if isinstance(namespace.get(name), Tool):
            self._renamed.add(name)
        self.cover(source, getattr(inspect.unwrap(target), "__globals__", namespace))
        self.add(source)
        return True

    def name_of_handler(self, tool: Tool) -> str:
        handler, notebook = tool.handler, vars(sys.modules["__main__"])
        name: str = getattr(handler, "__name__", "")
        namespace = getattr(inspect.unwrap(handler), "__globals__", notebook)
        is_ours = str(namespace.get("__name__")).startswith("cascade_nb.")
        if not is_ours and self._copy_source(name, handler, namespace):
            return name
        if statement := not is_ours and _import_of(name, handler):
            self.add(statement)
            return name
        # A method, or a function with a closure, is called through the variable that holds it.
        for variable, value in list(notebook.items()):
            if variable.startswith("_"):
                continue
            is_owner = inspect.ismethod(handler) and value is handler.__self__
            if is_owner or value is handler or value is tool:
                self._needed.add(variable)
                return variable + (f".{name}" if is_owner else ".handler" * (value is tool))
        raise NoSource

    def literal(self, value: Any) -> str:
        """An expression for an argument, as validation gave it."""
        kind = type(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (str, bytes, int, float, bool):
            return repr(value)
        if kind is dict:
            pairs = (f"{self.literal(key)}: {self.literal(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind in (list, tuple, set, frozenset):
            items = f"[{', '.join(map(self.literal, value))}]"
            return items if kind is list else f"{kind.__name__}({items})"
        name = self._name_of_class(kind)
        if isinstance(value, enum.Enum):
            return f"{name}({self.literal(value.value)})"
        if hasattr(value, "model_dump"):
            return f"{name}.model_validate({value.model_dump(mode='json', by_alias=True)!r})"
        if dataclasses.is_dataclass(value):
            fields = (field.name for field in dataclasses.fields(value) if field.init)
            return f"{name}({', '.join(f'{f}={self.literal(getattr(value, f))}' for f in fields)})"
        if isinstance(value, datetime.date | datetime.time):
            return f"{name}.fromisoformat({value.isoformat()!r})"
        if isinstance(value, datetime.timedelta):
            return f"{name}(seconds={value.total_seconds()!r})"
        return f"{name}({str(value)!r})"  # a decimal, a path, a UUID or an address

    def _name_of_class(self, kind: type) -> str:
        self.cover(kind.__name__, vars(sys.modules[kind.__module__]) | {kind.__name__: kind})
        return kind.__name__

    def _with_plain_names(self, source: str) -> str:
        lines = source.split("\n")
        tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
        triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
        for before, token, after in reversed(list(triples)):
            if token.string in self._renamed and before.string != "." and after.string == "(":
                row, column = token.start[0] - 1, token.start[1]
                lines[row] = f"{lines[row][:column]}plain_{lines[row][column:]}"
        return "\n".join(lines)


def _import_of(name: str, value: Any) -> str | None:
    if isinstance(value, ModuleType):
        return f"import {value.__name__}" + f" as {name}" * (name != value.__name__)
    home, own = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (isinstance(home, str) and isinstance(own, str)) or home == "__main__":
        return None
    parts = home.split(".")
    for module in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
        if vars(sys.modules.get(module, builtins)).get(own) is value:
            return f"from {module} import {own}" + f" as {name}" * (name != own)
    return None


def _source(value: Any, namespace: Mapping[str, Any]) -> str | None:
    """A function or a class that stands by itself, without `@tool`."""
    if inspect.isclass(value):
        return _class_source(value, namespace)
    function = inspect.unwrap(value) if callable(value) else None
    if inspect.ismethod(value) or not inspect.isfunction(function) or function.__closure__:
        return None
    with suppress(OSError, SyntaxError):
        source = textwrap.dedent(inspect.getsource(function))
        if isinstance(node := ast.parse(source).body[0], ast.FunctionDef | ast.AsyncFunctionDef):
            return _written(source, node, functools.partial(_is_tool, namespace))
    return None


def _is_tool(namespace: Mapping[str, Any], decorator: ast.expr) -> bool:
    name = ast.unparse(getattr(decorator, "func", decorator))
    home = getattr(namespace.get(name), "__module__", None)
    return name.rpartition(".")[2] == "tool" or home == Tool.__module__


def _class_source(kind: type, namespace: Mapping[str, Any]) -> str | None:
    """Before Python 3.13, `inspect` cannot find a class that a cell defined."""
    sources = list(namespace.get("In", ()))
    with suppress(OSError, TypeError):
        sources = [textwrap.dedent(inspect.getsource(kind))]
    for source in reversed([one for one in sources if f"class {kind.__name__}" in one]):
        with suppress(SyntaxError):
            for node in reversed(ast.parse(source).body):
                if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
                    return _written(source, node, lambda decorator: False)
    return None


def _written(
    source: str, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, is_dropped: Any
) -> str:
    kept = [f"@{ast.unparse(one)}" for one in node.decorator_list if not is_dropped(one)]
    return "\n".join([*kept, *source.split("\n")[node.lineno - 1 : node.end_lineno]])
