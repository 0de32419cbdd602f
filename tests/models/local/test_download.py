"""The first download, from a loopback stand-in for the Hub."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cascade_nb import Agent
from cascade_nb.providers.local import download, unload

PREPARE = [sys.executable, "-m", "cascade_nb.providers.local"]
NAME = "hf:owner/repo/small/model.gguf"
PATH = "/owner/repo/resolve/main/small/model.gguf"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        self.send_response(200 if self.path.endswith(PATH) else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hub.checksum or hashlib.sha256(hub.body).hexdigest())
        self.send_header("Content-Length", hub.listed_size or len(hub.body))
        self.end_headers()

    def do_GET(self):
        if not self.path.endswith(PATH):
            self.send_error(404)
            return
        hub = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.takes_ranges else 0
        hub.starts.append(start)
        if hub.refusals:
            self.send_error(hub.refusals.pop(0))
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(hub.body) - start)
        self.end_headers()
        self.wfile.write(hub.body[start : hub.breaks.pop(0) if hub.breaks else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.body, hub.starts, hub.takes_ranges = b"GGUF" + os.urandom(300_000), [], True
        hub.checksum = hub.listed_size = None
        hub.breaks, hub.refusals = [], []
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        yield hub
        hub.shutdown()


@pytest.fixture(scope="module")
def real_weights():
    return Path(subprocess.check_output([*PREPARE, "135m"], text=True).strip()).read_bytes()


def prepare(name=NAME):
    return subprocess.run([*PREPARE, name], capture_output=True, text=True)


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_broken_download_goes_on_where_it_ended(hub, takes_ranges):
    hub.refusals, hub.breaks = [503], [*range(10_000, 100_000, 10_000)]
    hub.takes_ranges = takes_ranges
    done = prepare()
    assert Path(done.stdout.strip()).read_bytes() == hub.body
    assert hub.starts == [0, *(n * takes_ranges for n in range(0, 100_000, 10_000))]
    assert "Downloading model.gguf, once (0.0 GB)" in done.stderr


def test_a_download_that_gets_no_further_ends_and_a_later_one_goes_on(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_WAITS", (0, 0))
    hub.breaks, url = [200_000] * 3, os.environ["HF_ENDPOINT"] + PATH
    file = download.Download(url, len(hub.body), "", tmp_path / "model.gguf")
    with pytest.raises(Exception, match="without sending complete"):
        file.finish(lambda: None)
    file.finish(lambda: None)
    assert (file.target.read_bytes(), hub.starts) == (hub.body, [0, *[200_000] * 3])


def test_offline_a_file_in_the_hubs_own_cache_is_used(hub, tmp_path, monkeypatch):
    repository = tmp_path / "hf/models--owner--repo"
    cached = repository / "snapshots" / ("0" * 40) / "small/model.gguf"
    for path, content in ((cached, hub.body), (repository / "refs/main", b"0" * 40)):
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert (prepare().stdout.strip(), hub.starts) == (str(cached), [])


def test_wrong_bytes_are_not_kept(hub, tmp_path):
    hub.checksum = "f" * 64
    assert "DamagedDownload" in prepare().stderr
    assert not [path for path in tmp_path.rglob("model.gguf*") if path.is_file()]


def test_the_disk_is_checked_before_the_first_byte(hub):
    hub.listed_size = 10**15
    assert "needs 1000000.0 GB in" in prepare().stderr
    assert hub.starts == []


def test_a_wrong_name_says_so(hub):
    assert "Check its name" in prepare("hf:owner/repo/other.gguf").stderr


async def test_a_file_from_the_hub_is_served_and_fetched_once(real_weights, hub):
    hub.body = real_weights
    for _ in range(2):
        result = await Agent(model=f"local/{NAME}").run("What is the capital of France?")
        unload()
        assert ("Paris" in result.content, result.model_used) == (True, "local/model.gguf")
    assert hub.starts == [0]
