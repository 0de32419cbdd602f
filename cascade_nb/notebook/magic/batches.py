"""`--map`: the magic's side of a batch."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.notebook.magic.flags import FLAGS, MagicError, Options
from cascade_nb.notebook.magic.question import Question
from cascade_nb.notebook.magic.resolve import Resolver

_MAP_ARGUMENTS = (
    "concurrency",
    "sample",
    "seed",
    "details",
    "repeats",
    "retry_failed",
    "flatten",
    "agree",
    "certainty",
)


def check_batch_flags(options: Options) -> None:
    """For every question, with or without `--map`."""
    if "map" not in options:
        for name in (*_MAP_ARGUMENTS, "truth", "compare"):
            if name in options and not FLAGS[name].lasting:
                raise MagicError(f"{FLAGS[name].spelling} needs --map DF.")
    elif "chat" in options:
        raise MagicError("--map runs each row by itself, so it cannot be part of a --chat.")
    elif "raw" in options:
        raise MagicError("--map fills {column} in the prompt, so it cannot be --raw.")


def batch_start(
    question: Question, agent: Agent, resolver: Resolver, namespace: Mapping[str, Any]
) -> Callable[..., Awaitable[Any]]:
    """What runs the batch, given `on_event`, `output` and `max_steps`."""
    options = question.options
    return functools.partial(
        agent.map,
        resolver.variable("map", options["map"]),
        question.prompt or "",
        variables=namespace,
        **{name: options[name] for name in _MAP_ARGUMENTS if name in options},
    )


def is_finished(question: Question, outcome: Any) -> bool:
    """Whether `%cascade continue` would have nothing to do."""
    is_done = outcome["status"].isin(["completed", "skipped"]).all()
    return bool(is_done) and "sample" not in question.options


def check_resumable(question: Question) -> None:
    if "no_replay" in question.options:
        raise MagicError(
            "A batch goes on through the replay store, and this one ran with --no-replay. "
            "Map the rows whose status is not 'completed' instead."
        )
