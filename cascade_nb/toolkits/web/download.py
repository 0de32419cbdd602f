"""What the web tools share: a client, a bounded body, and failures in plain words."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2

from cascade_nb.core.text import one_line

MAX_BODY_BYTES = 5_000_000


@asynccontextmanager
async def web_client() -> AsyncIterator[httpx2.AsyncClient]:
    """Follows no redirect. The tool's time-out bounds the whole exchange, also a slow drip."""
    headers = {"User-Agent": "cascade-nb"}
    try:
        async with httpx2.AsyncClient(headers=headers, timeout=None) as client:
            yield client
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = one_line(str(error), 200) or type(error).__name__
        raise ConnectionError(f"The request failed: {cause}") from None


async def bounded_body(response: httpx2.Response) -> bytes:
    too_large = ValueError(f"The response is over the limit of {MAX_BODY_BYTES // 10**6} MB.")
    declared = response.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in response.aiter_bytes():  # Counted after decompression.
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)
