"""The code that a function really runs, which is not its file's text once that has been edited."""

import __future__

import ast
import functools
import inspect
import io
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from cascade_nb.values.render import render

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Code(NamedTuple):
    text: str
    #: None when there is no source, or it is not what was compiled.
    definition: Definition | None = None


def code_of(code: CodeType) -> Code:
    try:
        lines, start = inspect.findsource(code)
    except OSError:  # It was made by exec, or its file has changed.
        return Code(_compiled(code))
    return _checked(code, "".join(lines), start)


@functools.lru_cache(256)
def _checked(code: CodeType, file_text: str, start: int) -> Code:
    if definition := _definition(code, file_text):
        lines = io.StringIO(file_text).readlines()
        return Code("".join(inspect.getblock(lines[start:])), definition)
    return Code(_compiled(code))


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _definition(code: CodeType, file_text: str) -> Definition | None:
    """The function's node in the file, if compiling the file gives this very code."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | (code.co_flags & __future__.annotations.compiler_flag)
    with warnings.catch_warnings(action="ignore"):
        try:
            module = ast.parse(file_text)
            statements = [one for one in module.body if _spans(one, code.co_firstlineno)]
            # IPython compiles each statement of a cell by itself, which can give other bytecode.
            units = [ast.Module([statement], []) for statement in statements] + [module]
            compiled = (compile(unit, "", "exec", flags, dont_inherit=True) for unit in units)
            if not any(code in nested(unit) for unit in compiled):
                return None
        except SyntaxError:
            return None
    found = [
        node
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, Definition) and _first_line(node) == code.co_firstlineno
    ]
    return found[0] if len(found) == 1 else None  # Two lambdas on a line share their source.


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _spans(statement: ast.stmt, line: int) -> bool:
    return _first_line(statement) <= line <= (statement.end_lineno or line)


def _compiled(code: CodeType) -> str:
    constants = [_compiled(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return render([code.co_code.hex(), code.co_names, constants], sys.maxsize - 1).text
