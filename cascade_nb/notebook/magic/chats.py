"""`--chat`: conversations across cells, in which running a cell again replaces its turn."""

from dataclasses import replace
from typing import NamedTuple

from cascade_nb.core.messages import Message
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import counted, one_line
from cascade_nb.notebook.magic.flags import Options
from cascade_nb.notebook.magic.passes import Passes, Place

_MOST_TURNS_NAMED = 5


class _Turn(NamedTuple):
    place: Place
    pass_number: int
    #: Those of this turn alone.
    messages: list[Message]
    result: RunResult
    flags: Options


class Earlier(NamedTuple):
    """What a chat brings to its next turn."""

    after: RunResult | None
    flags: Options
    notes: tuple[str, ...]


class Chats:
    def __init__(self, passes: Passes) -> None:
        self._passes = passes
        self._turns: dict[str, list[_Turn]] = {}

    def before(self, name: str, place: Place) -> Earlier:
        turns = self._kept(name, place)
        if not turns:
            is_lost = any(
                turn.place.cell not in self._passes.deleted for turn in self._above(name, place)
            )
            note = "This chat starts afresh, since %load_ext ran again after its earlier turns."
            return Earlier(None, {}, (note,) if is_lost else ())
        messages = [message for turn in turns for message in turn.messages]
        # No front end says where a cell stands, so the user is shown the order that is sent.
        return Earlier(
            replace(turns[-1].result, messages=messages), turns[-1].flags, (_note(turns),)
        )

    def record(self, name: str, place: Place, result: RunResult, flags: Options) -> None:
        """`flags` are those that the later turns keep."""
        turns = self._kept(name, place)
        start = max(n for n, message in enumerate(result.messages) if message.role == "user")
        turn = _Turn(place, self._passes.number, result.messages[start:], result, flags)
        self._turns[name] = [*turns, turn]

    def clear(self) -> None:
        self._turns.clear()

    def _above(self, name: str, place: Place) -> list[_Turn]:
        turns = self._turns.get(name, [])
        places = [turn.place for turn in turns]
        return turns[: places.index(place)] if place in places else turns

    def _kept(self, name: str, place: Place) -> list[_Turn]:
        return [
            turn
            for turn in self._above(name, place)
            if turn.pass_number == self._passes.number
            and turn.place.cell not in self._passes.deleted
        ]


def _note(turns: list[_Turn]) -> str:
    questions = [f"“{one_line(turn.messages[0].content, 40)}”" for turn in turns]
    if len(questions) > _MOST_TURNS_NAMED:
        questions[1 : 2 - _MOST_TURNS_NAMED] = ["…"]
    return f"Sent with {counted(len(turns), 'earlier turn')}: {', '.join(questions)}."
