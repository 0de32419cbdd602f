"""`check`: a few small live runs that show whether a model works from here."""

import html
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from cascade_nb.api.agent import Agent
from cascade_nb.budget.session import Session
from cascade_nb.core.content import File
from cascade_nb.core.events import Emit, Event, Notice
from cascade_nb.core.money import format_dollars, from_dollars
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import one_line, printable
from cascade_nb.exceptions import CascadeError, ProviderConfigurationError, ProviderExecutionError
from cascade_nb.models.config import ModelConfig, parse_model
from cascade_nb.models.registry import ModelLike, provider_for

BUDGET = 0.05
_QUESTION = "What is the temperature in Oslo?"
_VERDICTS = {True: "passed", False: "failed", None: "not tried"}
_COLOURS = {
    True: "--jp-success-color1, green",
    False: "--jp-error-color1, red",
    None: "--none, gray",
}


class Row(NamedTuple):
    check: str
    #: None for a check that could not be tried.
    passed: bool | None
    why_not: str = ""


@dataclass(frozen=True)
class CheckResult:
    model: str
    rows: tuple[Row, ...]
    cost: float
    budget: float
    warnings: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return all(row.passed for row in self.rows)

    @property
    def _summary(self) -> str:
        count = sum(row.passed is True for row in self.rows)
        spent = f"{format_dollars(self.cost)} of {format_dollars(self.budget)}"
        return f"{self.model}: {count} of {len(self.rows)} checks passed, for {spent}."

    def __repr__(self) -> str:
        width = max(len(row.check) for row in self.rows)
        lines = [
            f"{r.check:{width}}  {_VERDICTS[r.passed]:9}  {r.why_not}".rstrip() for r in self.rows
        ]
        return printable("\n".join([self._summary, *lines, *self.warnings]))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        def cell(text: str, tag: str = "td", style: str = "") -> str:
            style = f"text-align:left;vertical-align:top;{style}"
            return f'<{tag} style="{style}">{html.escape(printable(text))}</{tag}>'

        rows = ["".join(cell(name, "th") for name in ("Check", "Result", "Why not"))]
        for row in self.rows:
            style = f"white-space:nowrap;font-weight:600;color:var({_COLOURS[row.passed]})"
            name = cell(row.check, style="white-space:nowrap")
            rows.append(name + cell(_VERDICTS[row.passed], style=style) + cell(row.why_not))
        lines = "".join(f"<tr>{row}</tr>" for row in rows)
        table = f'<table style="margin-left:0;table-layout:auto">{lines}</table>'
        body = cell(self._summary, "p") + table + "".join(cell(w, "p") for w in self.warnings)
        # Two dollar signs would be read as mathematics.
        page = f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
        return {"text/plain": repr(self), "text/html": page}


class _NotTried(Exception):
    pass


def get_temperature(city: Literal["Oslo", "Lima"]) -> str:
    """Get the current temperature of a city."""
    return f"The temperature in {city} is {17 if city == 'Oslo' else 31} degrees."


class _Trials:
    """Each trial returns what went wrong, or "" if nothing did."""

    def __init__(self, model: ModelLike, on_event: Emit) -> None:
        self._agent, self._on_event = Agent(model=model), on_event
        self._earlier: RunResult | None = None

    async def _run(self, prompt: Any, agent: Agent | None = None, **options: Any) -> RunResult:
        result = await (agent or self._agent).run(prompt, on_event=self._on_event, **options)
        if result.status == "budget":
            raise _NotTried(result.reason)
        return result

    async def loop(self) -> str:
        result = self._earlier = await self._run(_QUESTION, tools=[get_temperature], max_steps=3)
        return _without_call(result) or _unless(result, "completed", "17")

    async def wrap_up(self) -> str:
        result = await self._run(_QUESTION, tools=[get_temperature], max_steps=1)
        return _without_call(result) or _unless(result, "max_iterations", "17")

    async def typed_answer(self) -> str:
        import pydantic

        kind = pydantic.create_model("Reading", city=(str, ...), degrees=(int, ...))
        result = await self._run("It is 31 degrees in Lima. Give that reading.", output=kind)
        return _unless(result, "completed", "31")

    async def follow_up(self) -> str:
        # Other instructions and no tools: a change that some services refuse after thinking.
        earlier = self._earlier or await self._run("I am in Oslo. Say hello.")
        agent = self._agent.replace(instructions="Answer in a few words.")
        result = await self._run("Which city did I mention?", agent, after=earlier)
        return _unless(result, "completed", "oslo")

    async def image(self) -> str:
        from PIL import Image

        if provider_for(self._agent.model).vision is False:  # type: ignore[arg-type]
            raise _NotTried("This model cannot see images.")
        square = File(Image.new("RGB", (128, 128), "#00b000"))
        result = await self._run([square, "What colour is this image? Answer in one word."])
        return _unless(result, "completed", "green")


