"""`--map` and `--truth`: the magic's side of a batch."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.api.evaluation import Evaluation, evaluate_async
from cascade_nb.core.result import RunResult
from cascade_nb.display.batch import BatchReport
from cascade_nb.display.evaluation import EvaluationReport
from cascade_nb.notebook.magic.flags import FLAGS, MagicError, Options
from cascade_nb.notebook.magic.question import Question
from cascade_nb.notebook.magic.resolve import Resolver, names
from cascade_nb.values.prompt import PromptValues
from cascade_nb.values.template import fill

_SHARED_ARGUMENTS = ("concurrency", "sample", "seed", "retry_failed")
_MAP_ARGUMENTS = (*_SHARED_ARGUMENTS, "details", "repeats", "flatten", "agree", "certainty")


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
    elif options.get("out") == options["map"].split(".")[0]:
        raise MagicError(
            f"--out would replace {options['out']!r}, the input, with the answers alone. "
            "Give another name, and join the two afterwards."
        )
    elif "compare" in options and "truth" not in options:
        raise MagicError("--compare scores models, so it needs --truth COLUMN.")
    elif "truth" in options and (clash := options.keys() & {"repeats", "agree"}):
        raise MagicError(f"--truth asks each row once, so it cannot go with --{min(clash)}.")


def batch_start(
    question: Question, agent: Agent, resolver: Resolver, namespace: Mapping[str, Any]
) -> Callable[..., Awaitable[Any]]:
    """What runs the batch, given `on_event`, `output` and `max_steps`."""
    options = dict(question.options)
    check_batch_flags(options)  # `continue` may have added some.
    _check_system(options, namespace, agent.max_result_chars)
    if len(question.typed) > 1 and not options.keys() & {"sample", "agree"}:
        options.pop("seed", None)  # `continue` has dropped the sample that it was for.
    start: Callable[..., Awaitable[Any]] = agent.map
    if "truth" in options:
        agents = [
            agent.replace(model=resolver.agent(options | {"model": name}).model)
            for name in names(options.get("compare", ""))
        ]
        start = functools.partial(
            evaluate_async, truth=options["truth"], models=agents or [agent], replay=agent.replay
        )
    arguments = _SHARED_ARGUMENTS if "truth" in options else _MAP_ARGUMENTS
    return functools.partial(
        start,
        resolver.variable("map", options["map"]),
        question.prompt or "",
        variables=namespace,
        **{name: options[name] for name in arguments if name in options},
    )


def _check_system(options: Options, namespace: Mapping[str, Any], limit: int) -> None:
    values = PromptValues(limit)
    fill(options.get("system", ""), namespace, values.show)
    if values.portions:
        raise MagicError(
            f"Every row would get only part of a value in --system ({values.portions[0]}), so "
            "nothing was sent. Raise --max-result-chars, or shorten it."
        )


def batch_report(options: Options) -> BatchReport:
    return EvaluationReport() if "truth" in options else BatchReport()


def is_finished(question: Question, outcome: Any) -> bool:
    """Whether `%cascade continue` would have nothing to do."""
    if isinstance(outcome, Evaluation):
        is_done = not any(one.unfinished or one.failed for one in outcome.trials)
    else:
        is_done = set(outcome["status"]) <= {"completed", "skipped"}
    return is_done and "sample" not in question.options


def holds_no_work(outcome: Any) -> bool:
    """Whether an error or a stop came before any answer, so that `--out` is better left alone."""
    if isinstance(outcome, RunResult):
        return False
    if isinstance(outcome, Evaluation):
        return not outcome.finished
    record = getattr(outcome, "attrs", {}).get("cascade")
    return not record or (record["ended_by"] in ("failed", "stopped") and not record["served_as"])


class LeftBatches:
    """The batches that have rows left, which later questions must not make `continue` forget."""

    def __init__(self) -> None:
        self._by_frame: dict[str, Question] = {}

    def note(self, question: Question, outcome: Any) -> None:
        frame = question.options["map"]
        if is_finished(question, outcome):
            self._by_frame.pop(frame, None)
        elif frame not in self._by_frame or not holds_no_work(outcome):
            self._by_frame[frame] = question

    def named(self, flags: Options) -> Question | None:
        """The one that `%cascade continue --map DF` asks for."""
        return self._by_frame.get(flags.get("map", ""))

    def reminder(self) -> str:
        """With a leading space, or empty."""
        return "".join(
            f" The batch on {frame} has rows left: `%cascade continue --map {frame}` carries on."
            for frame in self._by_frame
        )


def check_resumable(question: Question) -> None:
    if "no_replay" in question.options:
        raise MagicError(
            "A batch goes on through the replay store, and this one ran with --no-replay. "
            "Map the rows whose status is not 'completed' instead."
        )
