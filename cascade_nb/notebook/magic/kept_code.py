"""`%cascade code`: the cell replaces itself, as with `%load`, so Run All adds no second copy."""

import re
import textwrap
from typing import Any

from cascade_nb.core.result import RunResult
from cascade_nb.notebook.magic.flags import MagicError
from cascade_nb.notebook.magic.kept_agent import agent_module
from cascade_nb.notebook.magic.workspace import Workspace
from cascade_nb.toolkits.python.variables import note_on_running

_COMMAND = re.compile(r"(?m)^([ \t]*)(%cascade[ \t]+code\b.*)$")


def keep_code(space: Workspace, flags: str) -> str:
    """Put the last run's code, or the cell that `%cascade fix` mended, in the running cell."""
    if not isinstance(result := space.last_outcome, RunResult):
        raise MagicError("There is no run to write as code. Ask a question without --map.")
    if flags and space.last_run:
        module, lacks = agent_module(space, space.last_run, result)
        return _put_in_cell(space.shell, module.rstrip()) + lacks
    if not (code := space.failed_cells.mended_by(result) or result.code):
        raise MagicError("No tool call succeeded in the last run, so it has no code.")
    return _put_in_cell(space.shell, code.rstrip()) + note_on_running(result.variables)


def _put_in_cell(shell: Any, code: str) -> str:
    """Only the command's own line is replaced, so the rest of the cell is kept."""
    found = _COMMAND.search(cell := shell.history_manager.input_hist_raw[-1])
    # A cell magic, such as %%time, must be the first line of a cell.
    if not found or (code.startswith("%%") and cell.strip() != found[0].strip()):
        shell.set_next_input(code)
        return "The code is in a new cell below."
    text = code if code.startswith("%%") else textwrap.indent(f"# {found[2]}\n{code}", found[1])
    shell.set_next_input(f"{cell[: found.start()]}{text}{cell[found.end() :]}".strip("\n"), True)
    return "This cell now holds the code, which has not run yet."
