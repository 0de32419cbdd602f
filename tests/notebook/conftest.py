import pytest

from tests.support.kernel import Kernel

PRELUDE = """
%cascade reset
%cascade replay clear
for _name in [name for name in globals() if name[0] != "_" and name not in _loaded]:
    del globals()[_name]
import time
from cascade_nb import Agent, ModelConfig
region, runs = "north", []

@tool
def ping() -> str:
    "Answer pong."
    runs.append("ping")
    return "pong"
"""


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel"), env={"CASCADE_REPLAY": "auto"}) as running:
        running.run("_loaded = set(globals())")
        yield running


@pytest.fixture
def notebook(shared_kernel, server):
    """A kernel with a clean namespace, one tool, and the loopback server as its default model."""
    shared_kernel.run(f"{PRELUDE}\n%cascade config {server.flags}")
    return shared_kernel
