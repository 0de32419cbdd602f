import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cascade_nb.api.executor import ToolExecutor
from cascade_nb.core.calls import ToolCall


@pytest.fixture(autouse=True)
def no_search_keys(monkeypatch, tmp_path):
    monkeypatch.delenv("TAVILY_API_KEY", raising=False)
    monkeypatch.delenv("SERPER_API_KEY", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def call():
    """Calls a tool as a model would, and gives its ToolResult."""

    async def run(tools, name, /, **arguments):
        return await ToolExecutor(tools).execute(ToolCall("1", name, arguments))

    return run


@pytest.fixture(scope="session")
def postgres_url():
    from tests.support.postgres import postgres

    with postgres() as url:
        yield url


@pytest.fixture(scope="session")
def mariadb_url():
    from tests.support.mariadb import mariadb

    with mariadb() as url:
        yield url


class Site(ThreadingHTTPServer):
    """A loopback server. A page's body is bytes, or an iterable of chunks of unstated length."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.pages, self.requests = {}, []

    def page(self, path, body=b"", status=200, **headers):
        self.pages[path] = (status, headers, body)
        return f"http://{self.host}{path}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.path, self.headers, json.loads(sent or "null")))
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(ConnectionError):
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def serve():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


site = pytest.fixture(serve, name="site")
other_site = pytest.fixture(serve, name="other_site")
