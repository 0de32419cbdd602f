"""Whether a number was given to the model. It says nothing of whether the number is right."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from functools import cached_property

from cascade_nb.core.messages import Message
from cascade_nb.quantities.reading import quantities, values

# The user may have changed the precision of the default context.
EXACT = Context(prec=100, Emax=MAX_EMAX, Emin=MIN_EMIN)


class Numbers:
    def __init__(self, numbers: Iterable[Decimal]) -> None:
        self._sorted = sorted(set(numbers))

    def __len__(self) -> int:
        return len(self._sorted)

    def near(self, value: Decimal, slack: Decimal) -> list[Decimal]:
        # A number with more digits than the context keeps must still be near itself.
        low, high = min(value, EXACT.subtract(value, slack)), max(value, EXACT.add(value, slack))
        first, last = bisect.bisect_left(self._sorted, low), bisect.bisect(self._sorted, high)
        return self._sorted[first:last]


def is_source(message: Message) -> bool:
    """An error is no source, since it echoes the model."""
    return message.role != "assistant" and not message.is_error


class Tracer:
    """Looks numbers up in a history's prompts and results."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages

    def trace(self, text: str) -> Iterator[tuple[int, int, bool]]:
        """The start and end of each number, and whether it was found."""
        for start, end, readings in quantities(text):
            yield start, end, any(self._given.near(*reading) for reading in readings)

    @cached_property
    def _given(self) -> Numbers:
        sources = filter(is_source, self._messages)
        return Numbers(value for message in sources for value, _ in values(message.content))
