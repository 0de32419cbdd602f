"""The time that a question takes: beside a release, and on a busy machine. Linux only.

Run as a script, it times questions with whichever cascade_nb is on the path.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from cascade_nb import Agent

QUESTIONS = ["How many tents are in stock?", "Do we have any lanterns left?", "Count the ropes."]


def stock(item: str) -> int:
    """How many of an item are in stock."""
    return 417


def timed(size, count):
    """The wall and CPU seconds of warm questions, after one that is not counted."""
    agent = Agent(model=f"local/{size}", tools=[stock])
    agent.run_sync("How many stoves are in stock?")
    [worker] = psutil.Process().children()
    began, used = time.perf_counter(), sum(worker.cpu_times()[:2])
    for question in QUESTIONS[:count]:
        assert "417" in agent.run_sync(question).content
    return (time.perf_counter() - began) / count, (sum(worker.cpu_times()[:2]) - used) / count


def _in_process(size, checkout, count=3):
    command = [sys.executable, "-P", __file__, size, str(count)]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)})
    return json.loads(output)


def against_release(size, release):
    """`release` is a checkout of 0.2.0. CPU time is compared, so use CASCADE_THREADS=1."""
    old, new = (_in_process(size, path)[1] for path in (release, Path(__file__).parents[2]))
    print(f"a warm question: {new:.1f} s of CPU, against {old:.1f} s: {new / old:.2f}")
    return new / old <= 2 / 3


def when_busy(size):
    checkout, spin = Path(__file__).parents[2], [sys.executable, "-c", "while True: pass"]
    idle, _ = _in_process(size, checkout, 1)
    others = [subprocess.Popen(spin) for _ in range(len(os.sched_getaffinity(0)) // 2)]
    try:
        busy, _ = _in_process(size, checkout, 1)
    finally:
        for other in others:
            other.kill()
    print(f"a warm question: {idle:.1f} s, and {busy:.1f} s with half of the cores busy")
    return busy / idle <= 2.5


if __name__ == "__main__":
    print(json.dumps(timed(sys.argv[1], int(sys.argv[2]))))
