"""Each way in, with each way that work spreads, under each limit, by the server's own bill.

The whole crossing: python -m tests.faults.crossing [COUNT [SEED]]

It runs in a real kernel and a real IPython terminal, through the SDKs, against a loopback server.
"""

import ast
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack
from fractions import Fraction
from random import Random
from typing import NamedTuple

from tests.faults.spreads import SPREADS, WIDTH
from tests.support.kernel import PYTHONPATH, Kernel
from tests.support.server import APIS, Say, Server

MAGICS = {
    "bare cell": "%%cascade {flags}\nGo",
    "line beside code": "x = 1\nr = %cascade {flags} Go",
    "%%time": "%%time\n%%cascade {flags}\nGo",
    "%%capture": "%%capture\n%cascade {flags} Go",
    "--map": "%%cascade --map rows {flags}\nGo {{n}}",
    "terminal": "%cascade {flags} Go",
}
CALLS = {
    "run_sync": "with session: agent.run_sync('Go')",
    "await": "with session: await agent.run('Go')",
    "Workflow": "with session: Workflow(on_tool_error='report').step(agent).step(agent).run('Go')",
    "map": "with session: await agent.map(rows, 'Go {n}')",
    "map_sync": "with session: agent.map_sync(rows, 'Go {n}')",
    "own thread": "def job():\n  with session: agent.run_sync('Go')\nspreads.on_own_thread(job)",
}
LIMITS = [
    *("budget", "notebook budget", "max_tool_calls", "max_seconds", "max_steps"),
    *("time-out", "interrupt"),
]
#: Runs of the outer agent: two rows, or two steps of a workflow.
TWO_RUNS = ("--map", "map", "map_sync", "Workflow")
SECONDS, STEPS, REPLY_SECONDS = 0.5, 2, 0.05
#: Requests that may have been on their way when the work ended.
IN_FLIGHT = 2 * 2 * WIDTH

PRELUDE = """
import cascade_nb, pandas, warnings
from cascade_nb import Agent, ModelConfig, ToolExecutionConfig, Workflow
from tests.faults import spreads
warnings.simplefilter("ignore")
rows = pandas.DataFrame({"n": [1, 2]})
space = get_ipython().magics_manager.registry["CascadeMagics"].space
"""


class Case(NamedTuple):
    way: str
    spread: str
    limit: str

    @property
    def is_possible(self):
        """A call that has returned cannot be ended, and signals reach only the main thread."""
        if self.spread == "leaves_work_behind":
            return self.limit not in ("time-out", "interrupt")
        return (self.way, self.limit) != ("own thread", "interrupt")


CASES = [
    case
    for case in itertools.starmap(Case, itertools.product([*MAGICS, *CALLS], SPREADS, LIMITS))
    if case.is_possible
]


def sample(seed):
    """A few cases that hold every way in, every spread and every limit."""
    chosen, cases = [], Random(seed).sample(CASES, len(CASES))
    unseen = {part for case in cases for part in case}
    while unseen:
        chosen.append(max(cases, key=lambda case: len(unseen.intersection(case))))
        unseen.difference_update(chosen[-1])
    return chosen


class InKernel:
    def __init__(self, kernel):
        self._kernel, self.interrupt = kernel, kernel.interrupt

    def run(self, code):
        cell = self._kernel.finish(self._kernel.start(code), timeout=60)
        return cell.text + cell.error


