"""Passes through a notebook, so that a second Run All asks what the first one asked.

The kernel then still holds what the cells below a question defined. Running `%load_ext` again
marks the top of the notebook, and from there such leftovers are kept from the question.
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

from cascade_nb.tools.definition import FunctionTool, Tool

_LOADS_EXTENSION = re.compile(r"(?m)^\s*%(?:re)?load_ext\s+cascade_nb\b")
_IMPORTS = re.compile(r"(?m)^\s*from\s+\S+\s+import\s+(\([^)]*\)|.*)")
_ADDS_SERVER = re.compile(r"(?m)^\s*%cascade\s+mcp\s+add\s+(\S+)")


class Place(NamedTuple):
    """Where a question stands. Front ends that send no cell id leave only the cell's text."""

    cell: Hashable
    #: Its position among the questions of that cell.
    number: int


class Passes:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.number = 0
        #: The ids of the cells that the front end says were deleted.
        self.deleted: set[str] = set()
        self._cell: Hashable = None
        self._asked = 0
        #: How often each text has been run in this pass, where no cell is ever run again.
        self._runs: Counter[str] = Counter()
        self._servers: set[str] = set()
        #: What existed when this pass began: the `id` of each variable, and None for a server.
        self._inherited: dict[str, int | None] = {}
        #: The names that each question could see when it was last asked.
        self._seen: dict[Place, frozenset[str]] = {}

    def on_cell(self, info: Any) -> None:
        """IPython's `pre_run_cell`."""
        if info.store_history or info.cell_id:  # not the inner cell that %%capture runs
            self._cell, self._asked = info.cell_id or self._by_text(info.raw_cell.strip()), 0
        if info.cell_id:
            metadata = getattr(self._shell, "parent_header", {}).get("metadata", {})
            self.deleted.update(metadata.get("deletedCells") or ())
            self.deleted.discard(info.cell_id)
        if _LOADS_EXTENSION.search(info.raw_cell):
            self.number += 1
            self._inherited = dict.fromkeys(self._servers) | self._variables()
        # These give the very same objects again, so nothing else shows that they have run.
        servers = _ADDS_SERVER.findall(info.raw_cell)
        self._servers.update(servers)
        for name in servers + re.findall(r"\w+", " ".join(_IMPORTS.findall(info.raw_cell))):
            self._inherited.pop(name, None)

    def _by_text(self, text: str) -> Hashable:
        """nbclient and a terminal only go forward, so there the same text is a new cell."""
        if _LOADS_EXTENSION.search(text):
            self._runs.clear()
        kernel = getattr(self._shell, "kernel", None)
        if getattr(kernel, "_allow_stdin", False) or "%cascade" not in text:
            return text
        self._runs[text] += 1
        return text, self._runs[text]

    def next_place(self, prompt: str) -> Place:
        self._asked += 1
        return Place(self._cell, self._asked) if self._cell else Place(prompt, 0)

    def hidden_from(self, place: Place) -> frozenset[str]:
        """The variables and servers that an earlier pass made after this question, and left."""
        now = dict.fromkeys(self._servers) | self._variables()
        seen = self._seen.get(place, now)
        left_over = now.items() & self._inherited.items()
        hidden = frozenset(name for name, _ in left_over if name not in seen)
        self._seen[place] = frozenset(now.keys() - hidden)
        return hidden

    def _variables(self) -> dict[str, int]:
        variables = list(self._shell.user_ns.items())
        return {name: id(value) for name, value in variables if not name.startswith("_")}


def tools_on_offer(namespace: Mapping[str, Any], hidden: Collection[str] = ()) -> dict[str, Tool]:
    """By the names of their variables."""
    held = [
        (value.serial, name, value)
        for name, value in list(namespace.items())
        if issubclass(type(value), Tool) and not name.startswith("_") and name not in hidden
        if not (isinstance(value, FunctionTool) and value.needs_instance)
    ]
    # The latest definition of a name wins. Sorting keeps a re-run's request the same.
    latest = {tool.name: (name, tool) for _, name, tool in sorted(held, key=lambda h: h[0])}
    return {name: tool for _, (name, tool) in sorted(latest.items())}


def left_out_note(names: Collection[str]) -> str:
    return (
        f"Not offered: {', '.join(sorted(names))}, defined after this question before %load_ext "
        "ran again. To offer a tool, run its cell."
    )
