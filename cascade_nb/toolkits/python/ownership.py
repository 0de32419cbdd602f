"""Telling the user's own functions and classes from those of libraries."""

import ast
import dis
import enum
import functools
import inspect
import re
import site
import sys
import sysconfig
import types
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from cascade_nb.values.variables import users_variables

#: A "joined" function reads the model's variables, as it would if the code ran in a cell. One that
#: is "apart" belongs to another namespace, and gets copies of what it reads there.
Place = Literal["joined", "apart"] | None

_WORD = re.compile(r"[^\W\d]\w*")
_IMMUTABLE_TYPE = 1 << 8
_COMPILED = (types.MethodDescriptorType, types.WrapperDescriptorType)
_METHODS = (types.FunctionType, property, classmethod, staticmethod, functools.cached_property)


class Home:
    """The namespaces whose functions and classes can reach the user's values."""

    def __init__(self, namespace: Mapping[str, Any], scratch: dict[str, Any]) -> None:
        self.namespace = namespace
        #: The user's variables, then the globals of any function that was joined to them.
        self.variables: ChainMap[str, Any] = ChainMap(*getattr(namespace, "maps", [namespace]))
        self._joined_later: list[dict[str, Any]] = []
        self._places: dict[int, tuple[object, Place]] = {
            id(space): (space, "joined") for space in [scratch, *self.variables.maps]
        }

    def for_scratch(
        self, scratch: dict[str, Any], namespace: Mapping[str, Any] | None = None
    ) -> "Home":
        """The home for a later call, which looks afresh at what the user's namespace holds."""
        home = Home(self.namespace if namespace is None else namespace, scratch)
        for space in self._joined_later:
            home.place_of(space)
        return home

    def place_of(self, space: dict[str, Any]) -> Place:
        """Where a function with these globals belongs. None is a library's, and is not copied."""
        if id(space) not in self._places:
            self._places[id(space)] = space, (place := self._find_place(space))
            if place == "joined":
                self.variables.maps.append(space)
                self._joined_later.append(space)
        return self._places[id(space)][1]

    def _find_place(self, space: dict[str, Any]) -> Place:
        name = str(space.get("__name__"))
        is_module = getattr(sys.modules.get(name), "__dict__", None) is space
        if is_module and is_library(name):
            return None
        variables = users_variables(self.namespace)
        data = {id(value) for value in variables.values() if type(value).__hash__ is None}
        holds_data = not data.isdisjoint(map(id, list(space.values())))
        if is_module and name != "__main__":
            return "apart" if holds_data else None
        agrees = all(space.get(key, value) is value for key, value in variables.items())
        return "joined" if agrees and (is_module or holds_data) else "apart"

    def owns(self, kind: type) -> bool:
        # A class that `exec` makes in a namespace with no name says that it is a built-in one.
        module = sys.modules.get(kind.__module__)
        is_loose = module is None or kind.__module__ in ("builtins", "__main__")
        is_at_home = is_loose or self.place_of(vars(module)) is not None
        return is_at_home and is_written_in_python(kind)


def is_written_in_python(kind: type) -> bool:
    members = vars(kind)
    is_compiled = kind.__flags__ & _IMMUTABLE_TYPE or inspect.isbuiltin(members.get("__new__"))
    return not is_compiled and not any(isinstance(one, _COMPILED) for one in members.values())


def is_library(module_name: str) -> bool:
    module = sys.modules.get(module_name)
    if module is None or module_name == "__main__":
        return False
    file = vars(module).get("__file__")
    return not file or file.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return *installed, str(Path(__file__).parents[2] / "_").removesuffix("_")


def attributes_of(kind: type) -> dict[str, Any]:
    """The methods and the data of a class, without what Python or a framework keeps there."""

    def is_own(name: str, value: object) -> bool:
        if isinstance(value, _METHODS) or "__wrapped__" in getattr(value, "__dict__", ()):
            return not name.startswith("_") or name.endswith("__") or not name.endswith("_")
        if hasattr(type(value), "__get__") or isinstance(value, enum.Enum):
            return False
        return not name.startswith("_") or not (name.endswith("_") or name == "_abc_impl")

    return {name: value for name, value in vars(kind).items() if is_own(name, value)}


def names_read(tree: ast.AST) -> set[str]:
    """With the words in its strings, as in `df.query("x > @least")` or a formula's `np.log(x)`.

    A loop's own variable and a function's parameter are not read from outside.
    """
    names: set[str] = set()
    queue: list[tuple[ast.AST, set[str]]] = [(tree, set())]
    for node, local in queue:
        found: list[str] = []
        outer: list[Any] = []
        own: set[str] = set()
        match node:
            case ast.Name(name, ast.Load() | ast.Del()) | ast.AugAssign(ast.Name(name)):
                found = [name]
            case ast.Constant(str(text)):
                found = _WORD.findall(text)
            case ast.For():
                own, outer = names_set(node.target), [node.iter, *node.orelse]
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                own = names_set(*(one.target for one in node.generators))
                queue.append((node.generators[0].iter, local))
            case ast.FunctionDef() | ast.Lambda():
                own = {one.arg for one in [*node.args.args, *node.args.kwonlyargs]}
                outer = [node.args, *getattr(node, "decorator_list", ())]
        names.update(set(found) - local)
        inner = local | own
        queue += [(one, local if one in outer else inner) for one in ast.iter_child_nodes(node)]
    return names


def names_set(*trees: ast.AST) -> set[str]:
    names = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


@functools.lru_cache(1024)
def names_used_by(code: types.CodeType, docstring: str | None) -> tuple[str, ...]:
    """The globals that a function may read, with the words in its strings."""
    names = {name for name, _ in global_names(code) if not name.startswith("__")}
    words = (word for text in strings_of(code) if text != docstring for word in _WORD.findall(text))
    return tuple(sorted(names.union(users_variables(dict.fromkeys(words)))))


def strings_of(code: types.CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from strings_of(constant)
        for one in constant if isinstance(constant, tuple) else [constant]:
            if isinstance(one, str):
                yield one


def global_names(code: types.CodeType) -> Iterator[tuple[str, bool]]:
    """Each global name in order of use, and whether that use sets it."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL", "STORE_NAME", "STORE_GLOBAL"):
            yield step.argval, step.opname.startswith("STORE") or step.argval.startswith("__")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            is_class = not inner.co_flags & inspect.CO_NEWLOCALS
            yield from (use for use in global_names(inner) if not (is_class and use[1]))
