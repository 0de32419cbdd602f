"""`--map`: from the magic's flags to a call of `Agent.map` or `evaluate`."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.api.evaluation import Evaluation, evaluate_async
from cascade_nb.batch.fields import OutputField, bare
from cascade_nb.batch.record import unfilled_system
from cascade_nb.core.events import Emit, Notice
from cascade_nb.notebook.magic.flags import FLAGS, MagicError, Options, merged
from cascade_nb.notebook.magic.question import Question
from cascade_nb.notebook.magic.resolve import Resolver, names
from cascade_nb.notebook.magic.table_flags import TABLE_FLAGS
from cascade_nb.values.prompt import PromptValues
from cascade_nb.values.template import fill

Start = Callable[..., Awaitable[Any]]


def _check_flags(options: Options) -> None:
    if "chat" in options:
        raise MagicError("--map runs each row by itself, so it cannot be part of a --chat.")
    if "cells" in options:
        raise MagicError("--map sends each row by itself, so it cannot take --cells.")
    if "raw" in options:
        raise MagicError("--map fills {column} in the prompt, so it cannot be --raw.")
    if options.get("out") == options["map"].split(".")[0]:
        raise MagicError(
            f"--out would replace {options['out']!r}, the input, with the answers alone. "
            "Give another name. With --join, the result has the input's columns too."
        )


def batch_start(
    question: Question, agent: Agent, resolver: Resolver, namespace: Mapping[str, Any]
) -> Start:
    """What runs the batch, given `on_event`, `output` and `max_steps`."""
    options = dict(question.options)
    _check_flags(options)
    _check_system(options, namespace, agent.max_result_chars)
    if len(question.typed) > 1 and not options.keys() & {"sample", "agree"}:
        options.pop("seed", None)  # `continue` has dropped the sample that it was for.
    given = {flag.name: options[flag.name] for flag in TABLE_FLAGS if flag.name in options}
    given |= {"rows": _table(given.pop("map"), resolver), "prompt": question.prompt or ""}
    chosen_by = next((name for name in _OPERATIONS if name in given), None)
    start = _OPERATIONS[chosen_by](given, options, agent, resolver) if chosen_by else agent.map
    for name in sorted(given.keys() - inspect.signature(start).parameters.keys()):
        if any(name in typed for typed in question.typed):  # A default applies only where it can.
            why = (
                f"cannot go with --{chosen_by}"
                if chosen_by
                else "needs --truth, --calls or --check"
            )
            raise MagicError(f"{FLAGS[name].spelling} {why}.")
        del given[name]
    if "flatten" in given and "flatten" in question.typed[-1]:
        kind = resolver.output_type(options["output"]) if "output" in options else str
        if OutputField((), kind).choices or bare(kind) in (str, int, float):
            raise MagicError("--flatten needs --output, with a type that has fields to spread.")
    note = _note_on_sample(question, namespace.get(options.get("out", "")))

    async def run(on_event: Emit, **shared: Any) -> Any:
        if note:
            on_event(Notice(note, warning=True))
        if "system" in options:
            unfilled_system.set((agent.instructions or "", options["system"]))
        return await start(on_event=on_event, variables=namespace, **given, **shared)

    return run


def _scoring(given: Options, options: Options, agent: Agent, resolver: Resolver) -> Start:
    """Puts the values of the variables that the flags name into `given`."""
    if "step" in options:
        raise MagicError("A test asks for no approval, so it cannot take --step.")
    if options.keys() & {"calls", "stubs"}:  # Unlike other batches, it needs the notebook's tools.
        base = resolver.variable("agent", options["agent"]) if "agent" in options else None
        agent = agent.replace(tools=resolver.tools(merged(options, {"map": None}), base))
    if "check" in given:
        checks = {name: resolver.variable("check", name) for name in names(given["check"])}
        given["check"] = {
            name: check
            for variable, value in checks.items()
            for name, check in (value if isinstance(value, Mapping) else {variable: value}).items()
        }
    if "stubs" in given:
        given["stubs"] = resolver.variable("stubs", given["stubs"])
    if "prompts" in given:
        prompts = {name: resolver.variable("prompts", name) for name in names(given.pop("prompts"))}
        if odd := [name for name, text in prompts.items() if not isinstance(text, str)]:
            raise MagicError(f"--prompts takes variables that hold text, and {odd[0]!r} does not.")
        given["prompt"] = ({"this cell": given["prompt"]} if given["prompt"] else {}) | prompts
    models: Any = [agent]
    if given.pop("compare", None) and (rivals := rivals_of(options, agent, resolver)):
        has_agents = any(is_agent for _, is_agent in rivals.values())
        agents = {name: rival for name, (rival, _) in rivals.items()}
        models = agents if has_agents else list(agents.values())
    return functools.partial(evaluate_async, models=models, replay=agent.replay)


#: The flags that choose an operation other than `Agent.map`, and what prepares its call.
_OPERATIONS = dict.fromkeys(("truth", "calls", "check"), _scoring)


def rivals_of(options: Options, agent: Agent, resolver: Resolver) -> dict[str, tuple[Agent, bool]]:
    compared = names(options.get("compare") or "")
    return {name: _rival(name, options, agent, resolver) for name in compared}


def _rival(name: str, options: Options, agent: Agent, resolver: Resolver) -> tuple[Agent, bool]:
    """The agent for one name in `--compare`, and whether that variable holds an agent."""
    try:
        value = resolver.variable("compare", name)
    except MagicError:
        value = None
    if isinstance(value, Agent):
        own = resolver.agent(merged(options, {"agent": name}) | {"agent": name})
        return own.replace(replay=own.replay if value.replay else agent.replay), True
    if isinstance(value, str) and re.search(r"[\s{]", value.strip()):
        raise MagicError(f"{name!r} holds a prompt, not a model. Compare prompts with --prompts.")
    return agent.replace(model=resolver.agent(options | {"model": name}).model), False


def _table(name: str, resolver: Resolver) -> Any:
    readers = {"csv": "read_csv", "xlsx": "read_excel", "parquet": "read_parquet"}
    reader = readers.get(name.rpartition(".")[2].lower()) if "." in name else None
    if reader or not all(part.isidentifier() for part in name.split(".")):
        value = f"pd.{reader}({name!r})" if reader else name
        raise MagicError(
            f"--map takes a variable's name. Run `rows = {value}` first, and write `--map rows`."
        )
    return resolver.variable("map", name)


def _note_on_sample(question: Question, replaced: Any) -> str:
    """A sample that takes the place of a larger result must say so."""
    attrs = getattr(replaced.table if isinstance(replaced, Evaluation) else replaced, "attrs", {})
    record: Any = attrs.get("cascade", {}) if isinstance(attrs, Mapping) else {}
    rows, sample = record.get("counts", record).get("rows", 0), question.options.get("sample")
    if not sample or rows <= sample:
        return ""
    return (
        f"{question.options['out']} held {rows:,} rows, and now holds only this sample. To get the "
        f"rest back, run `{question.continuing()}` once the sample is complete. Stored replies "
        "are not paid for again."
    )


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
