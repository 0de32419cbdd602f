"""What a module needs above its own lines to run with no notebook: its tools and their data."""

import ast
import inspect
import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from cascade_nb.core.secrets import hide_secrets, secrets_in
from cascade_nb.toolkits.python.definitions import Definitions

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_CHANGING = re.compile(
    r"append|extend|insert|update|add|sort|reverse|pop|remove|clear|setdefault|fit|execute\w*|commit"
)


class ModuleDefinitions(Definitions):
    """Each variable is written as the notebook's own statements that made it.

    Those give a tool its options, and give data as it was before any tool changed it.
    """

    def __init__(self, cells: Sequence[str]) -> None:
        super().__init__()
        self._statements: list[tuple[ast.stmt, str]] = []
        for cell in cells:
            with suppress(SyntaxError):
                self._statements += [(one, _text(one, cell)) for one in ast.parse(cell).body]
        #: The variables of the environment that stand for keys.
        self.keys: set[str] = set()

    @property
    def needed(self) -> list[str]:
        return sorted(self._needed)

    def _copy_source(self, name: str, value: Any, namespace: Mapping[str, Any]) -> bool:
        texts = self._statements_that_made(name)
        for text in map(self.with_keys_named, texts):
            self.cover(text, namespace)
            self.add(text)
        return bool(texts) or (
            inspect.isfunction(value) and super()._copy_source(name, value, namespace)
        )

    def _statements_that_made(self, name: str) -> list[str]:
        """From the last one that set it afresh. There are none if one needs the notebook."""
        texts: list[str] = []
        for statement, text in reversed(self._statements):
            if not _changes(statement, name):
                continue
            if "get_ipython()" in text or _awaits(statement):
                return []
            texts.insert(0, text)
            if _sets_afresh(statement, name):
                return texts
        return []

    def with_keys_named(self, source: str) -> str:
        """`source` with `os.environ[...]` in place of each string that holds a secret."""
        tree, data = ast.parse(source), source.encode()
        starts = [0, *(found.end() for found in re.finditer(b"\n", data))]
        given_to = _names_of_strings(tree)
        inside_f_strings = {
            part for one in ast.walk(tree) if isinstance(one, ast.JoinedStr) for part in one.values
        }
        edits = []
        for node in ast.walk(tree):
            if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
                continue
            name = given_to.get(node, "")
            if _is_secret(name, text) and node not in inside_f_strings:
                start = starts[node.lineno - 1] + node.col_offset
                end = starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
                edits.append((start, end, self._key(text, name)))
        for start, end, expression in sorted(edits, reverse=True):
            data = data[:start] + expression.encode() + data[end:]
        return hide_secrets(data.decode())

    def _key(self, text: str, name: str) -> str:
        secret = re.sub(r"(?i)^(bearer|basic|token) +", "", text)
        prefix = text.removesuffix(secret)
        variable = min((key for key, value in os.environ.items() if value == secret), default="")
        variable = variable or re.sub(r"\W", "_", name).upper() or f"SECRET_{len(self.keys) + 1}"
        self.keys.add(variable)
        self.add("import os")
        self._known.add("os")
        return f"{prefix!r} + " * bool(prefix) + f'os.environ["{variable}"]'


def _is_secret(name: str, text: str) -> bool:
    # In pandas, a key is a column. A longer text keeps its words, and only its secret is hidden.
    if len(text.split()) > 2 or name.endswith("key_name"):
        return False
    return hide_secrets(text) != text or bool(secrets_in("" if name == "key" else name, text))


def _text(statement: ast.stmt, cell: str) -> str:
    if not isinstance(statement, _DEFINITIONS):
        return ast.get_source_segment(cell, statement) or ""
    first = min(one.lineno for one in [statement, *statement.decorator_list])
    return textwrap.dedent("\n".join(cell.split("\n")[first - 1 : statement.end_lineno]))


def _awaits(statement: ast.stmt) -> bool:
    waits = ast.Await | ast.AsyncWith | ast.AsyncFor
    is_definition = isinstance(statement, _DEFINITIONS)
    return not is_definition and any(isinstance(one, waits) for one in ast.walk(statement))


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _changes(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, _DEFINITIONS):
        return statement.name == name
    nodes = list(ast.walk(statement))
    private = {
        part for one in nodes if isinstance(one, ast.comprehension) for part in ast.walk(one.target)
    }
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and node not in private:
            if not isinstance(node.ctx, ast.Load) and _root(node) == name:
                return True
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
            is_in_place = any(one.arg == "inplace" for one in call.keywords)
            is_change = is_in_place or _CHANGING.fullmatch(getattr(call.func, "attr", ""))
            if is_change and _root(call.func) == name:
                return True
    return False


def _sets_afresh(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, _DEFINITIONS):
        return True
    stores = (one for one in ast.walk(statement) if isinstance(one, ast.Name) and one.id == name)
    is_set = any(isinstance(one.ctx, ast.Store) for one in stores)
    return is_set and name not in _variables_read(statement)


def _variables_read(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    read = {one.id for one in nodes if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Load)}
    return read | {_root(one.target) or "" for one in nodes if isinstance(one, ast.AugAssign)}


def _names_of_strings(tree: ast.AST) -> dict[ast.AST, str]:
    """The variable, the keyword or the dict's key that each value is given to."""
    names: dict[ast.AST, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            names[node.value] = re.findall(r"\w+", f"_ {ast.unparse(target)}")[-1]
        elif isinstance(node, ast.keyword):
            names[node.value] = node.arg or ""
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            names |= {value: str(getattr(key, "value", "")) for key, value in pairs}
    return names
