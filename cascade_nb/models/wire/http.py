"""What the three protocols share in sending a request."""

import asyncio
import functools
import hashlib
import importlib
import json
import os
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import aclosing
from typing import Any

from cascade_nb.core.context import RunContext
from cascade_nb.core.history import flattened
from cascade_nb.core.keys import key_of
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.money import Price
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import json_bytes
from cascade_nb.exceptions import ProviderExecutionError
from cascade_nb.models.config import ModelConfig, public_url
from cascade_nb.models.credentials import find_key, redacted
from cascade_nb.models.prices import price_of, window_of
from cascade_nb.models.wire.clients import client_for
from cascade_nb.models.wire.errors import ServerError, explain
from cascade_nb.models.wire.reader import MAX_REPLY_BYTES, Json, Reader, ReplyTooLarge, Unfinished
from cascade_nb.runtime.clock import Countdown, blocking

_URL_VARIABLES = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}


class HttpProvider(Provider):
    sdk = "openai"
    path: str
    history_field = "messages"
    reader: type[Reader]
    #: The call ids that the protocol takes. Others, as from another provider, are hashed.
    valid_id = re.compile(r"[\w-]{1,40}", re.ASCII)

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.label = config.label
        self.max_tokens = config.max_tokens
        self.retries = config.retries
        self.context_window = window_of(config)
        from_variable = os.environ.get(_URL_VARIABLES.get(config.provider, ""))
        self.base_url = config.base_url or from_variable or config.preset.base_url or ""
        # Who may be sent the parts of a reply that only its author understands.
        self.origin = key_of(config.label, public_url(self.base_url).rstrip("/"))[:16]
        settings = [config.max_tokens, config.temperature, config.extra_body]
        self.identity = key_of(self.origin, settings)
        self._key: str | None = None

    @property
    def price(self) -> Price | None:
        return price_of(self.config)

    @abstractmethod
    def fields(self, request: Request, max_tokens: int) -> Json:
        """The body, apart from the history and the settings that all protocols name alike."""

    @abstractmethod
    def encode(self, message: Message) -> list[Json]:
        """The protocol's items for one message."""

    def history(self, request: Request, messages: Sequence[Message]) -> bytes:
        return b",".join([self.encoded(message) for message in messages])

    def encoded(self, message: Message) -> bytes:
        try:
            return message.encoded[self.origin]
        except KeyError:
            encoded = message.encoded[self.origin] = json_bytes(self.encode(message))[1:-1]
            return encoded

    def own(self, message: Message) -> Any:
        """The opaque part of a message, if this model wrote it."""
        native = message.native
        return native.payload if native and native.origin == self.origin else None

    def wire_id(self, call_id: str) -> str:
        if self.valid_id.fullmatch(call_id):
            return call_id
        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]

    def body(self, request: Request) -> bytes:
        config = self.config
        fields = {"model": config.name, "stream": config.stream}
        if config.temperature is not None:
            fields["temperature"] = config.temperature
        fields |= config.extra_body or {}
        fields |= self.fields(request, request.max_tokens or self.max_tokens)
        messages = request.messages if request.tools else flattened(request.messages)
        parts = (
            json_bytes(fields)[:-1],
            self.history_field.encode(),
            self.history(request, messages),
        )
        return b'%s,"%s":[%s]}' % parts

    def extra(self, name: str) -> Any:
        return (self.config.extra_body or {}).get(name)

    def size(self, request: Request) -> int:
        return len(self.body(request))

    def size_of(self, messages: Iterable[Message]) -> int:
        return sum(len(self.encoded(message)) + 1 for message in messages)

    async def prepare(self, context: RunContext) -> None:
        if self._key is None:
            self._key = find_key(self.config)
            with blocking():
                importlib.import_module(self.sdk)

    async def complete(self, request: Request, context: RunContext) -> Reply:
        await self.prepare(context)
        client = await client_for(self.sdk, self.base_url, self._key or "")
        body, reader = self.body(request), self.reader(self.origin, context.emit)
        silence = Countdown(self.config.timeout_seconds, asyncio.get_running_loop())
        try:
            async with asyncio.timeout(None) as timeout:
                with silence.calling(functools.partial(timeout.reschedule, 0)):
                    await self._exchange(client, body, reader, silence)
            return reader.reply()
        except Exception as error:
            failure = self._explain(error)
        # Raised out here, so that it keeps no SDK error whose request holds the key.
        raise failure

    async def _exchange(self, client: Any, body: bytes, reader: Reader, silence: Countdown) -> None:
        sdk = importlib.import_module(self.sdk)
        options = {"security": {"bearer_auth": True}} if self.sdk == "openai" else {}
        stream = await client.post(
            self.path,
            cast_to=object,
            content=body,
            options=options,
            stream=True,
            stream_cls=sdk.AsyncStream[object],
        )
        _watch_bytes(stream.response, reader, silence)
        async with stream:
            if self.config.stream and "json" not in stream.response.headers.get("content-type", ""):
                async for event in stream:
                    reader.read_event(event)
            else:
                reader.read_whole(json.loads(await stream.response.aread()))

    def _explain(self, error: Exception) -> ProviderExecutionError:
        import httpx2

        sdk = importlib.import_module(self.sdk)
        label, address = self.label, public_url(self.base_url)
        if isinstance(error, sdk.APIConnectionError):
            error = error.__cause__ if isinstance(error.__cause__, Exception) else OSError()
        if isinstance(error, ServerError | sdk.APIError):
            response = getattr(error, "response", None)
            status = response.status_code if response and response.status_code != 200 else None
            hide = functools.partial(redacted, key=self._key or "", base_url=self.base_url)
            headers = response.headers if response else {}
            return explain(self.config, status, error.body, headers, hide)
        if isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
            message = f"{label} could not be reached at {address}. Check the address and network."
            return ProviderExecutionError(message, retryable=True)
        if isinstance(error, ReplyTooLarge):
            message = f"{label} sent a reply of more than {error}, the limit. Ask for less at once."
            return ProviderExecutionError(message, billable=True)
        if isinstance(error, TimeoutError):
            seconds = self.config.timeout_seconds
            message = (
                f"{label} sent nothing for {seconds:g} s. Raise timeout_seconds if it is slow."
            )
        elif isinstance(error, Unfinished | httpx2.TransportError | OSError):
            message = f"The reply from {label} broke off before it was complete."
        else:
            message = (
                f"{label} sent a reply that cannot be read ({type(error).__name__}). "
                f"Check that {address} speaks the {self.config.preset.protocol} protocol."
            )
        return ProviderExecutionError(message, retryable=True, billable=True)


def _watch_bytes(response: Any, reader: Reader, silence: Countdown) -> None:
    """See what the SDK's events do not show: keep-alives, the total size, and `[DONE]`."""
    read = response.aiter_bytes

    async def watched(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        total, tail = 0, b""
        async with aclosing(read(*args, **kwargs)) as chunks:
            async for chunk in chunks:
                silence.restart()
                total += len(chunk)
                if total > MAX_REPLY_BYTES:
                    raise ReplyTooLarge(f"{MAX_REPLY_BYTES // 2**20} MB")
                tail = tail[-16:] + chunk
                reader.saw_done |= b"\ndata: [DONE]" in tail or b"\ndata:[DONE]" in tail
                yield chunk

    response.aiter_bytes = watched
