"""`make interop`: real small models, behind servers that we did not write."""

import re
import subprocess
import sys
from typing import Literal

import pytest
from PIL import Image

import cascade_nb
from cascade_nb import Agent, ContextWindowError, ModelConfig, events
from tests.by_hand import seeing_model, servers
from tests.support.kernel import Kernel
from tests.support.server import PROVIDERS

pytestmark = pytest.mark.timeout(900)
SMALL = {"max_tokens": 80, "temperature": 0}
WITHOUT_SIGHT = {"tool loop", "wrap-up", "typed answer", "follow-up"}


@pytest.fixture(scope="module")
def weights():
    prepare = [sys.executable, "-m", "cascade_nb.providers.local", "1.7b"]
    return subprocess.check_output(prepare, text=True).strip()


@pytest.fixture(scope="module")
def address(weights):
    with servers.llama_server(weights, "--jinja", "--chat-template-file", servers.TEMPLATE) as url:
        yield url


@pytest.fixture(scope="module")
def ollama(weights, tmp_path_factory):
    with servers.ollama(weights, tmp_path_factory.mktemp("ollama")) as url:
        yield url


def check(folder, *names, **settings):
    """What `%cascade check` shows in a kernel, and the checks that passed."""
    with Kernel(folder) as kernel:
        kernel.run(f"from cascade_nb import *\nm = ModelConfig(*{names}, **{settings | SMALL})")
        text = kernel.run("%cascade check --model m", timeout=800).text
    print(text)
    return text, set(re.findall(r"(?m)^(\S.*?)  +passed", text))


def test_check_on_llama_server(address, tmp_path):
    passed = check(tmp_path, "smollm2", "compatible", f"{address}/v1", "key", price=(2, 10))[1]
    assert passed == WITHOUT_SIGHT


def test_check_on_ollama(ollama, tmp_path):
    text, passed = check(tmp_path, "smollm2", "ollama", f"{ollama}/v1")
    assert passed == WITHOUT_SIGHT and "cannot see images" in text


def test_check_behind_a_proxy_that_demands_a_header(address, tmp_path):
    token = "sk-only-in-the-header"
    with servers.litellm(address, "X-Team-Key", token, tmp_path) as url:
        names = "ours", "compatible", f"{url}/v1"
        assert check(tmp_path, *names, price=(2, 10))[1] == set()
        text, passed = check(
            tmp_path, *names, price=(2, 10), headers={"X-Team-Key": f"Bearer {token}"}
        )
    assert passed == WITHOUT_SIGHT and token not in text


async def test_ollama_never_cuts_a_prompt_in_silence(ollama):
    def diary(day: Literal["Monday"]) -> str:
        """Get the diary of a day."""
        return "It was 17 degrees, and then it rained. " * 400

    agent = Agent(model=ModelConfig("smollm2", "ollama", f"{ollama}/v1", **SMALL))
    with pytest.raises(ContextWindowError, match="2,048 tokens.*OLLAMA_CONTEXT_LENGTH"):
        await agent.run(diary("Monday"))
    result = await agent.run("What does the diary of Monday say?", tools=[diary], max_steps=1)
    notices = [event.text for event in result.events if isinstance(event, events.Notice)]
    assert result.output and any("Shortened the oldest" in text for text in notices)


async def test_a_model_that_sees_tells_pictures_apart(api, tmp_path):
    language, sight = seeing_model.prepare(tmp_path)
    colours = ["red", "blue"]
    rows = [{"picture": Image.new("RGB", (600, 400), colour)} for colour in colours]
    with servers.llama_server(language, "--mmproj", sight) as url:
        url += "" if api == "messages" else "/v1"
        model = ModelConfig("smolvlm", PROVIDERS[api], url, "key", price=(2, 10), **SMALL)
        with cascade_nb.run(budget=0.1):
            found = await Agent(model=model).map(rows, "{picture} What colour is this image?")
    assert [re.findall("red|blue", text.lower())[0] for text in found.output] == colours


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
