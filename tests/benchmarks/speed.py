"""The figures of docs/reference/performance.md: `python -m tests.benchmarks.speed [PART ...]`."""

import asyncio
import statistics
import sys
import time

from cascade_nb import Agent, tool
from cascade_nb.testing import ScriptedModel, call
from tests.benchmarks import batch, in_kernel, iteration, store
from tests.benchmarks.measure import in_new_process, judge

TIMED_IMPORT = "from time import perf_counter as now; t = now(); import {}; print(now() - t)"


def imports():
    turns = [
        [
            float(in_new_process("-c", TIMED_IMPORT.format(name)))
            for name in ("cascade_nb", "chatlas")
        ]
        for _ in range(7)
    ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    print(f"Import: cascade_nb {ours:.3f} s, chatlas {theirs:.3f} s")
    judge("ours / chatlas", ours / theirs, most=1 / 3)


def parallel_tools():
    @tool(thread=True)
    def threaded():
        time.sleep(0.5)

    @tool
    async def awaited():
        await asyncio.sleep(0.5)

    def run_ms(one, count):
        agent = Agent(model=ScriptedModel([[call(one.name)] * count, "Done."]), tools=[one])
        return statistics.median(agent.run_sync("Go").latency_ms for _ in range(3))

    print("Eight tools of 0.5 s in one round")
    for one in (awaited, threaded):
        judge(f"{one.name}, eight / one", run_ms(one, 8) / run_ms(one, 1), most=1.1)


PARTS = {
    "iteration": iteration.main,
    "kernel": in_kernel.main,
    "import": imports,
    "tools": parallel_tools,
    "store": store.main,
    "batch": batch.main,
}

if __name__ == "__main__":
    chosen = [word for word in sys.argv[1:] if word in PARTS]
    for part in chosen:
        PARTS[part]()
    if not chosen:
        for part in PARTS:  # A process each, so that what one leaves behind cannot slow the next.
            print(in_new_process("-m", __spec__.name, part), end="", flush=True)
