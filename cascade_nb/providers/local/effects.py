"""What the model's code does besides printing, as far as its statements show.

This decides whether to write an analysis twice. It is no sandbox: each program needs approval.
"""

import ast
import re
from collections.abc import Sequence

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local import frames


def only_prints(code: str, tools: Sequence[ToolSpec]) -> bool:
    """Whether it prints from a frame, and has no statement for a plot or a file."""
    nodes = list(ast.walk(frames.parsed(code)))
    own = [f"{node.name}(" for node in nodes if isinstance(node, ast.FunctionDef)]
    is_harmless = all(
        act.startswith(("print(", *own)) or "inplace=True" in act for act in _acts(nodes)
    )
    return is_harmless and "print(" in code and frames.is_on_a_frame(code, tools)


def columns_added(code: str, tools: Sequence[ToolSpec]) -> dict[str, list[str]] | None:
    """Each frame's new columns, if it only prints but for those. None if it does more."""
    if not only_prints(code, tools):
        return None
    nodes, labels = list(ast.walk(frames.parsed(code))), frames.labels(tools)
    added: dict[str, list[str]] = {}
    changes = _acts(nodes)
    for node in nodes:
        match node:
            case ast.Subscript(ast.Name(name), ast.Constant(str(label)), ast.Store()) if (
                name in labels and label not in labels[name]
            ):
                added[name] = [*dict.fromkeys([*added.get(name, ()), label])]
            case _ if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                changes.append(ast.unparse(node))
    return None if any(re.split(r"\W", text)[0] in labels for text in changes) else added


def _acts(nodes: Sequence[ast.AST]) -> list[str]:
    return [ast.unparse(node) for node in nodes if isinstance(node, ast.Expr | ast.With)]
