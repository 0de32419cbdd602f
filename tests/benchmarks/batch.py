"""`Agent.map`: its throughput, how it scales, and a real outage of 30 seconds."""

import asyncio
import json
import sys
import time
from urllib.parse import urlsplit

import openai
import pandas as pd
import psutil

import cascade_nb
from tests.benchmarks.loopback import loopback
from tests.benchmarks.measure import in_new_process, judge, model, post

CONCURRENCY = 32
OUTAGE_SECONDS = 30


async def label(url, count, delay_ms, **options):
    rows = pd.DataFrame({"n": range(count)})
    agent = cascade_nb.Agent(model=model(url, f"echo-{delay_ms}"))
    with cascade_nb.run(budget=1000):
        labels = await agent.map(rows, "{n}", concurrency=CONCURRENCY, **options)
    assert list(labels.output) == list(map(str, range(count)))


async def throughput(url):
    await label(url, CONCURRENCY, 0)
    rounds, started = 50, time.perf_counter()
    await label(url, rounds * CONCURRENCY, 200)
    seconds = time.perf_counter() - started
    print(f"{rounds * CONCURRENCY:,} rows with 200 ms replies: {seconds:.2f} s")
    judge("throughput / ideal", rounds * 0.2 / seconds, least=0.93)
    print(f"  the SDK alone / ideal: {rounds * 0.2 / await bare_seconds(url, rounds):.3g}")


async def bare_seconds(url, rounds):
    body = {"model": "echo-200", "messages": [{"content": "1"}]}

    async def work(client):
        for _ in range(rounds):
            async for _ in await post(client, body):
                pass

    async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
        started = time.perf_counter()
        await asyncio.gather(*(work(client) for _ in range(CONCURRENCY)))
        return time.perf_counter() - started


async def cost_of_a_row(url, count):
    """Milliseconds of CPU, and bytes of resident memory while the last row's answer is held."""
    await label(url, 500, 0)
    process, peak = psutil.Process(), 0

    def watch(event):
        nonlocal peak
        if getattr(event, "position", 1) % 500 == 499:
            peak = max(peak, process.memory_info().rss)

    before, started = process.memory_info().rss, time.process_time()
    await label(url, count, 0, on_event=watch, details=True)
    grown = max(peak, process.memory_info().rss) - before
    return (time.process_time() - started) * 1000 / count, grown / count


def scaling(url):
    small, large = (
        json.loads(in_new_process("-m", __name__, url, count)) for count in (10_000, 100_000)
    )
    for what, few, many in zip(("ms of CPU", "bytes"), small, large, strict=True):
        print(f"{what} a row: {few:.4g} at 10,000 rows, {many:.4g} at 100,000")
        judge("large / small", many / few, most=1.2)


async def outage():
    with loopback() as url:
        batch = asyncio.create_task(label(url, 1000, 200))
        await asyncio.sleep(3)
    await asyncio.sleep(OUTAGE_SECONDS)
    assert not batch.done()
    with loopback(urlsplit(url).port):
        await batch
    print(f"The server was killed, and back after {OUTAGE_SECONDS} s: all 1,000 rows are right")


def main():
    with loopback() as url:
        asyncio.run(throughput(url))
        scaling(url)
    asyncio.run(outage())


if __name__ == "__main__":
    print(json.dumps(asyncio.run(cost_of_a_row(sys.argv[1], int(sys.argv[2])))))
