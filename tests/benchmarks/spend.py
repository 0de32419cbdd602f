"""What a named budget adds to a request, with a small and a huge spend file, and to `map`."""

import asyncio
import os
import statistics
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pandas as pd

import cascade_nb
from cascade_nb.budget.spend_file import Charge, SpendFile
from tests.benchmarks.loopback import loopback
from tests.benchmarks.measure import exit_if_missed, judge, model

REQUESTS, ROUNDS = 20, 31
CONCURRENCY, WAVES, REPLY_SECONDS = 32, 50, 0.2
THREE_YEARS = 3 * 365 * 86_400


def class_file(path, charges):
    """Thirty allowances under one total, with charges spread over three years."""
    start = time.time() - THREE_YEARS
    with closing(SpendFile(path)) as file, file.transaction():
        for name in ["class", *(f"class/{student}" for student in range(30))]:
            file.set_limit(name, 10**15, "month")
        times = (start + THREE_YEARS * number / charges for number in range(charges))
        rows = [
            (
                f"{int(when * 1e9):016x}{number:012x}",
                when,
                "model",
                10**6,
                0,
                f"class/{number % 30}",
            )
            for number, when in enumerate(times)
        ]
        # Settling each would take minutes, so the totals get a sum for each student and day.
        file._db.executemany("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)", rows)
        for (day, name), count in Counter((row[1] // 86_400, row[-1]) for row in rows).items():
            file._add_to_totals(Charge("", day * 86_400, "", count * 10**6, False, name), 1)
    return path


def session(file):
    """With no file, it is a budget in memory."""
    if file is None:
        return cascade_nb.run(budget=1000)
    os.environ["CASCADE_SPEND"] = str(file)
    return cascade_nb.run(name="class/7")


async def request_ms(url, file):
    """Wall time, since waiting for the disk uses no CPU. Each waits for the last one's charge."""
    agent, times = cascade_nb.Agent(model=model(url, "echo-0")), []
    with session(file):
        for _ in range(REQUESTS):
            started = time.perf_counter()
            assert (await agent.run("Hi")).output == "Hi"
            times.append((time.perf_counter() - started) * 1000)
    return statistics.median(times)


async def share_of_ideal(url, file):
    rows = pd.DataFrame({"n": range(CONCURRENCY * WAVES)})
    agent = cascade_nb.Agent(model=model(url, f"echo-{REPLY_SECONDS * 1000:.0f}"))
    with session(file):
        await agent.map(rows[:CONCURRENCY], "{n}", concurrency=CONCURRENCY)
        started = time.perf_counter()
        labels = await agent.map(rows, "{n}", concurrency=CONCURRENCY)
    seconds = time.perf_counter() - started
    assert list(labels.output) == list(map(str, rows.n))
    return WAVES * REPLY_SECONDS / seconds


async def measure(url, folder):
    files = [None, class_file(folder / "small", 100), class_file(folder / "large", 1_000_000)]
    os.sync()  # Or the requests would compete with the writing of the large file.
    rounds = [[await request_ms(url, file) for file in files] for _ in range(ROUNDS)]
    plain, small, large = map(statistics.median, zip(*rounds, strict=True))
    print(f"A request: {plain:.2f} ms under a budget in memory; under a named one, {small:.2f} ms")
    print(f"with 100 charges on file, and {large:.2f} ms with 1,000,000")
    judge("ms added, with 100", small - plain, most=5)
    judge("ms added, with 1,000,000", large - plain, most=5)
    judge("1,000,000 / 100", large / small, most=1.1)
    judge("map under a named budget / ideal", await share_of_ideal(url, files[-1]), least=0.9)
    print(f"  map under a budget in memory / ideal: {await share_of_ideal(url, None):.3g}")


def main():
    # Beside the checkout, since the usual temporary folder may be in memory.
    with loopback() as url, tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        asyncio.run(measure(url, Path(folder)))


if __name__ == "__main__":
    main()
    exit_if_missed()
