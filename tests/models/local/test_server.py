"""Getting the weights, and the life of the server's process."""

import asyncio
import os
import subprocess
import sys

import psutil
import pytest

from cascade_nb import Agent, ModelConfig, ProviderConfigurationError, RunContext, events
from cascade_nb.providers.local import server, unload
from cascade_nb.providers.local.catalogue import BUNDLED
from cascade_nb.providers.local.provider import LocalProvider

PREPARE = [sys.executable, "-m", "cascade_nb.providers.local"]
MODEL = ModelConfig("360m", "local", max_tokens=12)


@pytest.fixture(scope="module")
def weights():
    return subprocess.check_output([*PREPARE, "local/360m"], text=True).strip()


@pytest.fixture(autouse=True)
def no_server():
    unload()
    yield
    unload()


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """No converted weights, and the smallest model's files in Hugging Face's own cache."""
    from huggingface_hub import constants, hf_hub_download

    model = BUNDLED["135m"]
    for name in model.files:
        hf_hub_download(model.repository, name, revision=model.revision)
    monkeypatch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "cascade-nb"


async def test_a_stopped_conversion_leaves_no_model_and_two_processes_finish_it(empty_cache):
    seen = []

    def stop_when_converting(event):
        seen.append(event)
        if event.fraction:
            task.cancel()

    smallest = ModelConfig("135m", "local", max_tokens=12)
    task = asyncio.create_task(
        LocalProvider(smallest).prepare(RunContext(emit=stop_when_converting))
    )
    with pytest.raises(asyncio.CancelledError):
        await task
    [stopped] = server._servers.values()
    stopped.process.wait()
    assert "--model" in seen[-1].text
    assert not list(empty_cache.glob("*.gguf"))

    both = [subprocess.Popen([*PREPARE, "135m"], stdout=subprocess.PIPE) for _ in range(2)]
    [path] = {process.communicate()[0].decode().strip() for process in both}
    assert path.startswith(str(empty_cache))
    assert "Paris" in (await Agent(model=smallest).run("What is the capital of France?")).content


async def test_offline_it_runs_if_converted_and_else_says_why(weights, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    assert "Paris" in (await Agent(model=MODEL).run("The capital of France?")).content
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(ProviderConfigurationError, match="Could not download.*3.4 GB.*--model"):
        await Agent(model="local").run("Hello")


async def test_own_file_speaks_chat_completions(weights):
    agent = Agent(model=ModelConfig(weights, "local", max_tokens=20, context_window=512))
    result = await agent.run("What is the capital of France?")
    assert "Paris" in result.output
    assert (result.total_cost, result.model_used) == (0, f"local/{os.path.basename(weights)}")
    assert result.input_tokens > 0


async def test_a_damaged_file_is_an_error_and_no_crash(weights, tmp_path, capfd):
    with open(weights, "rb") as file:
        (tmp_path / "half.gguf").write_bytes(file.read(5_000_000))
    with pytest.raises(ProviderConfigurationError, match="could not load.*half.gguf.*whole"):
        await Agent(model=f"local/{tmp_path}/half.gguf").run("Hello")
    assert capfd.readouterr() == ("", "")


async def test_a_bad_thread_count_is_named(weights, monkeypatch):
    monkeypatch.setenv("CASCADE_THREADS", "many")
    with pytest.raises(ProviderConfigurationError, match="CASCADE_THREADS"):
        await LocalProvider(MODEL).prepare(RunContext())


async def test_a_server_that_dies_in_a_reply_is_started_again(weights):
    killed = []

    def kill_once(event):
        if isinstance(event, events.TextDelta) and not killed:
            killed.extend(server._servers.values())
            killed[0].process.kill()

    result = await Agent(model=MODEL).run("What is the capital of France?", on_event=kill_once)
    assert "Paris" in result.output
    assert result.totals.requests == 2


@pytest.mark.parametrize("ending", ["", "os.kill(os.getpid(), 9)"])
def test_the_server_ends_with_its_parent_in_silence(weights, ending):
    code = (
        "import asyncio, os\n"
        "from cascade_nb.models.registry import provider_for\n"
        "server = asyncio.run(provider_for('local/360m')._server(lambda event: None))\n"
        f"print(server.process.pid, flush=True); input(); {ending}"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    parent = subprocess.Popen([sys.executable, "-c", code], **pipes)
    child = psutil.Process(int(parent.stdout.readline()))
    assert parent.communicate(b"\n") == (b"", b"")
    child.wait(60)
    assert not child.is_running()
