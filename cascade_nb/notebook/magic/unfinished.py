"""The questions that `%cascade continue` can take up, which later questions must not displace."""

from typing import NamedTuple

from cascade_nb.notebook.magic.flags import MagicError
from cascade_nb.notebook.magic.question import Question


class _Left(NamedTuple):
    question: Question
    #: Its cell ended in an error, and so holds no answer.
    has_halted: bool


class Unfinished:
    def __init__(self) -> None:
        #: By name, with the latest last.
        self._left: dict[str, _Left] = {}
        self._asked: set[str] = set()
        self._last = ""

    def note(self, question: Question, is_finished: bool, has_halted: bool) -> None:
        """A cell that was run again, perhaps after an edit, leaves its earlier work behind."""
        self._left = {
            name: left
            for name, left in self._left.items()
            if name != question.name and left.question.place != question.place
        }
        if not is_finished:
            self._left[question.name] = _Left(question, has_halted)
        self._asked.add(question.name)
        self._last = question.name

    def choose(self, name: str, frame: str | None) -> Question | str:
        """The question that the command means, or else why there is nothing to do."""
        if not self._asked or (name and name not in self._asked):
            raise MagicError(
                "There is no run to continue in this kernel. Run its cell again: what was "
                "finished before a restart is replayed."
            )
        if name:
            is_left = name in self._left
            return self._left[name].question if is_left else "That run has nothing left to do."
        latest_first = list(reversed(self._left.values()))
        meant = [
            *(left for left in latest_first if frame and left.question.options.get("map") == frame),
            *(left for left in latest_first if left.question.name == self._last or left.has_halted),
        ]
        if meant:
            return meant[0].question
        return "The last run is complete, so there is nothing to continue." + "".join(
            f" The batch on {question.options['map']} has rows left: "
            f"`{question.continuing()}` carries on."
            for question, _ in latest_first
            if "map" in question.options
        )
