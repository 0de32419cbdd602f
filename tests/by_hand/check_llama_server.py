"""`make interop`: a loop on each protocol against llama.cpp's server, which we did not write."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Literal

import httpx2
import pytest

import cascade_nb
from cascade_nb import Agent, ModelConfig
from tests.support.kernel import wait_for
from tests.support.server import PROVIDERS

TEMPLATE = Path(__file__).with_name("tools.jinja")


@pytest.fixture(scope="module")
def address():
    prepare = [sys.executable, "-m", "cascade_nb.providers.local"]
    weights = subprocess.check_output(prepare, text=True).strip()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [os.environ["LLAMA_SERVER"], "--model", weights, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--jinja", "--chat-template-file", TEMPLATE]
    command += ["--threads", "1", "--ctx-size", "2048", "--parallel", "1", "--api-key", "key"]

    def is_ready():
        try:
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    with subprocess.Popen(command) as process:
        try:
            wait_for(is_ready, timeout=120)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.mark.parametrize("stream", [True, False])
async def test_a_loop(address, api, stream):
    def get_temperature(city: Literal["Oslo", "Lima"]) -> str:
        """Get the current temperature of a city."""
        return {"Oslo": "The temperature in Oslo is 17 degrees.", "Lima": "It is 31 degrees."}[city]

    url = address + ("" if api == "messages" else "/v1")
    settings = {"price": (2, 10), "max_tokens": 80, "temperature": 0, "stream": stream}
    model = ModelConfig("smollm2", PROVIDERS[api], url, "key", **settings)
    with cascade_nb.run(budget=0.05) as session:
        agent = Agent(model=model, tools=[get_temperature])
        result = await agent.run("What is the temperature in Oslo?", max_steps=1)
    assert result.tool_results[0].arguments == {"city": "Oslo"}
    assert "17" in result.output
    assert session.summary()["cost"] > session.summary()["cost_assumed"] == 0