def _without_call(result: RunResult) -> str:
    if any(one.state == "ok" for one in result.tool_results):
        return ""
    if result.tool_results:
        return f"Its call failed: {result.tool_results[0].error}"
    return result.reason or f"It called no tool, and said: {one_line(result.content, 120)}"


def _unless(result: RunResult, status: str, word: str) -> str:
    if result.status != status or not result.content:
        return result.reason or f"The run ended as {result.status}."
    if word not in result.content.lower():
        return f"The answer lacks {word!r}: {one_line(result.content, 120)}"
    return ""


def _thrifty(model: ModelLike, budget: float) -> ModelLike:
    """Little thinking, and an output limit that leaves a dear model room for a loop."""
    config = parse_model(model) if isinstance(model, str) else model
    if not isinstance(config, ModelConfig):
        return model
    if config.effort is None and config.profile.thinks and config.profile.efforts:
        config = replace(config, effort="low")
    price = provider_for(config).price
    if price and (rate := price.tiers[0][1].output):
        return replace(
            config, max_tokens=min(config.max_tokens, max(256, from_dollars(budget) // 6 // rate))
        )
    return config


async def _rows(model: ModelLike, on_event: Emit) -> list[Row]:
    trials, rows, is_hopeless = _Trials(model, on_event), list[Row](), False
    named: dict[str, Callable[[], Awaitable[str]]] = {
        "tool loop": trials.loop,
        "wrap-up": trials.wrap_up,
        "typed answer": trials.typed_answer,
        "follow-up": trials.follow_up,
        "image": trials.image,
    }
    for name, trial in named.items():
        if is_hopeless:
            rows.append(Row(name, None, "It would fail in the same way."))
            continue
        try:
            problem = await trial()
            rows.append(Row(name, not problem, problem))
        except _NotTried as reason:
            rows.append(Row(name, None, str(reason)))
        except CascadeError as error:
            rows.append(Row(name, False, str(error)))
            is_unanswered = isinstance(error, ProviderExecutionError) and not error.status_code
            is_hopeless = len(rows) == 1 and (
                is_unanswered or isinstance(error, ProviderConfigurationError)
            )
    return rows


async def check(agent: Agent, budget: float = BUDGET, on_event: Emit | None = None) -> CheckResult:
    """Try each of the agent's models live. Its tools, instructions and store play no part."""
    models: Any = agent.model if isinstance(agent.model, list | tuple) else [agent.model]
    labels = [provider_for(model).label for model in models]
    rows: list[Row] = []
    warnings: dict[str, None] = {}

    def listen(event: Event) -> None:
        if isinstance(event, Notice) and event.warning:
            warnings[event.text] = None
        if on_event:
            on_event(event)

    with Session(budget, name="the check's budget", raise_with="--budget {dollars}") as session:
        for model, label in zip(models, labels, strict=True):
            prefix = f"{label}: " if len(models) > 1 else ""
            found = await _rows(_thrifty(model, budget), listen)
            rows += [row._replace(check=prefix + row.check) for row in found]
    cost = session.summary()["cost"]
    return CheckResult(", ".join(labels), tuple(rows), cost, budget, tuple(warnings))
