"""One SDK client for each endpoint and event loop."""

import asyncio
import functools
import importlib
import ssl
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import parse_qsl, urlsplit

_Clients = dict[tuple[str, str, str], Any]
_by_loop: dict[asyncio.AbstractEventLoop, tuple[_Clients, AsyncGenerator[None]]] = {}


async def client_for(sdk: str, base_url: str, key: str) -> Any:
    loop = asyncio.get_running_loop()
    if loop not in _by_loop:
        _by_loop[loop] = {}, _close_with_loop(loop)
        await anext(_by_loop[loop][1])
    clients = _by_loop[loop][0]
    if (sdk, base_url, key) not in clients:
        clients[sdk, base_url, key] = _connect(sdk, base_url, key)
    return clients[sdk, base_url, key]


async def _close_with_loop(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
    # Finalising async generators is the one hook that asyncio offers at a loop's end.
    try:
        yield
    finally:
        for client in _by_loop.pop(loop)[0].values():
            await client.close()


@functools.cache
def _tls() -> ssl.SSLContext:
    import httpx2

    return httpx2.create_ssl_context()


def _connect(sdk: str, base_url: str, key: str) -> Any:
    module = importlib.import_module(sdk)
    address = urlsplit(base_url)
    http = module.DefaultAsyncHttpxClient(
        verify=_tls(),
        # A redirect could carry the key, and the prompt, to another host.
        follow_redirects=False,
        trust_env=address.hostname not in ("127.0.0.1", "localhost", "::1"),
    )
    kind = module.AsyncOpenAI if sdk == "openai" else module.AsyncAnthropic
    # Retries must pass the budget, and time-outs must not count a blocked loop: both are ours.
    client = kind(
        api_key=key or "none",
        base_url=address._replace(query="").geturl(),
        default_query=dict(parse_qsl(address.query)),
        http_client=http,
        max_retries=0,
        timeout=None,
    )
    if sdk == "openai" and address.hostname != "api.openai.com":
        # The SDK fills these from OPENAI_* variables, which are not for other servers.
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = {}
    return client
