"""What the speed benchmarks share."""

import subprocess
import sys
import time
from pathlib import Path

import openai

from cascade_nb import ModelConfig

ROOT = Path(__file__).parents[2]
_missed = []


def model(url, name):
    return ModelConfig(name, "compatible", url, price=(2, 10))


def lookup(key: int) -> str:
    """Look a record up."""
    return f"Record {key}: " + "north 1200, " * 16


async def cpu_seconds(work):
    """CPU time of all this process's threads, so other load on the machine counts for little."""
    started = time.process_time()
    await work
    return time.process_time() - started


def in_new_process(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def judge(name, value, *, most=None, least=None):
    is_met = value <= most if least is None else value >= least
    target = f"at most {most:.3g}" if least is None else f"at least {least:.3g}"
    print(f"  {name}: {value:.3g} ({target}: {'met' if is_met else 'MISSED'})", flush=True)
    _missed.extend([name] * (not is_met))


def exit_if_missed():
    if _missed:
        sys.exit(f"Missed: {'; '.join(_missed)}")


def post(client, body):
    """The least that the openai SDK can do for a streamed reply."""
    return client.post(
        "/chat/completions",
        body=body,
        cast_to=object,
        options={"security": {"bearer_auth": True}},
        stream=True,
        stream_cls=openai.AsyncStream[object],
    )
