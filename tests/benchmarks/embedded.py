"""The bundled models' answers, speed and memory: `python -m tests.benchmarks.embedded`."""

import argparse
import asyncio
import json
import statistics
import sys
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from cascade_nb import Agent, ModelConfig, events
from cascade_nb.providers.local import unload
from cascade_nb.providers.local.catalogue import find_model
from cascade_nb.providers.local.weights import ensure_weights
from tests.benchmarks import embedded_public as public
from tests.benchmarks.embedded_held_out import HELD_OUT
from tests.benchmarks.embedded_memory import peak_megabytes
from tests.benchmarks.embedded_questions import ACT, ANALYSIS
from tests.benchmarks.embedded_speed import against_release, when_busy
from tests.benchmarks.embedded_steps import TUNING_ANALYSES, TUNING_CHAINS
from tests.benchmarks.embedded_tuning import TUNING
from tests.benchmarks.embedded_tuning_analyses import ANALYSES as MORE_TUNING_ANALYSES
from tests.benchmarks.embedded_unseen import UNSEEN_CHAINS, UNSEEN_TABLES
from tests.benchmarks.embedded_unseen_analyses import ANALYSES as UNSEEN_ANALYSES

#: After this much of an answer, a public case is taken to make no more calls.
PROSE_CHARACTERS = 240


def scored(options, part, cases):
    """The marks of each group. A case is its group, its name and what runs it."""
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    earlier = {tuple(one["case"]): one for one in map(json.loads, lines)}
    marks = defaultdict(list)
    for group, name, run in cases:
        if not (record := earlier.get(key := (options.model, part, name))):
            record = {"case": key, "group": group, **run()}
            print("right" if record["right"] else "WRONG", json.dumps(record), flush=True)
            if options.log:
                with options.log.open("a") as log:
                    print(json.dumps(record), file=log)
        marks[group].append(record["right"])
    for group, some in marks.items():
        print(f"{part}, {group}: {sum(some)} of {len(some)}")
    return marks


def written(options, part, suites):
    """Whether each group of our own questions met its target."""

    def ask(tools, question):
        model = ModelConfig(options.model, "local", max_tokens=600)
        result = Agent(model=model, tools=tools).run_sync(question.text)
        calls = [(r.tool_name, r.arguments, r.state) for r in result.tool_results]
        return {"right": question.is_right(result), "answer": result.content, "calls": calls}

    cases = [
        (question.group, question.text, partial(ask, tools, question))
        for tools, questions in suites
        for question in questions
    ]
    marks = scored(options, part, cases)
    return all(
        statistics.mean(some) >= (0.7 if group == ANALYSIS else 0.8)
        for group, some in marks.items()
        if group != ACT
    )


async def calls_made(model, case, *, forgives_extras):
    """A run ends at its first wrong call. With `forgives_extras`, it also ends once it is right."""
    made, prose = [], []

    def note(event):
        if isinstance(event, events.Replied):
            made.extend((call.name, call.arguments) for call in event.reply.tool_calls)
            prose.clear()
            is_done = forgives_extras and public.is_right(case, made)
            if is_done or not public.are_all_wanted(case, made):
                task.cancel()
        elif isinstance(event, events.TextDelta):
            prose.append(event.text)
            if len(text := "".join(prose)) > PROSE_CHARACTERS and "<tool_call>" not in text:
                task.cancel()

    agent = Agent(model=model, tools=public.tools_of(case))
    task = asyncio.create_task(agent.run(case["question"], max_steps=8, on_event=note))
    with suppress(asyncio.CancelledError):
        await task
    return {"right": public.is_right(case, made), "calls": made}


def public_cases(options, part, half, *, has_recipe=True):
    """With no recipe, the same weights run under their own chat template, without thinking.

    They then tend to repeat a call whose result is so bare, which is not held against them.
    """
    if has_recipe:
        model = ModelConfig(options.model, "local", max_tokens=600)
    else:
        weights = ensure_weights(find_model(options.model), lambda *_: None)
        settings = {"chat_template_kwargs": {"enable_thinking": False}}
        model = ModelConfig(str(weights), "local", max_tokens=600, extra_body=settings)

    def ask(case):
        return asyncio.run(calls_made(model, case, forgives_extras=not has_recipe))

    sample = public.sample(half, options.per_group)
    cases = [(case["group"], case["id"], partial(ask, case)) for case in sample]
    shares = list(map(statistics.mean, scored(options, part, cases).values()))
    return not has_recipe or (statistics.mean(shares) >= 0.85 and min(shares) >= 0.7)


def memory(options, _):
    """A Jupyter server, a kernel with pandas and the model, on one CPU. Linux only."""
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[-1:])
    peaks = peak_megabytes(f"local/{options.model}")
    print("peak MB:", ", ".join(f"{k} {v:.0f}" for k, v in peaks.items()))
    print(f"together {sum(peaks.values()):.0f} MB")
    return sum(peaks.values()) < find_model(options.model).machine_gb * 1000


PARTS = {
    "tuning": partial(
        written, suites=[*TUNING, *TUNING_CHAINS, *TUNING_ANALYSES, *MORE_TUNING_ANALYSES]
    ),
    "held-out": partial(written, suites=HELD_OUT),
    "chains": partial(written, suites=UNSEEN_CHAINS),
    "tables": partial(written, suites=UNSEEN_TABLES),
    "analyses": partial(written, suites=UNSEEN_ANALYSES),
    "public-tuning": partial(public_cases, half="tuning"),
    "public": partial(public_cases, half="scored"),
    "baseline": partial(public_cases, half="scored", has_recipe=False),
    "speed": lambda options, _: against_release(options.model, options.release),
    "busy": lambda options, _: when_busy(options.model),
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="3b", help="3b, 1.7b, 360m or 135m")
    parser.add_argument("--parts", nargs="+", choices=PARTS, required=True)
    parser.add_argument("--per-group", type=int, default=11, help="public cases of each kind")
    parser.add_argument("--log", type=Path, help="keeps each case, so that a run can be resumed")
    parser.add_argument("--release", type=Path, help="a checkout of 0.2.0, for the part speed")
    options = parser.parse_args()
    if "speed" in options.parts and not options.release:
        parser.error("The part speed needs --release.")
    missed = []
    for part in options.parts:
        missed += [] if PARTS[part](options, part) else [part]
        unload()
    sys.exit(f"Missed the target: {', '.join(missed)}" if missed else 0)
