"""`evaluate` and `judge`: how well prompts and models do on cases with known right answers."""

import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.api.tables import blocking
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.job import Job
from cascade_nb.budget.session import Session
from cascade_nb.core.checks import require
from cascade_nb.core.events import Emit
from cascade_nb.core.showing import from_above
from cascade_nb.models.custom import Model
from cascade_nb.operations import certify
from cascade_nb.operations.evaluate.checks import JUDGING, Check, Judge, Judgement, checked_stubs
from cascade_nb.operations.evaluate.evaluation import Evaluation
from cascade_nb.operations.evaluate.testing import Testing
from cascade_nb.replay.settings import Replay
from cascade_nb.toolkits import extras
from cascade_nb.tools.definition import Tool

__all__ = ["Evaluation", "evaluate", "evaluate_async", "judge"]

#: A judge must see a whole turn, with every tool's result.
_LONGEST_TURN = 400_000


async def evaluate_async(
    rows: Any,
    prompt: str | Sequence[str] | Mapping[str, str],
    truth: Any = None,
    models: Any = None,
    output: Any = None,
    *,
    field: str | None = None,
    calls: Any = None,
    check: Check | Sequence[Check] | Mapping[str, Check] | None = None,
    stubs: Mapping[str, Any] | None = None,
    repeats: int | None = None,
    after: Any = None,
    agree: float | None = None,
    certainty: float = 0.95,
    embed: Any = False,
    budget: float | None = None,
    replay: bool | str | os.PathLike[str] | Replay = True,
    concurrency: int = 8,
    sample: int | None = None,
    seed: int | None = None,
    retry_failed: bool = False,
    max_steps: int | None = None,
    variables: Mapping[str, Any] | None = None,
    on_event: Emit | None = None,
    progress: bool = True,
) -> Evaluation:
    """Score prompts and models on cases: by their answers, their tool calls or your own checks.

    `evaluate` waits for the result, with or without `await`. `evaluate_async` is a coroutine.
    A tool that needs approval is denied, unless it has a stub.

    Args:
        rows: The cases, as any table that `Agent.map` takes.
        prompt: A template as in `Agent.map`, a list of them, or a dict of named ones.
        truth: The column of gold labels.
        models: A model or an agent, a list of them, or a dict of named ones. A list within it is
            a cascade. Left out, it is the notebook's default model.
        output: A type for the answer.
        field: The field of the answer that `truth` scores.
        calls: The column of the calls that each case should make, as lists or as text such as
            `status(order=5); refund`.
        check: A function of `(row, result)`, or a dict of named ones. It passes by returning
            `True`, or `None` after its asserts.
        stubs: For each tool named, a value or a function that stands in for its handler.
        repeats: Make this many independent draws of each case.
        after: The column of the `RunResult` that each case goes on from.
        agree: Label the whole table as `Agent.map` does with `agree`, and score those labels.
        certainty: As in `Agent.map`.
        embed: As in `Agent.map`.
        budget: The most dollars that all of it may spend.
        replay: Where replies are stored, for agents that name no place. `False` turns it off.
        concurrency: How many cases run at a time.
        sample: Run only this many cases. With no `seed` they are evenly spaced, and the scores
            have no interval.
        seed: Make the sample a random one.
        retry_failed: Ask again for the cases whose stored replies failed.
        max_steps: The limit on rounds of calls for each case.
        variables: Values for the names in the prompt that are not columns.
        on_event: A function that is called with each event.
        progress: Show a live view in a notebook, or a bar in a terminal.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel, evaluate
        from cascade_nb.testing import call


        def status(order: int) -> str:
            return "sent"


        agent = Agent(model=ScriptedModel([call("status", order=5), "Sent."]), tools=[status])
        cases = [{"question": "Where is order 5?", "wanted": "status(order=5)"}]
        scores = evaluate(cases, "{question}", models=agent, calls="wanted")
        assert list(scores.table.accuracy) == [1]
        ```
    """
    job = Job(dict(locals(), certainty=agree and certainty), on_event)
    certify.refuse_without_agree(agree, certainty, embed)
    extras.require("evaluate", "learn", "pandas", "scipy", "matplotlib")
    if isinstance(prompt, list | tuple):
        prompt = {f"prompt {number}": text for number, text in enumerate(prompt, 1)}
    prompts = prompt if isinstance(prompt, Mapping) else {"prompt": str(prompt or "")}
    require(prompts, "There are no prompts. Give at least one.")
    plans: dict[str, RunPlan] = {}
    owners: dict[object, Model] = {}
    agents = _named(models)
    for given_name, agent in agents:
        agent = agent.replace(replay=replay and (agent.replay or replay))
        plan = agent.plan(max_steps=max_steps, output=output)
        _require_own_replies(agent, plan, owners)
        name = given_name or " → ".join(one.label for one in plan.providers)
        plans[f"{name} #{len(plans) + 1}" if name in plans else name] = plan
    tools = {tool.name: tool for _, agent in agents for tool in _tools_of(agent)}
    stand_ins = checked_stubs(stubs, tools)
    plans = {name: replace(plan, stubs=stand_ins) for name, plan in plans.items()}
    named = {str(name): text for name, text in prompts.items()}
    with Session(budget, name="evaluate's budget", raise_with="budget={dollars}"):
        evaluation: Evaluation = await job.run(functools.partial(Testing.run, named, plans))
    return evaluation


