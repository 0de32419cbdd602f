"""Sending through an SDK's client: the user's own, or one of ours for each endpoint and loop."""

import asyncio
import functools
import importlib
import json
import os
import ssl
import sys
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from cascade_nb.core.secrets import note_secrets
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import ProviderAccessError
from cascade_nb.models.config import ModelConfig, is_on_this_machine

# A client reads these as it is made, so a change to one calls for a new client.
_TRUST_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy")

_Clients = dict[tuple[object, ...], Any]
_by_loop: dict[asyncio.AbstractEventLoop, tuple[_Clients, AsyncGenerator[None]]] = {}


class NotSent(Exception):
    """The client failed before it sent anything, as when it finds no credentials."""


@dataclass(repr=False)
class Connection:
    """A client, with the credentials for one request."""

    client: Any
    config: ModelConfig
    key: str
    headers: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        config, self.headers = self.config, {}
        note_secrets({"api_key": self.key})
        if config.client is not None:
            # A connection serves one event loop, and the magic and `await` use different ones.
            self.headers["Connection"] = "close"
        elif self.key:
            self.headers["Authorization"] = f"Bearer {self.key}"
        for name, value in (config.headers or {}).items():
            self.headers[name.title()] = value.strip()

    async def stream(self, path: str, body: bytes) -> Any:
        if self.config.client is None:
            # The SDK would parse a relative path three times over.
            path = f"{str(self.client.base_url).rstrip('/')}{path}"
            sent: dict[str, Any] = {"content": body}
        else:
            # Bedrock's, Vertex's and Azure's move the model's name from the body to the path.
            sent = {"body": json.loads(body)}
        kind = _stream_class(self.config.preset.sdk)
        return await self._send("post", path, stream=True, stream_cls=kind, **sent)

    async def ask(self, url: str, document: Any = None) -> Any:
        """One JSON document, from another of the server's endpoints."""
        return await (
            self._send("post", url, body=document) if document else self._send("get", url)
        )

    async def _send(self, method: str, path: str, **arguments: Any) -> Any:
        sdk = sys.modules[self.config.preset.sdk]  # The client comes from it.
        # Retries must pass the budget, and time-outs must not count a blocked loop: both are ours.
        # A redirect could carry the key, and the prompt, to another host.
        options: dict[str, Any] = {"max_retries": 0, "timeout": None, "follow_redirects": False}
        options["headers"] = self.headers
        if self.config.client is None and self.config.headers:
            # A gateway that knows its callers by another header would refuse the placeholder key.
            options["headers"] = {"Authorization": sdk.Omit()} | self.headers
        if sdk.__name__ == "openai":
            options["security"] = {"bearer_auth": True}
        try:
            send = getattr(self.client, method)
            return await send(path, cast_to=object, options=options, **arguments)
        except (sdk.APIError, importlib.import_module("httpx2").HTTPError):
            raise
        except Exception as error:
            raise NotSent(one_line(f"{type(error).__name__}: {error}", 300)) from None


@functools.cache
def _stream_class(sdk: str) -> Any:
    return importlib.import_module(sdk).AsyncStream[object]


async def client_for(sdk: str, base_url: str) -> Any:
    loop = asyncio.get_running_loop()
    if loop not in _by_loop:
        _by_loop[loop] = {}, _close_with_loop(loop)
        await anext(_by_loop[loop][1])
    clients = _by_loop[loop][0]
    trust = tuple(map(_version_of, _TRUST_VARIABLES))
    key = sdk, base_url, trust, *map(os.environ.get, _PROXY_VARIABLES)
    if key not in clients:
        clients[key] = _connect(sdk, base_url, _tls(trust))
    return clients[key]


async def _close_with_loop(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
    # Finalising async generators is the one hook that asyncio offers at a loop's end.
    try:
        yield
    finally:
        for client in _by_loop.pop(loop)[0].values():
            await client.close()


def _version_of(variable: str) -> tuple[str, int]:
    path = os.environ.get(variable, "")
    try:
        return path, os.stat(path).st_mtime_ns if path else 0
    except OSError:
        return path, 0


@functools.cache
def _tls(trust: object) -> ssl.SSLContext:
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        problem = "holds no certificate" if isinstance(error, ssl.SSLError) else "cannot be read"
        raise ProviderAccessError(
            f"SSL_CERT_FILE names {os.environ.get('SSL_CERT_FILE')}, which {problem}. "
            "Set it to a PEM file, whose text starts with -----BEGIN CERTIFICATE-----."
        ) from None


def _connect(sdk: str, base_url: str, tls: ssl.SSLContext) -> Any:
    module = importlib.import_module(sdk)
    address = urlsplit(base_url)
    http = module.DefaultAsyncHttpxClient(verify=tls, trust_env=not is_on_this_machine(base_url))
    kind = module.AsyncOpenAI if sdk == "openai" else module.AsyncAnthropic
    client = kind(
        api_key="none",  # Each request brings its own.
        base_url=address._replace(query="").geturl(),
        default_query=dict(parse_qsl(address.query)),
        http_client=http,
    )
    if sdk == "openai" and address.hostname != "api.openai.com":
        # The SDK fills these from OPENAI_* variables, which are not for other servers.
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = {}
    return client
