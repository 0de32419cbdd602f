"""The figures of docs/reference/performance.md: `python -m tests.benchmarks.speed [PART ...]`."""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time

from cascade_nb import Agent, tool
from cascade_nb.testing import ScriptedModel, call
from tests.benchmarks import batch, in_kernel, iteration, spend, store
from tests.benchmarks.measure import ROOT, exit_if_missed, in_new_process, judge

RELEASE = "da6c40e"
TIMED_IMPORT = (
    "import sys; sys.dont_write_bytecode = False; sys.path.insert(0, {!r}); "
    "from time import process_time as now; t = now(); import {}; print(now() - t)"
)


def imports():
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE, "cascade_nb"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        contenders = [(str(ROOT), "cascade_nb"), (release, "cascade_nb"), ("", "chatlas")]
        turns = [
            [float(in_new_process("-c", TIMED_IMPORT.format(*one))) for one in contenders]
            for _ in range(12)
        ]
    ours, released, peer = map(statistics.median, zip(*turns[1:], strict=True))
    print(f"Import: cascade_nb {ours:.3f} s, release 0.1.0 {released:.3f} s, chatlas {peer:.3f} s")
    judge("ours / release 0.1.0", ours / released, most=1)
    judge("ours / chatlas", ours / peer, most=1 / 3)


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
