import os
import signal

import pytest
from hypothesis import settings

from cascade_nb import tool
from cascade_nb.core import secrets
from cascade_nb.layers import retry
from tests.support.server import APIS, Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, but the tests of interrupts need it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Two model servers that each spin a thread on every core all but stall each other.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["CASCADE_THREADS"] = "1"


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No key, default model or store of the person running the tests reaches one."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name in ("CASCADE_MODEL", "CASCADE_REPLAY"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("CASCADE_SPEND", raising=False)
    # A process remembers each key that it is given, which would hide that text in later tests.
    monkeypatch.setattr(secrets, "_noted", secrets._noted.copy())
    monkeypatch.setattr(secrets, "_known", (None, []))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(retry, "FIRST_DELAY_SECONDS", 0.001)


@pytest.fixture
def server():
    with Server() as running:
        yield running
    assert running.invalid == []


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def ping():
    @tool
    def ping() -> str:
        """Counts its calls."""
        ping.runs += 1
        return "pong"

    ping.runs = 0
    return ping
