"""`--cells` and `%cascade fix`: the notebook's own code, as context for a question."""

import difflib
import re
import traceback
from collections.abc import Container, Mapping
from typing import Any

from markdown_it import MarkdownIt

from cascade_nb.core.result import RunResult
from cascade_nb.core.secrets import HIDDEN, hide_secrets, secrets_in
from cascade_nb.core.text import cut_middle, fence_for
from cascade_nb.exceptions import CascadeError
from cascade_nb.notebook.magic.flags import MagicError
from cascade_nb.values.steady import steady_text
from cascade_nb.values.variables import describe_variable, users_variables

FIX_PROMPT = "Why did this cell fail? Say it briefly, and give the corrected cell."
NOTHING_TO_MEND = "There is nothing to mend: no cell has failed, or the last one has run since."
LONGEST_CELL = 20_000
_STILL_HIDDEN = f"\n# Put your own secret back in place of {HIDDEN}."
_COMMANDS_ONLY = re.compile(r"(?:[ \t]*(?:#.*|(?:\w+ *= *)?%cascade +(?:fix|code)\b.*)?(?:\n|$))+")
_LONGEST_SECRET = 4000
_NAMED_STRING = re.compile(r"""\b(\w+)["']?\]?(?:: *str)? *[=:] *[rbf]?["']([^"'\s{]+)["']""")
_NAMES_A_COLUMN = re.compile(r"(?:(?:sort|group|join|primary|foreign|merge|partition)_)?keys?")
_LONG_WORD = re.compile(r"""[^\s"'(),]{16,}""")
_ASKS = re.compile(r"(?m)^\s*(?:\S+\s*=\s*)?%%?cascade\s*(?:\s(?!config|budget|mcp|replay).*)?$")
_SECRET = re.compile(
    r"""(?ix) ((?:api_?key|token|secret|password|passwd|authorization)["']?\]?\s*[=:]\s*f?["'])
    [^"'\n]+ | (://[^/\s:@"']{1,100}:)[^/\s@"']+(?=@) | (%(?:set_)?env\s+\w+[=\s])\S+"""
)


