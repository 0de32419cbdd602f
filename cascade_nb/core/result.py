"""What a run leaves behind."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.messages import Message, Status, Usage
from cascade_nb.core.money import to_dollars
from cascade_nb.core.showing import bundle_makers, from_above

_COUNTED = (
    ev.Charged | ev.Replied | ev.Replayed | ev.NestedCharge | ev.Nested | ev.Compared | ev.Escalated
)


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
    #: The live requests and the replays of agents inside tools, and what those replies first cost.
    nested_requests: int = 0
    nested_replays: int = 0
    nested_replayed: int = 0
    nested_unpriced: bool = False

    @classmethod
    def of(cls, events: Iterable[ev.Event]) -> "Totals":
        totals = cls()
        for event in events:
            totals.add(event)
        return totals

    def add(self, event: ev.Event) -> None:
        if not isinstance(event, _COUNTED):
            return
        match event:
            case ev.Charged():
                self.requests += 1
                self.spent += event.money or 0
                self.assumed += (event.money or 0) if event.assumed else 0
                self.unpriced |= event.money is None
                self.cache_saved += event.cache_saved
                self._add_tokens(event.usage)
            case ev.Replied():
                self.model = event.reply.model or self.model
            case ev.Replayed():
                self.replays += 1
                self.replayed += event.money
                self._add_tokens(event.usage)
            case ev.NestedCharge():
                self.nested += event.money
            case ev.Nested(innermost=ev.Charged() as charged):
                self.nested_requests += 1
                self.nested_unpriced |= charged.money is None
            case ev.Nested(innermost=ev.Replayed() as replayed):
                self.nested_replays += 1
                self.nested_replayed += replayed.money
            case ev.Compared():
                known = self.saved is not None and event.saved is not None
                self.saved = (self.saved or 0) + (event.saved or 0) if known else None
            case ev.Escalated():
                self.escalations += 1

    def _add_tokens(self, usage: Usage | None) -> None:
        if usage:
            self.input_tokens += usage.input_tokens
            self.output_tokens += usage.output_tokens

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else to_dollars(self.spent)

    @property
    def cost_saved(self) -> float | None:
        return None if self.saved is None else to_dollars(self.saved)


@dataclass(frozen=True, eq=False)
class RunResult:
    """What a run leaves: its answer, how it ended, its calls, and what it cost.

    It displays in a notebook as the magic's output does. Pass it as `after=` to go on from it.

    Attributes:
        output: The answer: text, or an instance of `output=`. It is None if there is none.
        content: The answer as text.
        status: How it ended. See `Status`.
        reason: Why it did not simply complete.
        iterations: The rounds of calls that it made.
        tool_results: A `ToolResult` for each of its calls.
        pending: The calls that wait for approval, under `approve="later"`.
        messages: The whole conversation, with the runs that this one follows.
        events: All that it reported.
        code: The calls that succeeded, as plain Python.
        variables: The names that the model's Python made or changed.
        model_used: The model that answered.
        input_tokens: The tokens read, with those of replayed replies and rejected drafts.
        output_tokens: The tokens written, likewise.
        total_cost: The dollars paid for its own requests, or None if a model has no price. Agents
            inside its tools count in the session.
        replayed: Whether it made no live request.
        cascaded: Whether a request went on to a dearer model of a cascade.
        draft_accepted: Whether a cascade's first model answered every request.
        cost_saved: The dollars that a cascade saved, which can be negative.
        latency_ms: How long it took.
        run_id: The id that its events and traces carry.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel

        result = Agent(model=ScriptedModel(["Paris."])).run_sync("The capital of France?")
        assert (result.output, result.status, result.total_cost) == ("Paris.", "completed", 0)
        ```
    """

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
    #: The type of answer that was asked for. A saved run has only its name.
    output_type: object = field(default=None, repr=False)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        bundle: dict[str, str] = bundle_makers["run"](self)
        return bundle

    def __str__(self) -> str:
        return self.content or f"No answer ({self.status}): {self.reason}"

    @cached_property
    def code(self) -> str:
        """The calls that succeeded, in this run and those that it follows, as plain Python."""
        return str(self.script)

    @property
    def pending(self) -> list[ToolCall]:
        """The calls that wait for approval under `approve="later"`, inner agents' included."""
        return [
            call
            for one in self.tool_results
            if one.state == "pending"
            for call in (
                one.paused.pending
                if one.paused
                else [ToolCall(one.call_id, one.tool_name, one.arguments)]
            )
        ]

    def to_json(self) -> str:
        """The run as text, for `from_json` in another process. It holds no key.

        Example:
            ```python
            from cascade_nb import Agent, RunResult, ScriptedModel

            result = Agent(model=ScriptedModel(["Paris."])).run_sync("The capital of France?")
            assert RunResult.from_json(result.to_json()).output == "Paris."
            ```
        """
        text: str = from_above["to_json"](self)
        return text

    @staticmethod
    def from_json(text: str | bytes) -> "RunResult":
        """Read the run that `to_json` wrote. A typed answer comes back as its JSON value.

        Args:
            text: What `to_json` gave. If it was damaged or edited, it is refused.

        Example:
            ```python
            from cascade_nb import Agent, RunResult, ScriptedModel

            text = Agent(model=ScriptedModel(["4"])).run_sync("2 + 2?", output=int).to_json()
            assert RunResult.from_json(text).output == 4
            ```
        """
        result: RunResult = from_above["from_json"](text)
        return result

    def fork(self, step: int, results: Mapping[str, Any] | None = None) -> "RunResult":
        """The run as it stood after a step, from which `agent.run(after=...)` goes on.

        Args:
            step: The step's number in the view. 0 is the question alone.
            results: For each tool named, the value that takes the place of its results in that
                step.

        Example:
            ```python
            from cascade_nb import Agent, ScriptedModel
            from cascade_nb.testing import call


            def stock() -> int:
                return 3


            def script(request):
                last = request.messages[-1]
                return f"We have {last.content}." if last.role == "tool" else call("stock")


            agent = Agent(model=ScriptedModel(script), tools=[stock])
            fork = agent.run_sync("How many tents?").fork(1, results={"stock": 0})
            assert agent.run_sync(after=fork).output == "We have 0."
            ```
        """
        result: RunResult = from_above["fork"](self, step, results or {})
        return result

    def cases(self) -> Any:
        """A chat as test cases: a pandas frame with each turn's `question`, `calls` and `after`.

        Example:
            ```python
            from cascade_nb import Agent, ScriptedModel

            agent = Agent(model=ScriptedModel(["Hello.", "Goodbye."]))
            chat = agent.run_sync("Bye", after=agent.run_sync("Hi"))
            assert list(chat.cases().question) == ["Hi", "Bye"]
            ```
        """
        return from_above["cases"](self)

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
        """Every reply came from the store, those of agents inside tools too."""
        return self.totals.replays > 0 and not (self.totals.requests or self.totals.nested_requests)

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
