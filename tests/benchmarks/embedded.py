"""The bundled models' answers, speed and memory: `python -m tests.benchmarks.embedded`."""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import psutil

from cascade_nb import Agent, ModelConfig
from cascade_nb.providers.local import attempt, completion, unload
from cascade_nb.providers.local.catalogue import find_model
from cascade_nb.providers.local.machine import thread_count
from cascade_nb.providers.local.weights import ensure_weights
from tests.benchmarks.embedded_held_out import HELD_OUT
from tests.benchmarks.embedded_memory import high_water, peak_megabytes
from tests.benchmarks.embedded_questions import ACT, DECLINES, GROUPS, ONE
from tests.benchmarks.embedded_tuning import TUNING

TARGET = 0.8


def ask(size, tools, question):
    model = ModelConfig(size, "local", max_tokens=300)
    result = Agent(model=model, tools=tools).run_sync(question.text)
    mark = "right" if question.is_right(result) else "WRONG"
    print(f"  {mark} {result.latency_ms / 1000:3.0f} s {question.text} {result.content!r}")
    print(f"      {[(r.tool_name, r.arguments, r.state) for r in result.tool_results]}", flush=True)
    return result


def accuracy(size, suites):
    """Whether each group met the target, and no fact was given without a call."""
    verdicts, unfounded = defaultdict(list), 0
    with counting_reads() as reads:
        for tools, questions in suites:
            for question in questions:
                result = ask(size, tools, question)
                verdicts[question.group].append(question.is_right(result))
                has_result = any(r.state == "ok" for r in result.tool_results)
                declines = re.search(DECLINES, result.content, re.IGNORECASE)
                unfounded += bool(question.needs and not has_result and not declines)
    for group in GROUPS:
        print(f"{group}: {sum(verdicts[group])} of {len(verdicts[group])}")
    print(f"answers about the data with no call that succeeded: {unfounded}")
    print("prompt tokens:", ", ".join(f"{count:,} {kind}" for kind, count in reads.items()))
    shares = [statistics.mean(marks) for group, marks in verdicts.items() if group != ACT]
    return min(shares) >= TARGET and not unfounded


@contextmanager
def counting_reads():
    """Compare what the server computed with the longest prefix that it had been sent before."""
    prompts, tokenize, generate = [], completion._tokenize, attempt.generate
    reads = {"sent": 0, "read": 0, "read again": 0}

    async def keeping(client, prompt):
        prompts.append(await tokenize(client, prompt))
        return prompts[-1]

    async def counting(*args, **settings):
        made = await generate(*args, **settings)
        *earlier, tokens = prompts
        seen = max((len(os.path.commonprefix([tokens, old])) for old in earlier), default=0)
        reads["sent"] += len(tokens)
        reads["read"] += len(tokens) - made.usage.cache_read_tokens
        reads["read again"] += max(0, seen - made.usage.cache_read_tokens)
        return made

    with (
        mock.patch.object(completion, "_tokenize", keeping),
        mock.patch.object(attempt, "generate", counting),
    ):
        yield reads


def speed(size):
    """From a cache that holds the weights alone. Linux only."""
    weights = ensure_weights(find_model(size), lambda *_: None)
    tools, questions = HELD_OUT[0]
    first, *rest = [question for question in questions if question.group == ONE]
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, XDG_CACHE_HOME=cache):
        Path(cache, "cascade-nb").mkdir()
        Path(cache, "cascade-nb", weights.name).symlink_to(weights)
        for start in ("the very first answer", "the first answer of a later process"):
            unload()
            began = time.perf_counter()
            ask(size, tools, first)
            print(f"{start}: {time.perf_counter() - began:.0f} s")
        warm = [ask(size, tools, question).latency_ms / 1000 for question in rest]
        [worker] = psutil.Process().children()
        print(f"one call, warm: at most {max(warm):.0f} s on {thread_count()} threads")
        print(f"the model's peak memory: {high_water(worker):.0f} MB")
        unload()
    return max(warm) < 15


def memory(size):
    """A Jupyter server, a kernel with pandas and the model, on one CPU. Linux only."""
    unload()
    psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[-1:])
    peaks = peak_megabytes(f"local/{size}")
    print("peak MB:", ", ".join(f"{k} {v:.0f}" for k, v in peaks.items()))
    print(f"together {sum(peaks.values()):.0f} MB")
    return sum(peaks.values()) < find_model(size).machine_gb * 1000


PARTS = {
    "tuning": lambda size: accuracy(size, TUNING),
    "held-out": lambda size: accuracy(size, HELD_OUT),
    "speed": speed,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="3b", help="3b, 1.7b, 360m or 135m")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    missed = [part for part in options.parts if not PARTS[part](options.model)]
    sys.exit(f"Missed the target: {', '.join(missed)}" if missed else 0)
