"""What became of one row."""

from collections.abc import Iterable
from typing import Any, NamedTuple

#: The statuses of a row that a limit or a stop kept from its end.
UNFINISHED = ("stopped", "budget", "max_seconds")


class Outcome(NamedTuple):
    status: str
    output: Any = None
    #: Dollars paid in this batch. None for a model with no known price.
    cost: float | None = 0.0
    error: str | None = None
    #: What its replies cost when they were first paid for, in picodollars.
    first_money: int = 0
    replayed: bool = False
    #: It got the reply of another row with the same prompt.
    shared: bool = False
    #: Who gave the label, under `agree=`.
    source: str | None = None
    #: The label of the model that wrote the reply. A replay may be by an earlier "default".
    author: str | None = None
    #: As the server named it.
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    confidence: float | None = None
    #: These two are kept only under `details=`.
    prompt: str | None = None
    reply: str | None = None


def plus(cost: float | None, more: float | None) -> float | None:
    return None if cost is None or more is None else cost + more


def authors(outcomes: Iterable[Outcome]) -> list[str]:
    return sorted({one.author for one in outcomes if one.author})
