"""A run's events, gathered into what every view shows."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.messages import Status
from cascade_nb.core.money import format_dollars, format_money
from cascade_nb.core.result import Totals
from cascade_nb.core.text import counted
from cascade_nb.display.html.pictures import Block, Image
from cascade_nb.display.html.values import bundle_block, value_blocks
from cascade_nb.display.screen import Screen
from cascade_nb.quantities.provenance import call_number
from cascade_nb.replay.why import NotReplayed

#: The runs that are shown inside one call.
INNER_RUNS = 10
_STATUS_WORDS = {
    "max_iterations": "iteration limit",
    "max_tool_calls": "tool call limit",
    "max_seconds": "time limit",
    "budget": "budget limit",
    "truncated": "cut short",
    "pending": "waiting for approval",
}


@dataclass
class CallRow:
    call: ToolCall
    #: The call's number in the view, such as "2" or "2.1".
    number: str = ""
    started: float | None = None
    result: ToolResult | None = None
    #: What the model got, where that is not the result's own text.
    reworded: str | None = None
    #: What it printed and displayed, in order.
    outputs: list[Screen | Block] = field(default_factory=list)
    #: The value's display. It is made when the call ends, since a later tool may change the value.
    preview: list[Block] = field(default_factory=list)
    #: The finished row's HTML. The live view renders it early, so that a stop is quick.
    blocks: list[Block] = field(default_factory=list)
    #: The runs of the agents inside it, by their ids.
    inner: dict[str, "Transcript"] = field(default_factory=dict)

    def add_inner(self, event: ev.Event) -> None:
        self.blocks = []
        if isinstance(event, ev.RunStarted):
            self.inner[event.run_id] = Transcript()
        if event.run_id in self.inner:
            self.inner[event.run_id].add(event)

    def add_output(self, data: dict[str, Any]) -> None:
        self.blocks = []
        # Output reaches the outermost call. If just one call is running inside, it is that one's.
        steps = [run.steps[-1] for run in self.inner.values() if run.steps and not run.status]
        running = [
            row for one in steps for row in one.calls.values() if row.started and not row.result
        ]
        if len(running) == 1 and len(self.inner) <= INNER_RUNS:
            running[0].add_output(data)
            return
        if "stream" not in data:
            self.outputs.append(bundle_block(data))
            return
        if not (self.outputs and isinstance(screen := self.outputs[-1], Screen)):
            self.outputs.append(screen := Screen())
        screen.write(data["stream"])

    def finish(self, result: ToolResult) -> None:
        self.result = result
        if not result.error:
            shown = [one for one in self.outputs if isinstance(one, Image)]
            blocks = value_blocks(result.result, with_figures=not shown)
            self.preview = [block for block in blocks if block not in self.outputs]


@dataclass
class Step:
    number: int
    wrap_up: bool = False
    #: False for a step that only holds what came before the first request.
    has_begun: bool = False
    model: str = ""
    replayed: bool = False
    text: list[str] = field(default_factory=list)
    #: Whether the whole reply has come.
    replied: bool = False
    notes: list[str] = field(default_factory=list)
    #: Notes that depend on what the store holds, and so stay out of the plain text.
    asides: list[str] = field(default_factory=list)
    escalations: list[ev.Escalated] = field(default_factory=list)
    calls: dict[str, CallRow] = field(default_factory=dict)
    #: Functions that give the JSON of the request, and of each attempt that was sent.
    asked: Callable[[], bytes] | None = None
    sent: list[Callable[[], bytes]] = field(default_factory=list)


class Transcript:
    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.about = ev.RunStarted("", (), (), 0)
        self.context = ""
        self.steps: list[Step] = []
        self.totals = Totals()
        self.iterations = 0
        self.tool_calls = 0
        self.warnings: dict[str, None] = {}
        self.progress: ev.Progress | None = None
        self.status: Status | None = None
        self.reason: str | None = None
        self._began = time.monotonic()
        self._rows: dict[str, CallRow] = {}
        for event in events:
            self.add(event)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def step_number(self) -> int:
        """The number of the latest step with calls. A resumed run counts on."""
        return self.about.earlier_steps + self.iterations

    def with_inner_runs(self) -> Iterator["Transcript"]:
        yield self
        for row in (row for step in self.steps for row in step.calls.values()):
            for run in row.inner.values():
                yield from run.with_inner_runs()

    def add(self, event: ev.Event) -> None:
        self.totals.add(event)
        self.progress = event if isinstance(event, ev.Progress) else None
        match event:
            case ev.RunStarted():
                self.about = event
            case ev.ContextSent():
                self.context = event.text
            case ev.Replayed():
                self.about = with_writer(self.about, event)
            case ev.RunFinished():
                self.status, self.reason = event.status, event.reason
                self.about = _with_models_asked(self.about, self.steps)
            case ev.Notice() if event.warning:
                self.warnings[event.text] = None
            case ev.StepStarted():
                step = Step(self.step_number + 1, event.wrap_up is not None, has_begun=True)
                # Notes that came before the first request belong to its step.
                if self.steps and not (self.steps[-1].replied or self.steps[-1].has_begun):
                    early = self.steps.pop()
                    step.notes, step.asides = early.notes, early.asides
                self.steps.append(step)
            case ev.Nested():
                if event.call_id in self._rows:
                    self._rows[event.call_id].add_inner(event.event)
            case ev.ToolStarted() | ev.ToolOutput() | ev.ToolFinished():
                self._add_to_call(event)
            case ev.ResultReworded(call_id, text):
                if row := self._rows.get(call_id):
                    row.reworded, row.blocks = text, []
            case ev.Progress():
                pass
            case _:
                self._add_to_step(event)

    def _add_to_step(self, event: ev.Event) -> None:
        if not self.steps:  # Eager and resumed calls come before any request.
            self.steps.append(Step(self.step_number + 1))
        step = self.steps[-1]
        match event:
            case ev.RequestSent():
                step.model, step.text = event.model, []
            case ev.Asking():
                step.asked = event.body
            case ev.BodySent():
                step.sent.append(event.body)
            case ev.TextDelta():
                step.text.append(event.text)
            case NotReplayed():
                step.asides.append(event.text)
            case ev.Notice():
                step.notes.append(event.text)
            case ev.Escalated():
                step.escalations.append(event)
                step.text = []
            case ev.Replied(reply):
                step.model, step.replayed, step.text = reply.model, reply.replayed, [reply.content]
                step.replied, step.number = True, self.step_number + 1
                step.calls = self._rows = {
                    call.id: CallRow(call, call_number(step.number, place, len(reply.tool_calls)))
                    for place, call in enumerate(reply.tool_calls, 1)
                }
                self.iterations += bool(reply.tool_calls)

    def _add_to_call(self, event: ev.ToolStarted | ev.ToolOutput | ev.ToolFinished) -> None:
        match event:
            case ev.ToolStarted(call):
                self._rows[call.id].started = time.monotonic()
                self.tool_calls += 1
            case ev.ToolFinished(result):
                self._rows[result.call_id].finish(result)
                self.tool_calls += result.cached_at is not None
            case ev.ToolOutput(call_id, data) if call_id in self._rows:
                self._rows[call_id].add_output(data)


def with_writer(about: ev.RunStarted, replayed: ev.Replayed) -> ev.RunStarted:
    """Add a caption if a replayed reply came from another model than the one asked now."""
    caption = f"replayed replies were written by {replayed.model}"
    if not replayed.model or replayed.model in about.models or caption in about.captions:
        return about
    return replace(about, captions=(*about.captions, caption))


def _with_models_asked(about: ev.RunStarted, steps: list[Step]) -> ev.RunStarted:
    """Keep only the tiers that were asked, since "A → B" would say that the run escalated."""
    reached = {one.to_model for step in steps for one in step.escalations}
    asked = 1 + sum(model in reached for model in about.models[1:])
    if not (spared := about.models[asked:]):
        return about
    caption = f"never escalated to {' or '.join(spared)}"
    return replace(about, models=about.models[:asked], captions=(*about.captions, caption))


def status_words(status: str | None) -> str:
    return "running" if status is None else _STATUS_WORDS.get(status, str(status))


def model_line(about: ev.RunStarted) -> str:
    captions = f" ({'; '.join(about.captions)})" if about.captions else ""
    return " → ".join(about.models) + captions


def replay_label(totals: Totals) -> str:
    if not (totals.replays or totals.nested_replays):
        return ""
    return "partly replayed" if totals.requests or totals.nested_requests else "replayed"


def spend_label(totals: Totals, budget: float | None = None) -> str:
    is_unknown = totals.unpriced or totals.nested_unpriced
    spent = "cost unknown" if is_unknown else format_money(totals.spent + totals.nested)
    if budget is None:
        return spent
    return f"{spent} of {format_dollars(budget)}" if budget else f"{spent}, with no budget left"


def money_notes(totals: Totals) -> list[str]:
    """What a reader must know to interpret the spend."""
    amounts = [
        (totals.assumed, "{} of it assumed, the most that a request with no known bill can cost"),
        (totals.nested, "{} of it by agents inside tools"),
        (totals.replayed + totals.nested_replayed, "replies first cost {}"),
        (max(0, totals.cache_saved), "prompt caching saved {}"),
        (max(0, -totals.cache_saved), "prompt caching cost {} extra"),
        (max(0, totals.saved or 0), "the cascade saved {}"),
        (max(0, -(totals.saved or 0)), "the cascade cost {} extra"),
    ]
    return [text.format(format_money(money)) for money, text in amounts if money]


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 100:
        return f"{seconds:.1f} s"
    for limit, size, unit in ((6000, 60, "minute"), (172_800, 3600, "hour")):
        if seconds < limit:
            return counted(round(seconds / size), unit)
    return counted(round(seconds / 86_400), "day")
