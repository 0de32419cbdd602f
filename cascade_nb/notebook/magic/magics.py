"""`%cascade` and `%%cascade`."""

import sys
import time
from collections import ChainMap
from dataclasses import replace
from typing import Any

import traitlets
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from cascade_nb.core.secrets import errors_without_secrets
from cascade_nb.core.text import digest, printable
from cascade_nb.notebook.kernel.transform import value_is_discarded, without_cell_options
from cascade_nb.notebook.magic.batches import check_resumable
from cascade_nb.notebook.magic.cells import FIX_PROMPT, NOTHING_TO_MEND
from cascade_nb.notebook.magic.commands import Commands, only_flags
from cascade_nb.notebook.magic.defaults import Defaults
from cascade_nb.notebook.magic.flags import (
    MagicError,
    check_body,
    merged,
    read_flags,
    read_question,
)
from cascade_nb.notebook.magic.passes import Passes
from cascade_nb.notebook.magic.question import Question
from cascade_nb.notebook.magic.resolve import names
from cascade_nb.notebook.magic.subcommands import read_subcommand
from cascade_nb.notebook.magic.workspace import Workspace


@magics_class
class CascadeMagics(Magics, Defaults):
    nest_asyncio = traitlets.Bool(
        False, help="Apply nest-asyncio, so that a sync tool may call asyncio.run."
    ).tag(config=True)

    def __init__(self, shell: Any, passes: Passes) -> None:
        super().__init__(shell)
        self.space = Workspace(shell, passes)
        self.commands = Commands(self, self.space)

    @traitlets.validate("nest_asyncio")
    def _apply_nest_asyncio(self, proposal: Any) -> bool:
        if proposal.value:
            if sys.version_info >= (3, 14):
                self.config["CascadeMagics"].pop("nest_asyncio", None)
                raise MagicError(
                    "nest-asyncio breaks the kernel on Python 3.14. "
                    "Make the tool async, or give it thread=True."
                )
            import nest_asyncio

            nest_asyncio.apply()
        return bool(proposal.value)

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def cascade(
        self, line: str, cell: str | None = None, local_ns: Any = None, is_assigned: bool = True
    ) -> Any:
        """Run a tool loop on a question. `%cascade help` lists the flags and subcommands."""
        is_global = local_ns is None or local_ns is self.space.shell.user_ns
        with errors_without_secrets():
            question = self._read(line, cell, {} if is_global else dict(local_ns))
            if not isinstance(question, Question):
                return question
            viewed = self.space.prepare(question)
        viewed.run()
        outcome = self.space.conclude(question, viewed.outcome, viewed.error)
        return outcome if cell is None and is_assigned and not value_is_discarded() else None

    async def run_async(self, line: str, cell: str | None, is_assigned: bool) -> Any:
        """What a cell that holds only the magic is rewritten to."""
        with errors_without_secrets():
            question = self._read(line, cell, {})
            if not isinstance(question, Question):
                return question
            viewed = self.space.prepare(question)
        await viewed.run_async()
        outcome = self.space.conclude(question, viewed.outcome, viewed.error)
        return outcome if is_assigned else None

    def _read(self, line: str, cell: str | None, local: dict[str, Any]) -> Any:
        """A `Question`, or else the value of a subcommand, which has then been carried out."""
        namespace = ChainMap(local, self.space.shell.user_ns)
        cell = cell and without_cell_options(cell)
        if cell and cell.strip():
            flags = only_flags(line, namespace)
            if "raw" not in merged(self.defaults, flags):
                check_body(cell)
            return self.space.question(self.defaults, flags, cell.strip("\n"), local)
        if (cell is None or line.strip()) and (subcommand := read_subcommand(line)):
            name, text = subcommand
            asking = {"continue": self._resume, "fix": self._fix, "fork": self._fork}
            value = (asking.get(name) or getattr(self.commands, name))(text)
            return print(printable(value)) if isinstance(value, str) else value
        flags, rest = read_flags(line, namespace)
        return self.space.question(self.defaults, flags, read_question(rest), local)

    def _fix(self, text: str) -> Question | str:
        namespace = self.space.shell.user_ns
        flags = only_flags(text, namespace)
        if "map" in flags:
            raise MagicError("`fix` asks one question, so it cannot take --map.")
        if not (context := self.space.failed_cells.context(namespace, self.space.passes.deleted)):
            return NOTHING_TO_MEND
        # A tool or a chat would send values, so the defaults bring neither.
        private = dict.fromkeys(("data", "docs", "python", "chat"))
        offered = {} if flags.keys() & {"tools", "agent"} else {"no_tools": True}
        question = self.space.question(self.defaults, private | offered | flags, FIX_PROMPT, {})
        return replace(question, context=f"{question.context}\n\n{context}".strip())

    def _fork(self, text: str) -> Question:
        step, _, rest = text.partition(" ")
        changes, question = only_flags(rest, self.space.shell.user_ns), self.space.last_run
        if not (question and question.after):
            raise MagicError("There is no run to fork. Ask a question without --map first.")
        if "map" in changes:
            raise MagicError("`fork` goes on from one run, so it cannot take --map.")
        results = {}
        for pair in names(changes.pop("result", None) or ""):
            tool, _, variable = pair.partition("=")
            if not variable:
                raise MagicError(f"Write it as --result {tool}=VARIABLE.")
            results[tool] = self.space.resolver.variable("result", variable)
        # The original's variable and chat stay as they are.
        forked = question.with_flags({"out": None, "chat": None} | changes, self.defaults)
        return replace(
            forked,
            after=question.after.fork(int(step), results),
            place=self.space.passes.next_place(text),
            name=digest([question.name, text])[:4],
            is_fork=True,
            notes=(f"This is a fork of the last run, after its step {int(step)}.",),
            asked_at=time.time() if changes.get("fresh") else question.asked_at,
        )

    def _resume(self, text: str) -> Question | str:
        name = text[:4] if text[:1].isalnum() else ""
        changes = only_flags(text.removeprefix(name), self.space.shell.user_ns)
        question = self.space.unfinished.choose(name, changes.get("map"))
        if isinstance(question, str):
            return question
        if "map" in question.options:
            check_resumable(question)
        # The cell's flags go over today's defaults, but the run stays in the chat that it was in.
        defaults = self.defaults | {"chat": question.options.get("chat")}
        resumed = question.with_flags(changes, defaults)
        if resumed.options.get("map") != question.options.get("map"):
            raise MagicError("`continue` cannot change --map. Run the cell again instead.")
        return replace(resumed, asked_at=time.time()) if changes.get("fresh") else resumed