class InTerminal:
    def __init__(self, folder):
        self._process = subprocess.Popen(
            [sys.executable, "-um", "IPython", "--simple-prompt", "--ext", "cascade_nb"],
            cwd=folder,
            env=os.environ | {"IPYTHONDIR": f"{folder}/.terminal", "PYTHONPATH": PYTHONPATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def interrupt(self):
        self._process.send_signal(signal.SIGINT)

    def run(self, code):
        print(code.strip(), "print('<end>')", sep="\n", file=self._process.stdin, flush=True)
        return "".join(itertools.takewhile(lambda line: "<end>" not in line, self._process.stdout))


class Crossing:
    def __init__(self, folder):
        self._folder, self._shells, self._stack = folder, {}, ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _shell(self, is_terminal):
        if is_terminal not in self._shells:
            opened = self._stack.enter_context(
                (InTerminal if is_terminal else Kernel)(self._folder)
            )
            self._shells[is_terminal] = shell = opened if is_terminal else InKernel(opened)
            shell.run(PRELUDE)
        return self._shells[is_terminal]

    def play(self, case, seed=0):
        with Server() as server:
            _Play(case, Random(f"{seed} {case}"), self._shell(case.way == "terminal"), server).run()


class _Play:
    def __init__(self, case, random, shell, server):
        self.case, self.shell, self.server = case, shell, server
        self.budget, self.cap = random.choice(["0.05", "0.08"]), random.randint(3, 9)
        self.api = random.choice(APIS)
        self.is_timed = case.limit in ("max_seconds", "time-out", "interrupt")
        self.helped = itertools.count(1)
        server.script, server.bytes_per_token = self._reply, random.choice([1, 4])

    def _reply(self, asked):
        """Both models call a tool whenever they may, and bill their whole output limit."""
        is_helper = asked.model == "helper"
        if is_helper and next(self.helped) == 2 and self.case.limit == "interrupt":
            self.shell.interrupt()
        calls = [(asked.tools[0], {})] if asked.may_call else []
        if not is_helper and asked.results and self.case.limit == "time-out":
            calls = []
        delay = REPLY_SECONDS * (self.is_timed and is_helper)
        return Say("" if calls else "An answer.", calls, fill=True, delay=delay)

    def run(self):
        way, spread, limit = self.case
        limits = {"budget": self.budget, "max_tool_calls": self.cap, "max_seconds": SECONDS}
        config = self.server.model(self.api)
        model = {name: getattr(config, name) for name in ("provider", "base_url")}
        model |= {"api_key": "key", "price": (2, 10), "max_tokens": 300}
        helper_steps = 1 if limit == "max_steps" else 1000
        timeout = SECONDS if limit == "time-out" else None
        given = f"{limit}={limits[limit]}" if limit in limits else ""
        said = self.shell.run(
            f"%cascade budget {self.budget if limit == 'notebook budget' else 'off'}\n"
            f"spread = spreads.prepare({spread!r}, {model}, {helper_steps}, {timeout})\n"
            f"agent = Agent(model=ModelConfig('test', **{model}), tools=[spread], "
            f"tool_execution=ToolExecutionConfig(max_iterations={STEPS}))\n"
            f"session = cascade_nb.run({given})"
        )
        assert "Error" not in said, said
        flags = f"{self.server.flags} --max-tokens 300 --no-replay --tools spread"
        flags += f" --max-steps {STEPS}"
        flags += f" --{limit.replace('_', '-')} {limits[limit]}" if limit in limits else ""
        self.said = self.shell.run(MAGICS[way].format(flags=flags) if way in MAGICS else CALLS[way])
        session = "space.last_session" if way in MAGICS else "session"
        report = f"[{session}.summary()['cost'], spreads.calls]"
        said = self.shell.run(f"spreads.settle(); print('<<', {report}, '>>')")
        assert "<< [" in said, said
        self._check(*ast.literal_eval(said.split("<< ")[1].split(" >>")[0]))

    def _check(self, shown, calls):
        way, _, limit = self.case
        server, runs = self.server, 1 + (way in TWO_RUNS)
        helped = sum(asked.model == "helper" for asked in server.asked)
        assert server.invalid == []
        # A busy machine may reach a time limit before any work has spread.
        assert helped or limit in ("max_seconds", "time-out"), f"No work spread. {self.said}"
        if self.is_timed:  # A request that was cut off is booked at its worst case.
            assert float(server.bill) <= shown, f"${shown} is shown, of {float(server.bill)}"
        else:
            assert float(server.bill) == shown, f"${shown} is shown, of {float(server.bill)}"
        if limit.endswith("budget"):
            assert server.bill <= Fraction(self.budget), f"${float(server.bill)} was billed"
        elif limit == "max_tool_calls":
            assert len(calls) <= self.cap, f"{len(calls)} calls ran"
        elif limit == "max_steps":
            assert len(server.asked) - helped == runs * (STEPS + 1)
        else:
            # The server's pace bounds what can be sent in the time. An interrupt gets a second.
            seconds = 1 if limit == "interrupt" else SECONDS
            most = runs * WIDTH * seconds / REPLY_SECONDS + IN_FLIGHT
            assert helped <= most, f"{helped} requests were sent"


def main(count=None, seed=0):
    cases, failed = Random(seed).sample(CASES, count or len(CASES)), 0
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        crossing = Crossing(folder)
        for case in cases:
            try:
                crossing.play(case, seed)
            except Exception:
                failed += 1
                print(case, traceback.format_exc()[-500:], sep="\n", flush=True)
                crossing.__exit__()  # What it left running must not count against the next.
                crossing = Crossing(folder)
        crossing.__exit__()
    print(f"{len(cases):,} of {len(CASES):,} cases were played, and {failed:,} failed.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
