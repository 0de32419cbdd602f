"""Adding up what a request cost, across its attempts."""

from cascade_nb.core.events import Charged, Emit, Event


class SpendCounter:
    """Passes events on, and adds up what they say was paid."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.paid = 0
        self.unpriced = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Charged):
            self.paid += event.money or 0
            self.unpriced |= event.money is None
        self._emit(event)
