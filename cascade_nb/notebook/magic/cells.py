"""`--cells` and `%cascade fix`: the notebook's own code, as context for a question."""

import re
import traceback
from collections.abc import Mapping
from typing import Any

from cascade_nb.core.text import cut_middle
from cascade_nb.exceptions import CascadeError
from cascade_nb.notebook.magic.flags import MagicError
from cascade_nb.values.variables import describe_variable, users_variables

FIX_PROMPT = "Why did this cell fail? Say it briefly, and give the corrected cell."
LONGEST_CELL = 20_000
_ASKS = re.compile(r"(?m)^\s*(?:\S+\s*=\s*)?%%?cascade\s*(?:\s(?!config|budget|mcp|replay).*)?$")
_SECRET = re.compile(
    r"""(?ix) ((?:api_?key|token|secret|password|passwd|authorization)["']?\]?\s*[=:]\s*f?["'])
    [^"'\n]+ | (://[^/\s:@"']{1,100}:)[^/\s@"']+(?=@) | (%(?:set_)?env\s+\w+[=\s])\S+"""
)


class FailedCells:
    """Remembers the last cell that raised, as text, so that its frames are not kept alive."""

    def __init__(self, last_result: Any) -> None:
        self._cell = self._traceback = ""
        self.on_cell_end(last_result)  # The extension is often loaded after the error.

    def on_cell_end(self, result: Any) -> None:
        """IPython's `post_run_cell`."""
        error = result and (result.error_before_exec or result.error_in_exec)
        is_ours = isinstance(error, CascadeError) and _ASKS.search(result.info.raw_cell)
        if isinstance(error, Exception) and not is_ours:
            self._cell, self._traceback = result.info.raw_cell, _short_traceback(error)

    def context(self, namespace: Mapping[str, Any]) -> str:
        if not self._cell:
            raise MagicError("No cell has failed yet, so there is nothing to fix.")
        variables = users_variables(namespace)
        named = [n for n in dict.fromkeys(re.findall(r"[^\W\d]\w*", self._cell)) if n in variables]
        about = "\n".join(describe_variable(name, variables[name]) for name in named)
        parts = [
            f"This cell failed:\n{_fenced(self._cell, 'python')}",
            f"The error:\n{_fenced(self._traceback)}",
            about and f"The variables that it names:\n{about}",
        ]
        return "\n\n".join(filter(None, parts))


def recent_cells(history: list[str], count: int) -> str:
    """The code cells that ran last, each once. Questions to a model are not code."""
    latest_first = dict.fromkeys(cell.strip("\n") for cell in reversed(history))
    cells = [cell for cell in latest_first if cell.strip() and not _ASKS.search(cell)][:count]
    if not cells:
        raise MagicError("--cells has nothing to send, since no cell of code has run yet.")
    return "\n".join(["The notebook's last cells:", *(_fenced(c, "python") for c in cells[::-1])])


def _fenced(text: str, language: str = "") -> str:
    text = cut_middle(text.strip("\n"), LONGEST_CELL)
    text = _SECRET.sub(lambda found: f"{found[1] or found[2] or found[3]}[hidden]", text)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _short_traceback(error: BaseException) -> str:
    """The lines of the user's cells, and the error. Paths would differ from kernel to kernel."""
    lines = []
    for frame, number in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == "__main__":
            summary = traceback.FrameSummary(frame.f_code.co_filename, number, "")
            place = "the cell" if frame.f_code.co_name[0] == "<" else frame.f_code.co_name
            lines.append(f"In {place}, line {number}: {summary.line}")
    if isinstance(error, SyntaxError):
        lines.append(f"In line {error.lineno}: {(error.text or '').strip()}")
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    if len(lines) > 6:
        lines[3:-3] = ["..."]
    return "\n".join([*lines, cut_middle(f"{type(error).__name__}: {message}", 3000)])
