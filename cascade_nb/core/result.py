"""What a run leaves behind."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolResult
from cascade_nb.core.messages import Message, Status
from cascade_nb.core.money import to_dollars
from cascade_nb.core.showing import bundle_makers


@dataclass
class Totals:
    """Running sums over events. Money is in picodollars."""

    spent: int = 0
    assumed: int = 0
    nested: int = 0
    replayed: int = 0
    saved: int | None = 0
    cache_saved: int = 0
    unpriced: bool = False
    requests: int = 0
    replays: int = 0
    escalations: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    model: str | None = None

    @classmethod
    def of(cls, events: Iterable[ev.Event]) -> "Totals":
        totals = cls()
        for event in events:
            totals.add(event)
        return totals

    def add(self, event: ev.Event) -> None:
        match event:
            case ev.Charged():
                self.requests += 1
                self.spent += event.money or 0
                self.assumed += (event.money or 0) if event.assumed else 0
                self.unpriced |= event.money is None
                self.cache_saved += event.cache_saved
            case ev.Replayed():
                self.replays += 1
                self.replayed += event.money
            case ev.NestedCharge():
                self.nested += event.money
            case ev.Compared():
                known = self.saved is not None and event.saved is not None
                self.saved = (self.saved or 0) + (event.saved or 0) if known else None
            case ev.Escalated():
                self.escalations += 1
            case ev.Replied():
                self.model = event.reply.model or self.model
        if isinstance(event, ev.Charged | ev.Replayed) and event.usage:
            self.input_tokens += event.usage.input_tokens
            self.output_tokens += event.usage.output_tokens

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else to_dollars(self.spent)

    @property
    def cost_saved(self) -> float | None:
        return None if self.saved is None else to_dollars(self.saved)


@dataclass(frozen=True, eq=False)
class RunResult:
    #: The answer: text, or an instance of `output=`. None when there is none; `reason` says why.
    output: Any
    content: str = field(repr=False)
    status: Status
    reason: str | None = field(repr=False)
    iterations: int
    tool_results: list[ToolResult] = field(repr=False)
    messages: list[Message] = field(repr=False)
    latency_ms: float = field(repr=False)
    run_id: str = field(repr=False)
    events: list[ev.Event] = field(repr=False)
    #: The names that the model's Python made or changed, in this run and those that it follows.
    variables: dict[str, Any] = field(default_factory=dict, repr=False)
    #: Gives `code` as its text.
    script: object = field(default="", repr=False)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return bundle_makers["run"](self)

    def __str__(self) -> str:
        return self.content or f"No answer ({self.status}): {self.reason}"

    @cached_property
    def code(self) -> str:
        """The calls that succeeded, in this run and those that it follows, as plain Python."""
        return str(self.script)

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.events)

    @property
    def model_used(self) -> str | None:
        """The model that gave the last reply."""
        return self.totals.model

    @property
    def input_tokens(self) -> int:
        return self.totals.input_tokens

    @property
    def output_tokens(self) -> int:
        return self.totals.output_tokens

    @property
    def total_cost(self) -> float | None:
        """Dollars paid for this run's own requests. None when a model has no known price."""
        return self.totals.cost

    @property
    def replayed(self) -> bool:
        """Every reply came from the store."""
        return self.totals.replays > 0 and self.totals.requests == 0

    @property
    def cascaded(self) -> bool:
        """Some request went on to a dearer model."""
        return self.totals.escalations > 0

    @property
    def draft_accepted(self) -> bool:
        """The first model's reply was accepted at every step."""
        return self.totals.model is not None and not self.cascaded

    @property
    def cost_saved(self) -> float | None:
        """What the last model would have charged for the accepted tokens, less what was paid."""
        return self.totals.cost_saved
