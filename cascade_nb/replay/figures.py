"""The figures that a `cache=True` tool showed the user, kept so that a hit shows them too."""

import base64
from typing import Any

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit, Event, Notice, ToolOutput

#: For one call, as base64.
MOST_BYTES = 1_000_000
_KINDS = ("image/png", "image/jpeg")


class Figures:
    """Passes events on, and collects the images among one call's output."""

    def __init__(self, call: ToolCall, emit: Emit) -> None:
        self._call, self._emit = call, emit
        self._images: list[tuple[str, str]] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, ToolOutput) and event.call_id == self._call.id:
            for kind in [kind for kind in _KINDS if kind in event.data][:1]:
                image = event.data[kind]
                text = image if isinstance(image, str) else base64.b64encode(image).decode()
                self._images.append((kind, text))
        self._emit(event)

    def to_json(self, may_keep: bool) -> dict[str, Any]:
        """The fields to add to the entry. None stands for figures that were not kept."""
        if not self._images:
            return {}
        fits = sum(len(image) for _, image in self._images) <= MOST_BYTES
        return {"figures": self._images if may_keep and fits else None}


def shown_again(call: ToolCall, value: dict[str, Any]) -> list[Event]:
    if (figures := value.get("figures", ())) is None:
        return [Notice(f"The figures of {call.name!r} were not kept with its cached result.")]
    # Encoded anew, since a recording can come from anyone and this goes into a page.
    return [
        ToolOutput(call.id, {kind: base64.b64encode(base64.b64decode(image)).decode()})
        for kind, image in figures
        if kind in _KINDS
    ]
