"""What a run takes over from the run that it follows: variables, and the calls made so far."""

from collections.abc import Mapping, Sequence
from typing import Any

from cascade_nb.core.events import Event
from cascade_nb.core.result import RunResult
from cascade_nb.tools.definition import Tool


class Script:
    """The calls of a run and of those before it. As text, it is their Python."""

    def __init__(
        self, after: RunResult | None, tools: Mapping[str, Tool], events: Sequence[Event]
    ) -> None:
        earlier = after.script if after else ""
        # A result that was unpickled has only the text.
        self._before: str = earlier._before if isinstance(earlier, Script) else str(earlier)
        self._turns: list[Any] = [*getattr(earlier, "_turns", ()), (tools, events)]

    def __str__(self) -> str:
        from cascade_nb.toolkits.python.script import write_script

        return "\n".join(filter(None, [self._before, write_script(self._turns)]))

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # Tools cannot be pickled, and a result must be.


def variables_after(earlier: RunResult | None) -> dict[str, Any]:
    if not (earlier and earlier.variables):
        return {}
    from cascade_nb.toolkits.python.scratch import carried_over

    return carried_over(earlier.variables)
