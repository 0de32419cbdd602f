"""What a replay hit costs as the store fills, and how the store grows with a run."""

import asyncio
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

from cascade_nb import Agent
from cascade_nb.core.text import digest
from cascade_nb.replay.recording import export_recording
from cascade_nb.replay.store import store_at
from tests.benchmarks.loopback import loopback
from tests.benchmarks.measure import judge, lookup, model

HITS = 100


async def filled(url, path, count):
    agent, store = Agent(model=model(url, "echo-0"), replay=path), store_at(path)
    for number in range(HITS):
        await agent.run(f"Question {number}")
    sample = store.entries()[0]
    store.add(sample._replace(key=digest(number)) for number in range(count - HITS))
    return agent


async def hit_ms(agent):
    started = time.perf_counter()
    for number in range(HITS):
        assert (await agent.run(f"Question {number}")).replayed
    return (time.perf_counter() - started) * 1000 / HITS


def export_cost(path):
    """The milliseconds and the peak kilobytes of exporting the replies that were used."""
    times = []
    for turn in range(7):
        started = time.perf_counter()
        export_recording(store_at(path), path.with_suffix(f".{turn}.jsonl"), only_used=True)
        times.append((time.perf_counter() - started) * 1000)
    tracemalloc.start()
    export_recording(store_at(path), path.with_suffix(".jsonl"), only_used=True)
    peak = tracemalloc.get_traced_memory()[1] / 1000
    tracemalloc.stop()
    return statistics.median(times), peak


async def bytes_an_iteration(url, path, iterations):
    agent = Agent(model=model(url, f"loop-{iterations}"), tools=[lookup], replay=path)
    await agent.run("Go", max_steps=1000)
    return path.stat().st_size / iterations


async def measure(url, folder):
    agents = [await filled(url, folder / f"{count}.sqlite", count) for count in (100, 100_000)]
    turns = [[await hit_ms(agent) for agent in agents] for _ in range(7)]
    few, many = map(statistics.median, zip(*turns, strict=True))
    print(f"A replayed run: {few:.2f} ms among 100 replies, {many:.2f} ms among 100,000")
    judge("many / few", many / few, most=2)
    small, large = (export_cost(folder / f"{count}.sqlite") for count in (100, 100_000))
    for unit, few, many in zip(("ms", "KB"), small, large, strict=True):
        print(f"An export of {HITS} replies: {few:.0f} {unit} among 100, {many:.0f} among 100,000")
        judge(f"many / few, in {unit}", many / few, most=2)
    short, long = [await bytes_an_iteration(url, folder / f"run{n}.sqlite", n) for n in (90, 900)]
    print(f"Stored for each iteration: {short:.0f} bytes at 90 iterations, {long:.0f} at 900")
    judge("long / short", long / short, most=1)


def main():
    with loopback() as url, tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(url, Path(folder)))
