"""One llama.cpp server for each model, shared by every thread and event loop of this process.

It runs in a child process, so that its logging, its signal handlers and a crash on a damaged
file stay out of the kernel, and so that a download can be stopped at once.
"""

import asyncio
import importlib.util
import json
import os
import platform
import secrets
import subprocess
import sys
import tempfile
import threading
from dataclasses import asdict, dataclass

from cascade_nb.core.events import Emit, Progress
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import ProviderConfigurationError

_POLL_SECONDS = 0.1
# By default, an OpenMP thread spins for milliseconds while it waits for the others. On a busy
# machine it then takes the very core that they need. The user's own settings come first.
_BRIEF_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "1000"}


@dataclass(frozen=True)
class Launch:
    name: str
    window: int
    slots: int = 1
    compact_cache: bool = False
    #: On a CPU, it is a twentieth slower for the few tokens that a recipe adds at a time.
    flash_attention: bool = True


class Server:
    def __init__(self, launch: Launch, version: str) -> None:
        self.version = version
        self.key = secrets.token_urlsafe()
        self.address = ""
        self.progress: Progress | None = None
        self.failure: str | None = None
        self.waiting = 0
        #: The openings of prompts that it has read or restored.
        self.openings: set[str] = set()
        #: The chance that it gave to a change, for each request or tool that it was asked about.
        self.judged: dict[str, float] = {}
        self.launch = launch
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "cascade_nb.providers.local.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=_BRIEF_SPINNING | dict(os.environ),
            # An interrupt goes to the whole process group, or on Windows to the whole console.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        threading.Thread(target=self._watch, name="cascade-local-model", daemon=True).start()

    def _watch(self) -> None:
        error = None
        with self._log, self.process as process:
            assert process.stdin and process.stdout
            settings = json.dumps({**asdict(self.launch), "key": self.key}) + "\n"
            process.stdin.write(settings.encode())
            process.stdin.flush()
            for line in process.stdout:
                message = json.loads(line) if line.startswith(b'{"') else {}
                if "progress" in message:
                    self.progress = Progress(*message["progress"])
                self.address = message.get("address", self.address)
                error = message.get("error")
            process.wait()
            self.failure = error or self._describe_crash()

    def _describe_crash(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        errors = [line for line in lines if "error" in line.lower()] or lines[-1:]
        cause = one_line(errors[0], 240) if errors else f"exit code {self.process.returncode}"
        return (
            f"llama.cpp could not load local/{self.launch.name} ({cause}). "
            "Check that the file is whole and that it fits in memory, or pick another model."
        )

    def stop(self) -> None:
        self.failure = f"local/{self.launch.name} was unloaded. Run again to load it."
        self.process.terminate()


_servers: dict[Launch, Server] = {}
_lock = threading.Lock()


async def running_server(launch: Launch, version: str, emit: Emit) -> Server:
    """Start the server unless it runs. A new `version` of the weights replaces the old one."""
    _require_runtime()
    with _lock:
        server = _servers.get(launch)
        if server and server.version != version:
            server.stop()
        if server is None or server.failure or server.process.poll() is not None:
            server = _servers[launch] = Server(launch, version)
        server.waiting += 1
    try:
        await _wait_until_ready(server, emit)
    finally:
        with _lock:
            server.waiting -= 1
            if not server.waiting and not server.address:
                server.stop()
    return server


def _require_runtime() -> None:
    if importlib.util.find_spec("xllamacpp") is None:
        raise ProviderConfigurationError(
            "The embedded models run on the package xllamacpp, which is not installed. It may have "
            f"no wheel for {platform.system()} on {platform.machine()}. Try `pip install "
            "xllamacpp`, or name another model with --model: a hosted one, or ollama/NAME."
        )


async def _wait_until_ready(server: Server, emit: Emit) -> None:
    shown = None
    while not server.address:
        if server.failure:
            raise ProviderConfigurationError(server.failure)
        if server.progress and server.progress != shown:
            emit(shown := server.progress)
        await asyncio.sleep(_POLL_SECONDS)


def unload() -> None:
    """Free the memory of every local model. The next request loads its model again."""
    with _lock:
        servers = list(_servers.values())
        _servers.clear()
    for server in servers:
        server.stop()
        server.process.wait()
