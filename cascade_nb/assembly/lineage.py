"""What a run takes over from the run that it follows: variables, and the calls made so far."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cascade_nb.core.checks import require
from cascade_nb.core.events import Event, ToolFinished
from cascade_nb.core.result import RunResult
from cascade_nb.toolkits.python.variables import Variables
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

    def of_calls(self, ids: Collection[str]) -> "Script":
        """The script of these calls alone, which are the first ones."""
        earlier = Script(None, {}, ())
        earlier._before, earlier._turns = self._before, []
        for tools, events in self._turns:
            ends = [
                position
                for position, event in enumerate(events, 1)
                if isinstance(event, ToolFinished) and event.result.call_id in ids
            ]
            earlier._turns.append((tools, events[: max(ends, default=0)]))
        return earlier

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # Tools cannot be pickled, and a result must be.


@dataclass(frozen=True)
class Unavailable:
    """Stands for a variable of the model's Python whose value a saved or forked run lacks."""

    why: str


class AskedType:
    """A run's `output=`. Once saved it is only a name, since JSON cannot carry a class."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def __str__(self) -> str:
        return self.kind.__name__ if isinstance(self.kind, type) else repr(self.kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def output_type_of(unfinished: RunResult) -> Any:
    """The type in which a resumed run is to answer."""
    asked = unfinished.output_type
    require(
        not isinstance(asked, str),
        f"That run asked for its answer as {asked}, and a saved run cannot hold a type. Pass it "
        "again as output=, or pass output=str for text.",
    )
    return asked.kind if isinstance(asked, AskedType) else None


def variables_after(earlier: RunResult | None) -> dict[str, Any]:
    if not (earlier and earlier.variables):
        return Variables()
    # Going on without them would give the model the notebook's own values in their place.
    lost = {name: v.why for name, v in earlier.variables.items() if isinstance(v, Unavailable)}
    require(
        not lost,
        f"The run lacks the values that the model's Python gave to {', '.join(lost)}, since "
        f"{min(lost.values(), default='')}. Run its `code`, and put each value in its `variables`.",
    )
    from cascade_nb.toolkits.python.scratch import carried_over

    return carried_over(earlier.variables)
