"""A program that every release can run, and that made the samples beside it.

To add the samples of a release, run this from the project's root, with that release checked out:

    python -m tests.replay.stores.program VERSION CHECKOUT

The replies are scripted ones from the loopback server. Samples are never written again.
"""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

from cascade_nb import Agent, ModelConfig, tool

PORT = 47251  # The address is a part of every key.


@tool
def sales() -> pd.DataFrame:
    """Sales by day."""
    return pd.DataFrame({"day": pd.to_datetime(["2026-01-02"]).as_unit("ns"), "notes": [[1]]})


@tool
def reader() -> object:
    """An object with the default repr."""
    return object()


@tool(cache=True)
def customers() -> list:
    """More records than a model is shown."""
    return [{"id": number} for number in range(100)]


def play(replay, api_key=None, tools=(sales, reader, customers)):
    url = f"http://127.0.0.1:{PORT}"
    models = [
        ModelConfig("test", "compatible", f"{url}/v1", api_key=api_key, price=(1, 1)),
        ModelConfig("claude-opus-5-5", "anthropic", url, api_key=api_key, price=(1, 1)),
    ]
    agents = [Agent(model=one, tools=tools, replay=replay, max_result_chars=300) for one in models]
    return [agent.run_sync("Report") for agent in agents]


def _record(stem):
    import IPython

    os.chdir(stem.parent)
    shell = IPython.InteractiveShell.instance()
    shell.run_line_magic("load_ext", "cascade_nb")
    play(True, "none")
    shell.run_line_magic("cascade", f"replay export {stem}.jsonl")
    Path(".cascade/replay.sqlite").rename(f"{stem}.sqlite")
    Path(".cascade/.gitignore").unlink()
    Path(".cascade").rmdir()


if __name__ == "__main__" and len(sys.argv) == 2:
    _record(Path(__file__).with_name(f"release-{sys.argv[1]}"))
elif __name__ == "__main__":
    from tests.support.server import Say, Server

    calls = Say(calls=[(name, {}) for name in ("sales", "reader", "customers")])
    with Server(lambda asked: "Done." if asked.results else calls, PORT):
        environment = os.environ | {"PYTHONPATH": sys.argv[2]}
        subprocess.run([sys.executable, __file__, sys.argv[1]], env=environment, check=True)
