"""`evaluate`: which prompt and model label best, against gold labels."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.api.tables import blocking
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.job import Job
from cascade_nb.budget.session import Session
from cascade_nb.core.checks import require
from cascade_nb.core.events import Emit
from cascade_nb.operations.evaluate.evaluation import Evaluation
from cascade_nb.operations.evaluate.trials import score
from cascade_nb.replay.access import Replay
from cascade_nb.toolkits import extras

__all__ = ["Evaluation", "evaluate", "evaluate_async"]


async def evaluate_async(
    rows: Any,
    prompt: str | Mapping[str, str],
    truth: Any,
    models: Any = "default",
    output: Any = None,
    *,
    field: str | None = None,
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
    """Score each prompt on each model against the gold labels in the column `truth`.

    `prompt` is a template as in `Agent.map`, or a dict of named ones. `models` is a list of models
    or agents, or a dict of named ones; a list within it is a cascade. `output` is the answer's
    type, and `field` the part of it to score. One `budget` covers it all, and replies replay.
    `sample`, `seed`, `concurrency`, `retry_failed` and `variables` are as in `Agent.map`.

    `evaluate` waits for the result, with or without `await`. `evaluate_async` is a coroutine.
    """
    job = Job(dict(locals()), on_event)
    extras.require("evaluate", "learn", "pandas", "scipy", "matplotlib")
    prompts = prompt if isinstance(prompt, Mapping) else {"prompt": prompt}
    require(prompts, "The dict of prompts is empty. Give at least one.")
    plans: dict[str, RunPlan] = {}
    for given_name, model in _named(models):
        agent = model if isinstance(model, Agent) else Agent(model=model)
        agent = agent.replace(replay=replay and (agent.replay or replay))
        plan = agent.plan(max_steps=max_steps, output=output)
        name = given_name or " → ".join(one.label for one in plan.providers)
        plans[f"{name} #{len(plans) + 1}" if name in plans else name] = plan
    named = {str(name): text for name, text in prompts.items()}
    with Session(budget, name="evaluate's budget", raise_with="budget={dollars}"):
        evaluation: Evaluation = await job.run(functools.partial(score, rows, named, plans))
    return evaluation


evaluate = blocking(evaluate_async, "evaluate")


def _named(models: Any) -> list[tuple[str, Any]]:
    if isinstance(models, Mapping):
        named = [(str(name), model) for name, model in models.items()]
    else:
        named = [("", one) for one in (models if isinstance(models, list | tuple) else [models])]
    require(named, "The list of models is empty. Name at least one.")
    return named
