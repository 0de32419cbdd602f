"""Where an answer's numbers came from. It says nothing of whether they are right."""

import bisect
import re
from collections.abc import Iterator, Sequence
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from functools import cached_property
from typing import NamedTuple

from cascade_nb.core.history import describe_call
from cascade_nb.core.messages import Message
from cascade_nb.core.text import one_line
from cascade_nb.quantities.reading import Quantity, quantities, values

# The user may have changed the precision of the default context.
_EXACT = Context(prec=100, Emax=MAX_EMAX, Emin=MIN_EMIN)


class _Given(NamedTuple):
    text: str
    #: The call that gave it, or None for the prompt.
    call: str | None


class Tracer:
    """Looks numbers up in a history's prompts and results. `untraced` gathers those in neither."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self.untraced: list[str] = []

    def trace(self, text: str) -> Iterator[tuple[int, int, str | None]]:
        """The start and end of each number, and where it was found."""
        for quantity in quantities(text):
            if not (source := self._source_of(quantity)):
                self.untraced.append(text[quantity.start : quantity.end])
            yield quantity.start, quantity.end, source

    def untraced_in_tex(self, tex: str) -> list[str]:
        """Small whole numbers are left alone, as they are mostly powers, indices and factors."""
        text = re.sub(r"\\[A-Za-z]+|[{}^_]", " ; ", re.sub(r"\{,\}|\\,(?=\d{3})", ",", tex))
        text = re.sub(r"(?<![\d.,])(\d\d?|100)(?![.,]?\d|\\%)", "", text).replace("\\%", "%")
        return [text[start:end] for start, end, source in self.trace(text) if not source]

    @cached_property
    def _given(self) -> dict[Decimal, _Given]:
        """Of equal numbers the latest is kept, and a tool's before the prompt's."""
        prompts: dict[Decimal, _Given] = {}
        results: dict[Decimal, _Given] = {}
        calls: dict[str, str] = {}
        for message in self._messages:
            calls |= {call.id: describe_call(call, limit=80) for call in message.tool_calls}
            if message.role != "assistant" and not message.is_error:  # Errors echo the model.
                call = calls.get(message.call_id) if message.role == "tool" else None
                found = {value: _Given(text, call) for value, text in values(message.content)}
                (results if call else prompts).update(found)
        return prompts | results

    @cached_property
    def _sorted(self) -> list[Decimal]:
        return sorted(self._given)

    def _source_of(self, quantity: Quantity) -> str | None:
        near: list[tuple[Decimal, int, Decimal]] = []
        for value, slack in quantity.readings:
            place = bisect.bisect(self._sorted, value)
            for given in self._sorted[max(0, place - 1) : place + 1]:
                if (distance := _EXACT.subtract(given, value).copy_abs()) <= slack:
                    near.append((_EXACT.divide(distance, slack), len(near), given))
        if not near:
            return None
        text, call = self._given[min(near)[2]]
        return f"{one_line(text, 40)} is in " + (f"the result of {call}" if call else "the prompt")
