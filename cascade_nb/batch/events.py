"""What a batch reports, beyond the events of its rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cascade_nb.core.events import Event

if TYPE_CHECKING:
    from cascade_nb.batch.summary import Summary


@dataclass(frozen=True)
class BatchProgress(Event):
    """For a view, a few times a second. Each one replaces the one before."""

    transient = True
    summary: "Summary"


@dataclass(frozen=True)
class Draining(Event):
    """A stop waits for this many requests. A second stop cancels them."""

    transient = True
    requests: int


@dataclass(frozen=True)
class BatchFinished(Event):
    """It comes however the batch ends, once it has started."""

    summary: "Summary"
