"""A process that spends under the budget "shared" for ever: `python spender.py URL CLOCK_FILE`.

It forks a worker for each line on its input, so that a restart does not pay for the imports.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

import openai  # noqa: F401
import psutil  # noqa: F401

import cascade_nb
import cascade_nb.models.wire.openai_chat
from cascade_nb.budget import spend_file


@cascade_nb.tool
def ping() -> str:
    return "pong"


async def spend(url):
    model = cascade_nb.ModelConfig("test", "compatible", url, price=(2, 10), max_tokens=300)
    agent = cascade_nb.Agent(model=model, tools=[ping])

    async def keep_asking():
        while True:
            with cascade_nb.run(name="shared"):
                result = await agent.run("Go", max_steps=2)
            await asyncio.sleep(0.1 if result.status == "budget" else 0)

    await asyncio.gather(keep_asking(), keep_asking())


if __name__ == "__main__":
    url, clock = sys.argv[1:]
    spend_file.now = lambda: float(Path(clock).read_text())
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for _ in sys.stdin:
        if pid := os.fork():
            print(pid, flush=True)
        else:
            asyncio.run(spend(url))
