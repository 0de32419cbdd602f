"""The figures of docs/reference/performance.md: `python -m tests.benchmarks.speed [PART ...]`."""

import asyncio
import statistics
import subprocess
import sys
import time

from cascade_nb import Agent, tool
from cascade_nb.testing import ScriptedModel, call
from tests.benchmarks import batch, in_kernel, iteration, spend, store
from tests.benchmarks.measure import RELEASES, exit_if_missed, in_new_process, judge, releases

TIMED_IMPORT = (
    "import sys; sys.dont_write_bytecode = False; sys.path.append({!r}); "
    "from time import process_time as now; t = now(); import {}; print(now() - t)"
)


def imports():
    names = ["cascade_nb", *RELEASES, "chatlas"]
    with releases() as folder:
        turns = [
            [float(in_new_process("-c", TIMED_IMPORT.format(folder, name))) for name in names]
            for _ in range(12)
        ]
    seconds = dict(zip(names, map(statistics.median, zip(*turns[1:], strict=True)), strict=True))
    print("Import, seconds:", ", ".join(f"{name} {one:.3f}" for name, one in seconds.items()))
    for name in RELEASES:
        judge(f"ours / {name}", seconds["cascade_nb"] / seconds[name], most=1)
    judge("ours / chatlas", seconds["cascade_nb"] / seconds["chatlas"], most=1 / 3)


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
    "spend": spend.main,
}

if __name__ == "__main__":
    chosen = [word for word in sys.argv[1:] if word in PARTS]
    for part in chosen:
        PARTS[part]()
    exit_if_missed()
    if not chosen:  # A process each, so that what one leaves behind cannot slow the next.
        runs = [subprocess.run([sys.executable, "-m", __spec__.name, part]) for part in PARTS]
        sys.exit(any(run.returncode for run in runs))
