"""Which variables a function reads, as against those that it only writes to.

A log or a count of calls must not join the key, or each call would be a new one.
"""

import ast
import functools
from collections import deque
from collections.abc import Iterator
from types import CodeType
from typing import TypeGuard

from cascade_nb.replay.tool_inputs.code import Definition, nested

_ADDING = {"append", "appendleft", "extend", "add", "update", "insert"}


class Reads:
    """A variable is spelled as in the source: `rate`, or `self.rate` for an attribute of `self`."""

    def __init__(self, code: CodeType, definition: Definition | None, self_name: str | None):
        self._read: set[str] = set()
        self._added_to: set[str] = set()
        if definition is None:
            self._read = {name for one in nested(code) for name in one.co_names}
            self._read.update(code.co_freevars, [self_name] if self_name else [])
            return
        body = definition.body if isinstance(definition.body, list) else [definition.body]
        nodes = [node for part in body for node in ast.walk(part)]
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        counters = {ast.unparse(node.target) for node in nodes if _is_increment(node)}
        measured = set()
        for variable in self._variables(nodes, self_name):
            name, whole = ast.unparse(variable), self._whole(variable)
            if not isinstance(whole.ctx, ast.Load) or ast.unparse(whole) in counters:
                continue
            if isinstance(whole, ast.Attribute) and whole.attr in _ADDING and whole is not variable:
                self._added_to.add(name)
            elif _is_len(self._parents.get(variable)):
                measured.add(name)
            else:
                self._read.add(name)
        self._read |= measured - self._added_to

    @property
    def names(self) -> list[str]:
        return sorted(self._read | self._added_to)

    def is_read(self, name: str, value: object) -> bool:
        # `add` and `update` mean something else on a frame or a client.
        is_log = isinstance(value, list | set | dict | deque)
        return name in self._read or (name in self._added_to and not is_log)

    def _variables(self, nodes: list[ast.AST], self_name: str | None) -> Iterator["_Place"]:
        for node in nodes:
            if isinstance(node, ast.Name):
                parent = self._parents.get(node)
                yield parent if node.id == self_name and isinstance(parent, ast.Attribute) else node

    def _whole(self, node: "_Place") -> "_Place":
        """The longest expression such as `a.b[c].d` that starts at this node."""
        parent = self._parents.get(node)
        if isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is node:
            return self._whole(parent)
        return node


reads_of = functools.lru_cache(256)(Reads)
_Place = ast.Name | ast.Attribute | ast.Subscript


def _is_increment(node: ast.AST) -> TypeGuard[ast.AugAssign]:
    match node:
        case ast.AugAssign(op=ast.Add(), value=ast.Constant(1)):
            return True
    return False


def _is_len(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "len"
