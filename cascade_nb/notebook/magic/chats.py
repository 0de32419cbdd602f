"""`--chat`: conversations across cells, in which running a cell again replaces its turn."""

from collections.abc import Hashable
from typing import Any

from cascade_nb.core.result import RunResult


class Chats:
    def __init__(self) -> None:
        self._turns: dict[str, dict[Hashable, RunResult]] = {}
        self._cell: str | None = None
        self._asked = 0

    def on_cell(self, info: Any) -> None:
        """IPython's `pre_run_cell`. Front ends that send no cell id leave only the cell's text."""
        if info.store_history or info.cell_id:  # not the inner cell that %%capture runs
            self._cell, self._asked = info.cell_id or info.raw_cell.strip(), 0

    def next_turn(self, prompt: str) -> Hashable:
        self._asked += 1
        return (self._cell, self._asked) if self._cell else prompt

    def _before(self, name: str, turn: Hashable) -> dict[Hashable, RunResult]:
        turns = list(self._turns.get(name, {}).items())
        ids = [id for id, _ in turns]
        return dict(turns[: ids.index(turn)] if turn in ids else turns)

    def history(self, name: str, turn: Hashable) -> RunResult | None:
        return next(reversed(self._before(name, turn).values()), None)

    def record(self, name: str, turn: Hashable, result: RunResult) -> None:
        self._turns[name] = self._before(name, turn) | {turn: result}

    def clear(self) -> None:
        self._turns.clear()