evaluate = blocking(evaluate_async, "evaluate")


def judge(criterion: str, model: Any = None) -> Check:
    """Make a check for `evaluate` that asks a model whether a run meets a criterion.

    The model sees the question, the calls with their results, and the answer. Its requests are
    under the test's budget, and they replay.

    Args:
        criterion: What a good run does. `{column}` is filled from the case.
        model: A model, or an `Agent`. Left out, it is the notebook's default model.

    Example:
        ```python
        from cascade_nb import ScriptedModel, evaluate, judge

        strict = ScriptedModel(['{"reason": "It is curt.", "passed": false}'])
        polite = judge("The answer is polite.", model=strict)
        scores = evaluate([{"q": "Hello"}], "{q}", models=ScriptedModel(["What?"]), check=polite)
        assert list(scores.runs.why) == ["judge: It is curt."]
        ```
    """
    require(isinstance(criterion, str) and criterion.strip(), "judge needs a criterion, as text.")
    agent = _as_agent(model)
    instructions = "\n\n".join(filter(None, [agent.instructions, JUDGING]))
    agent = agent.replace(instructions=instructions, tools=(), max_result_chars=_LONGEST_TURN)
    return Judge(criterion, agent.plan(output=Judgement))


def _as_agent(model: Any) -> Agent:
    if model is None:
        model = ("IPython" in sys.modules and from_above["default_models"]()) or "default"
    return model if isinstance(model, Agent) else Agent(model=model)


def _named(models: Any) -> list[tuple[str, Agent]]:
    if isinstance(models, Mapping):
        named = [(str(name), model) for name, model in models.items()]
    else:
        named = [("", one) for one in (models if isinstance(models, list | tuple) else [models])]
    require(named, "The list of models is empty. Name at least one.")
    return [(name, _as_agent(model)) for name, model in named]


def _tools_of(agent: Agent) -> Iterator[Tool]:
    for tool in agent.tools:
        yield tool
        if isinstance(inner := getattr(tool, "agent", None), Agent):
            yield from _tools_of(inner)


def _require_own_replies(agent: Agent, plan: RunPlan, owners: dict[object, Model]) -> None:
    """Two of a user's models that the store cannot tell apart would tie, on the first's replies."""
    models = agent.model if isinstance(agent.model, list | tuple) else [agent.model]
    for model, provider in zip(models, plan.providers, strict=True):
        if isinstance(model, Model) and plan.store and provider.replayable:
            first = owners.setdefault((provider.identity, plan.opening(()).digest), model)
            require(
                first is model,
                f"Two {type(model).__name__} objects would share their stored replies, and so tie. "
                "Give each its own label or version.",
            )
