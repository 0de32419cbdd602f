"""The default model's accuracy, prompt reuse and memory: `python -m tests.benchmarks.embedded`."""

import argparse
import enum
import os
import re
import statistics
import time
from typing import Literal
from unittest import mock

import psutil
import pydantic

from cascade_nb import Agent
from cascade_nb.models.local import completion, recipe
from cascade_nb.providers.local import unload
from tests.benchmarks.embedded_memory import peak_megabytes
from tests.benchmarks.embedded_questions import HELD_OUT, PENGUINS, TUNING


def accuracy(model, name, tools, questions):
    agent, verdicts, seconds = Agent(model=model, tools=tools), [], []
    for question in questions:
        result = agent.run_sync(question.text)
        ran = {r.tool_name for r in result.tool_results}
        is_right = bool(re.search(question.answer, result.content, re.IGNORECASE))
        # The right name from the wrong table is luck.
        is_right &= question.argument in str([r.arguments for r in result.tool_results])
        verdicts.append(is_right and ran == {question.tool} - {None})
        seconds.append(result.latency_ms / 1000)
        mark = "right" if verdicts[-1] else "WRONG"
        print(f"  {mark} {seconds[-1]:3.0f} s {question.text} {sorted(ran)} {result.content!r}")
    with_tool = [v for v, q in zip(verdicts, questions, strict=True) if q.tool]
    without = [v for v, q in zip(verdicts, questions, strict=True) if not q.tool]
    print(
        f"{name}: {sum(with_tool)} of {len(with_tool)} with a tool, "
        f"{sum(without)} of {len(without)} with none; first run {seconds[0]:.0f} s, "
        f"median with a tool {statistics.median(seconds[: len(with_tool)]):.0f} s"
    )


def prefill(model):
    """Compare what the server computed with the longest prefix that it had been sent before."""
    prompts, tokenize, generate = [], completion._tokenize, recipe.generate

    async def keeping(client, prompt):
        prompts.append(await tokenize(client, prompt))
        return prompts[-1]

    async def reporting(*args, **settings):
        made = await generate(*args, **settings)
        *earlier, tokens = prompts
        seen = max((len(os.path.commonprefix([tokens, old])) for old in earlier), default=0)
        cached = made.usage.cache_read_tokens
        step = "answer" if settings["id_slot"] == recipe.ANSWER_SLOT else "tools "
        print(
            f"  {step} prompt {len(tokens):3}, seen before {seen:3}, "
            f"prefilled {len(tokens) - cached:3}, of which seen {max(0, seen - cached)}"
        )
        return made

    unload()
    tools, questions = TUNING
    with (
        mock.patch.object(completion, "_tokenize", keeping),
        mock.patch.object(recipe, "generate", reporting),
    ):
        for question in (questions[0], questions[6]):
            print(question.text)
            Agent(model=model, tools=tools).run_sync(question.text)


Species = enum.StrEnum("Species", {name: name for name in PENGUINS.species})


class Label(pydantic.BaseModel):
    species: Species
    sex: Literal["male", "female"]


def labels(model):
    rows = PENGUINS.dropna().sample(30, random_state=0)
    started = time.perf_counter()
    made = Agent(model=model).map_sync(rows, "A {sex} {species} penguin on {island}.", Label)
    valid = (made.status == "completed").sum()
    right = ((made.species == rows.species) & (made.sex == rows.sex)).sum()
    print(f"labels: {valid} of 30 valid, {right} right, {time.perf_counter() - started:.0f} s")


def memory(model):
    """A Jupyter server, a kernel with pandas and the model, on one CPU. Linux only."""
    unload()
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[-1:])
    peaks = peak_megabytes(model)
    print("peak MB:", ", ".join(f"{k} {v:.0f}" for k, v in peaks.items()))
    print(f"together {sum(peaks.values()):.0f} MB")


PARTS = {
    "prefill": prefill,
    "tuning": lambda model: accuracy(model, "tuning", *TUNING),
    "held-out": lambda model: accuracy(model, "held out", *HELD_OUT),
    "labels": labels,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options.model)
