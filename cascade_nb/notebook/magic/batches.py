"""`--map`: from the magic's flags to a call of `Agent.map` or `evaluate`."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.api.evaluation import evaluate_async
from cascade_nb.notebook.magic.flags import FLAGS, MagicError, Options
from cascade_nb.notebook.magic.question import Question
from cascade_nb.notebook.magic.resolve import Resolver, names
from cascade_nb.notebook.magic.table_flags import TABLE_FLAGS
from cascade_nb.values.prompt import PromptValues
from cascade_nb.values.template import fill


def check_batch_flags(options: Options) -> None:
    """For every question, with or without `--map`."""
    if "map" not in options:
        for flag in TABLE_FLAGS:
            if flag.name in options and not flag.lasting:
                raise MagicError(f"{FLAGS[flag.name].spelling} needs --map DF.")
    elif "chat" in options:
        raise MagicError("--map runs each row by itself, so it cannot be part of a --chat.")
    elif "raw" in options:
        raise MagicError("--map fills {column} in the prompt, so it cannot be --raw.")
    elif options.get("out") == options["map"].split(".")[0]:
        raise MagicError(
            f"--out would replace {options['out']!r}, the input, with the answers alone. "
            "Give another name, and join the two afterwards."
        )
    elif "compare" in options and "truth" not in options:
        raise MagicError("--compare scores models, so it needs --truth COLUMN.")


def batch_start(
    question: Question, agent: Agent, resolver: Resolver, namespace: Mapping[str, Any]
) -> Callable[..., Awaitable[Any]]:
    """What runs the batch, given `on_event`, `output` and `max_steps`."""
    options = dict(question.options)
    check_batch_flags(options)  # `continue` may have added some.
    _check_system(options, namespace, agent.max_result_chars)
    if len(question.typed) > 1 and not options.keys() & {"sample", "agree"}:
        options.pop("seed", None)  # `continue` has dropped the sample that it was for.
    given = {flag.name: options[flag.name] for flag in TABLE_FLAGS if flag.name in options}
    rows = resolver.variable("map", given.pop("map"))
    start: Callable[..., Awaitable[Any]] = agent.map
    if "truth" in given:
        agents = [
            agent.replace(model=resolver.agent(options | {"model": name}).model)
            for name in names(given.pop("compare", ""))
        ]
        start = functools.partial(evaluate_async, models=agents or [agent], replay=agent.replay)
    for name in sorted(given.keys() - inspect.signature(start).parameters.keys()):
        if any(name in typed for typed in question.typed):  # A default applies only where it can.
            raise MagicError(f"{FLAGS[name].spelling} cannot go with --truth.")
        del given[name]
    return functools.partial(start, rows, question.prompt or "", variables=namespace, **given)


def _check_system(options: Options, namespace: Mapping[str, Any], limit: int) -> None:
    values = PromptValues(limit)
    fill(options.get("system", ""), namespace, values.show)
    if values.portions:
        raise MagicError(
            f"Every row would get only part of a value in --system ({values.portions[0]}), so "
            "nothing was sent. Raise --max-result-chars, or shorten it."
        )


def check_resumable(question: Question) -> None:
    if "no_replay" in question.options:
        raise MagicError(
            "A batch goes on through the replay store, and this one ran with --no-replay. "
            "Map the rows whose status is not 'completed' instead."
        )