class FailedCells:
    """Remembers the last cell that raised, as text, so that its frames are not kept alive."""

    def __init__(self, last_result: Any) -> None:
        self._cell = self._traceback = self._offered = ""
        self._cell_id: str | None = None
        self._was_question = False
        self.on_cell_end(last_result)  # The extension is often loaded after the error.

    def on_cell_end(self, result: Any) -> None:
        """IPython's `post_run_cell`."""
        if not (result and result.info):
            return
        error, cell = result.error_before_exec or result.error_in_exec, result.info.raw_cell
        cell_id = getattr(result.info, "cell_id", None)
        is_ours = isinstance(error, CascadeError) and bool(_ASKS.search(cell))
        if error is None and self._is_new_version(cell, cell_id):
            self._cell = ""
        elif isinstance(error, Exception) and not (is_ours and _COMMANDS_ONLY.fullmatch(cell)):
            self._cell, self._cell_id, self._traceback = cell, cell_id, _short_traceback(error)
            self._was_question, self._offered = is_ours, ""

    def _is_new_version(self, cell: str, cell_id: str | None) -> bool:
        """Whether this is the failed cell again. Without cell ids, that is judged by its text."""
        if not self._cell or _COMMANDS_ONLY.fullmatch(cell):
            return False
        if self._offered and self._offered in cell:
            return True
        if cell_id and self._cell_id:
            return cell_id == self._cell_id
        words = (re.findall(r"\w+|\S", text[:LONGEST_CELL]) for text in (self._cell, cell))
        return difflib.SequenceMatcher(None, *words).ratio() >= 0.75  # type: ignore[call-overload, no-any-return]

    def context(self, namespace: Mapping[str, Any], deleted: Container[str | None] = ()) -> str:
        """What the model is told of the failure. It is empty when there is nothing to mend."""
        if not self._cell or self._cell_id in deleted:
            return ""
        if self._was_question:
            raise MagicError(
                "The last failure was a question to a model, and `fix` mends only code. "
                f"Its error says what to do. {self._traceback.splitlines()[-1]}"
            )
        variables = users_variables(namespace)
        named = [n for n in dict.fromkeys(re.findall(r"[^\W\d]\w*", self._cell)) if n in variables]
        about = "\n".join(describe_variable(name, variables[name]) for name in named)
        secrets = _secrets_written_in(self._cell, self._traceback)
        for name, value in variables.items():  # The error may quote a key from an earlier cell.
            if type(value) is str and len(value) < _LONGEST_SECRET:
                secrets.update(secrets_in(name, value))
        parts = [
            f"This cell failed:\n{_fenced(self._cell, secrets, 'python')}",
            f"The error:\n{_fenced(self._traceback, secrets)}",
            about and f"The variables that it names:\n{about}",
        ]
        return "\n\n".join(filter(None, parts))

    def mended_by(self, result: RunResult) -> str:
        """The corrected cell in an answer to `%cascade fix`, or "" for any other result."""
        questions = [message for message in result.messages if message.role == "user"]
        if not (questions and questions[-1].content.endswith(FIX_PROMPT)):
            return ""
        blocks = [
            t for t in MarkdownIt().parse(result.content) if t.type in ("fence", "code_block")
        ]
        of_python = [one for one in blocks if one.info.startswith(("py", "ipy"))] or blocks
        if not of_python:
            raise MagicError("The answer holds no corrected cell. Try `%cascade fix --fresh`.")
        # A line that was sent with its key hidden gets the key back.
        secrets = _secrets_written_in(self._cell)
        lines = {_hidden(line, secrets): line for line in self._cell.split("\n")}
        mended = of_python[-1].content.rstrip().split("\n")
        self._offered = "\n".join(lines.get(line, line) for line in mended)
        return self._offered + _STILL_HIDDEN * (HIDDEN in self._offered)


def recent_cells(history: list[str], count: int) -> str:
    """The code cells that ran last, each once. Questions to a model are not code."""
    latest_first = dict.fromkeys(cell.strip("\n") for cell in reversed(history))
    cells = [cell for cell in latest_first if cell.strip() and not _ASKS.search(cell)][:count]
    if not cells:
        raise MagicError("--cells has nothing to send, since no cell of code has run yet.")
    secrets = _secrets_written_in(*cells)
    fenced = (_fenced(cell, secrets, "python") for cell in cells[::-1])
    return "\n".join(["The notebook's last cells:", *fenced])


def _secrets_written_in(*texts: str) -> set[str]:
    """Each string and each long word is judged as the value of a variable of the environment is."""
    named = [pair for text in texts for pair in _NAMED_STRING.findall(text)]
    # In pandas and in `sorted`, a key is a column.
    named = [(name, value) for name, value in named if not _NAMES_A_COLUMN.fullmatch(name)]
    words = [("", word) for text in texts for word in _LONG_WORD.findall(text)]
    return {secret for name, value in named + words for secret in secrets_in(name, value)}


def _hidden(text: str, secrets: set[str]) -> str:
    text = _SECRET.sub(lambda found: f"{found[1] or found[2] or found[3]}{HIDDEN}", text)
    for secret in sorted(secrets, key=lambda one: (-len(one), one)):
        text = text.replace(secret, HIDDEN)
    return hide_secrets(text)


def _fenced(text: str, secrets: set[str], language: str = "") -> str:
    text = cut_middle(_hidden(text.strip("\n"), secrets), LONGEST_CELL)
    fence = fence_for(text)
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
    message = error.msg if isinstance(error, SyntaxError) else steady_text(error)
    if len(lines) > 6:
        lines[3:-3] = ["..."]
    return "\n".join([*lines, cut_middle(f"{type(error).__name__}: {message}", 3000)])
