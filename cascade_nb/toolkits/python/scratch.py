"""The namespace of a model's code. It borrows copies of the user's data, and keeps what is new."""

import ast
import re
import types
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cascade_nb.values.render import is_instance

_ITEMS_COPIED = 1000
_DEPTH_COPIED = 3


def protected(value: Any, depth: int = _DEPTH_COPIED) -> Any:
    """A frame, an array or a container that can be changed without changing `value`."""
    if is_instance(value, "pandas", "DataFrame", "Series"):
        import pandas as pd

        return value.copy(deep=int(pd.__version__.split(".")[0]) < 3)  # pandas 3 copies on write.
    if is_instance(value, "polars", "DataFrame", "Series"):
        return value.clone()
    if is_instance(value, "numpy", "ndarray") and not is_instance(value, "numpy", "memmap"):
        return value.copy()
    if type(value) not in (dict, list, set):
        return value
    if not depth or len(value) > _ITEMS_COPIED or isinstance(value, set):
        return value.copy()
    if isinstance(value, dict):
        return {key: protected(item, depth - 1) for key, item in value.items()}
    return [protected(item, depth - 1) for item in value]


def _is_unchanged(copy: Any, original: Any) -> bool:
    if copy is original:
        return True
    try:
        if hasattr(copy, "equals"):
            names = [getattr(getattr(one, "index", None), "names", ()) for one in (copy, original)]
            return bool(copy.equals(original)) and names[0] == names[1]
        same = copy == original
        return bool(same.all() if hasattr(same, "all") else same)
    except Exception:  # Items that cannot be compared are kept, which loses nothing.
        return False


def names_in(tree: ast.AST) -> set[str]:
    """With the words in its strings, as in `df.query("x > @least")` or a formula's `np.log(x)`."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.update(re.findall(r"[^\W\d]\w*", node.value))
    return names


def _used_later(tree: ast.Module) -> set[str]:
    """The names in functions and classes, which a later call may run."""
    definitions = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    return {
        name
        for node in ast.walk(tree)
        if isinstance(node, definitions)
        or (isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda))
        for name in names_in(node)
    }


def _assigned(tree: ast.Module) -> set[str]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


@contextmanager
def borrowing(
    scratch: dict[str, Any], variables: Mapping[str, Any], tree: ast.Module
) -> Iterator[None]:
    """What the code leaves as it was is given back, so the next call sees the user's own anew."""
    names = names_in(tree) & variables.keys() - scratch.keys()
    copies = {name: protected(variables[name]) for name in names}
    scratch.update(copies, __name__="__main__")
    try:
        yield
    finally:
        for name in copies.keys() - _used_later(tree) - _assigned(tree):
            if scratch.get(name) is copies[name] and _is_unchanged(copies[name], variables[name]):
                scratch.pop(name, None)
        for name in ("__builtins__", "__name__", "__annotations__", "__warningregistry__"):
            scratch.pop(name, None)


def snapshot(scratch: dict[str, Any], changing: Iterable[str]) -> dict[str, Any]:
    return scratch | {name: protected(scratch[name]) for name in changing if name in scratch}


def carried_over(scratch: dict[str, Any]) -> dict[str, Any]:
    """The namespace for a follow-up, which must leave the earlier result's variables alone."""
    carried = snapshot(scratch, scratch)
    for name, value in carried.items():
        if isinstance(value, types.FunctionType) and value.__globals__ is scratch:
            parts = value.__name__, value.__defaults__, value.__closure__
            carried[name] = moved = types.FunctionType(value.__code__, carried, *parts)
            moved.__kwdefaults__ = value.__kwdefaults__
    return carried
