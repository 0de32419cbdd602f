"""What the three protocols share in sending a request."""

import asyncio
import functools
import hashlib
import importlib
import json
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from cascade_nb.core.calls import ToolSpec
from cascade_nb.core.content import File
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import BodySent, Notice
from cascade_nb.core.history import flattened
from cascade_nb.core.keys import key_of
from cascade_nb.core.messages import WRAP_UP_NOTE, Message, Reply, Request
from cascade_nb.core.money import Price
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import json_bytes
from cascade_nb.exceptions import ProviderConfigurationError, ProviderExecutionError
from cascade_nb.models.charges import steering_headers, surcharges
from cascade_nb.models.config import ModelConfig, public_query, public_url
from cascade_nb.models.credentials import current_key, find_address, find_key
from cascade_nb.models.prices import current_period, price_of, unbounded_charge, window_of
from cascade_nb.models.profiles import Profile, corrected
from cascade_nb.models.wire import files, thinking
from cascade_nb.models.wire.caching import CachePlanner, Marks
from cascade_nb.models.wire.clients import Connection, client_for
from cascade_nb.models.wire.errors import details_of, explain
from cascade_nb.models.wire.reader import MAX_REPLY_BYTES, Expected, Json, Reader, ReplyTooLarge
from cascade_nb.models.wire.schemas import for_service
from cascade_nb.runtime.clock import Countdown, blocking, when_time_is_up

#: The most that cache marks, or a ceiling on the price, add to a body as it leaves.
_LATE_BYTES = 400
_WRAP_UP = Message("user", WRAP_UP_NOTE)
#: Profiles that a server's refusal has corrected, by origin.
_corrected: dict[str, Profile] = {}
#: What replies have shown of the bill, by origin: the model behind a deployment, and the region.
_billed_as: dict[str, tuple[str, object]] = {}


class HttpProvider(Provider):
    path: str
    history_field = "messages"
    effort_path: tuple[str, ...] = ()
    reader: type[Reader]

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.sdk = config.preset.sdk
        self.label = config.label
        self.max_tokens = int(config.max_tokens)
        self.retries = config.retries
        self.context_window = window_of(config)
        self.base_url = find_address(config)
        self.origin = _origin(self.label, self.base_url)
        settings = [config.max_tokens, config.temperature, config.extra_body]
        added = {"effort": config.effort, "headers": steering_headers(config) or None}
        self.identity = key_of(self.origin, settings, **added)
        self.identity_at_any_limit = key_of(self.origin, [None, *settings[1:]], **added)
        profile = _corrected.get(self.origin) or config.profile
        self._adopt(profile)
        self.vision = profile.vision
        self._priced: tuple[object, Price | None] = None, None
        if (price := self.price) and price.assumed:
            self.caption = "price assumed"
        self._per_pdf_page = surcharges(config).per_pdf_page
        self._checked: object = None
        self._unbounded: str | None = None
        self._valid_id = re.compile(profile.call_ids, re.ASCII)
        self._schemas: dict[str, Json] = {}
        self._attachments = files.Attachments()
        self._caching = CachePlanner()
        if config.client is None:
            self.path = _rest_of_path(self.base_url, self.path)
        self._from_colab: dict[str, str] = {}
        self._is_prepared = False
        self._loop: asyncio.AbstractEventLoop | None = None

    def _adopt(self, profile: Profile) -> None:
        self.profile = profile
        self._thinking = thinking.Thinking(self.config, profile, self.effort_path)
        if self._thinking.is_on:
            self.least_output = self._thinking.least_output
        rule = profile.temperature
        #: It takes a temperature, and gives log-probabilities.
        self._may_sample = rule == "always" or (
            rule == "unless thinking" and not self._thinking.is_on
        )
        self._temperature = self.config.temperature if self._may_sample else None

    @property
    def price(self) -> Price | None:
        terms = current_period(), _billed_as.get(self.origin, ("", None))
        if self._priced[0] != terms:
            self._priced = terms, _price(self.config, terms[0], *terms[1])
        return self._priced[1]

    @property
    def price_is_unconfirmed(self) -> bool:  # type: ignore[override]
        is_guessed = self.profile.names_deployments and self.config.price is None
        return is_guessed and self.origin not in _billed_as

    def price_for(self, request: Request) -> Price | None:
        price = self.price
        if not (price and self._per_pdf_page):
            return price
        pages = sum(f.pages for m in request.messages if m.parts for f in m.files if f.is_pdf)
        return replace(price, per_request=price.per_request + pages * self._per_pdf_page)

    def budget_problem(self) -> str | None:
        # Each row of a batch asks. The user's dicts can change in place, so they are compared.
        price, config = self.price, self.config
        if (asked := (price, repr([config.extra_body, config.headers]))) != self._checked:
            self._checked = asked
            self._unbounded = unbounded_charge(config, price) if price else None
        if self._unbounded:
            return f"No budget can hold for {self.label}, so nothing was sent: {self._unbounded}"
        return super().budget_problem()

    @abstractmethod
    def fields(self, request: Request, max_tokens: int, marks: Marks) -> Json:
        """The body, apart from the history and the settings that all protocols name alike."""

    @abstractmethod
    def encode(self, message: Message) -> list[Json]:
        """The protocol's items for one message."""

    @abstractmethod
    def history(self, request: Request, marks: Marks) -> bytes:
        """The items of every message, with commas between."""

    def encoded(self, message: Message) -> bytes:
        if (encoded := message.encoded.get(self.origin)) is None:
            encoded = message.encoded[self.origin] = json_bytes(self.encode(message))[1:-1]
        return encoded

    def own(self, message: Message) -> Any:
        """The opaque part of a message, if this model wrote it."""
        native = message.native
        return thinking.unbound(native.payload) if native and native.origin == self.origin else None

    def wire_id(self, call_id: str) -> str:
        if self._valid_id.fullmatch(call_id):
            return call_id
        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]

    def wire_tool(self, tool: ToolSpec, schema_field: str = "parameters") -> Json:
        if tool.digest not in self._schemas:
            self._schemas[tool.digest] = for_service(tool.parameters, self.profile)
        return tool.as_json(schema_field) | {schema_field: self._schemas[tool.digest]}

    def extra(self, name: str) -> Any:
        return (self.config.extra_body or {}).get(name)

    def settings(self, request: Request) -> Json:
        """The fields that the user chose. `fields` may build on them."""
        fields: Json = {"model": self.config.name, "stream": self.config.stream}
        if self._temperature is not None:
            fields["temperature"] = self._temperature
        if self.profile.service_tier:
            fields["service_tier"] = self.profile.service_tier
        fields |= self._thinking.fields(request)
        for name, value in (self.config.extra_body or {}).items():
            is_shared = name != "thinking" and isinstance(fields.get(name), dict)
            fields[name] = fields[name] | value if is_shared and isinstance(value, dict) else value
        return fields

    def budget_fields(self, price: Price) -> Json:
        """What a request under a budget adds, so that the server keeps to the price."""
        return {}

    def instructions(self, request: Request) -> str:
        # A change to them would void bound thinking, so the wrap-up's note then goes last.
        return request.system if self.profile.binds_thinking else request.instructions

    def _shaped(self, request: Request) -> Request:
        if request.tools_forbidden and request.tools and not self.profile.obeys_tool_choice:
            request = replace(request, system=request.instructions, tools=())
        if not request.tools and len(request.messages) > 1:
            return replace(request, messages=flattened(request.messages))
        if request.wrap_up and request.tools and self.profile.binds_thinking:
            return replace(request, messages=(*request.messages, _WRAP_UP))
        return request

    def _outline(self, request: Request, marks: Marks, late_fields: Json) -> bytes:
        """The body of a shaped request, with a mark in place of each file."""
        if self.profile.binds_thinking and any(message.native for message in request.messages):
            request = thinking.without_stale_thinking(request, self.origin)[0]
        limit = request.max_tokens or self.max_tokens
        fields = self.settings(request) | self.fields(request, limit, marks) | late_fields
        parts = json_bytes(fields)[:-1], self.history_field.encode(), self.history(request, marks)
        return b'%s,"%s":[%s]}' % parts

    def _body(self, shaped: Request, marks: Marks, late_fields: Json) -> bytes:
        return self._attachments.filled(self._outline(shaped, marks, late_fields), shaped.messages)

    def _marked(self, request: Request, in_batch: bool) -> tuple[Request, Marks]:
        shaped = self._shaped(request)
        if self.profile.marks_cache and not self.extra("cache_control"):
            return self._caching.plan(shaped, in_batch)
        return shaped, Marks()

    def body(self, request: Request) -> bytes:
        return self._body(*self._marked(request, in_batch=False), {})

    def check_file(self, file: File) -> None:
        super().check_file(file)
        if file.is_pdf and self.profile.pdf_part is None:
            raise ProviderConfigurationError(
                f"{self.label} takes no PDF, so nothing was sent. Send its text, or its pages as "
                "images, or name another model."
            )

    def file_tokens(self, file: File) -> int:
        return files.tokens_of(file, self.profile)

    def size(self, request: Request) -> int:
        late = _LATE_BYTES if self.profile.marks_cache or self.profile.routes_by_price else 0
        outline = self._outline(self._shaped(request), Marks(), {})
        return len(outline) + late + self._tokens_of_files(request.messages)

    def size_of(self, messages: Iterable[Message]) -> int:
        messages = list(messages)
        text = sum(len(self.encoded(message)) + 1 for message in messages)
        return text + self._tokens_of_files(messages)

    def _tokens_of_files(self, messages: Sequence[Message]) -> int:
        return sum(self.file_tokens(file) for m in messages if m.parts for file in m.files)

    async def prepare(self, context: RunContext) -> None:
        if self._is_prepared:
            return
        find_key(self.config, self._from_colab)
        with blocking():
            importlib.import_module(self.sdk)
        self._is_prepared = True
        for warning in self._warnings():
            context.emit(Notice(warning, warning=True))

    def _warnings(self) -> Iterator[str]:
        config = self.config
        if config.temperature is not None and self._temperature is None:
            when = " while it thinks" * (self.profile.temperature == "unless thinking")
            yield f"{self.label} takes no temperature{when}, so none was sent."
        is_met = config.effort is None or (config.effort == "none" and not self.profile.thinks)
        if self.profile.efforts == {} and not is_met:
            yield f"{self.label} has no effort to set, so none was sent."
        if config.effort and self._thinking.excludes_effort:
            yield f"{self.label} takes no effort beside a thinking_config, so none was sent."
        if self.caption:
            yield (
                f"{self.label} is not in the price list, so its cost and any budget assume the "
                "highest price of its other versions. Give price= (--price), or upgrade "
                "genai-prices."
            )

    async def complete(self, request: Request, context: RunContext) -> Reply:
        await self.prepare(context)
        config = self.config
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._client = config.client or await client_for(self.sdk, self.base_url)
            self._loop = loop
        connection = Connection(self._client, config, await current_key(config, self._from_colab))
        price = self.price if context.account and context.account.ledgers else None
        late_fields = self.budget_fields(price) if price else {}
        while True:
            profile = self.profile
            shaped, marks = self._marked(request, in_batch=context.row is not None)
            make_body = functools.partial(self._body, shaped, marks, late_fields)
            body = make_body()
            context.emit(BodySent(make_body))
            outcome = await self._attempt(connection, body, request, context)
            if isinstance(outcome, Reply):
                break
            lesson = corrected(profile, str(outcome))
            if outcome.billable or lesson == profile:
                raise outcome  # Not where it was caught, so it keeps no request with its key.
            _corrected[self.origin], known = lesson, set(self._warnings())
            self._adopt(lesson)
            for warning in set(self._warnings()) - known:
                context.emit(Notice(warning, warning=True))
        if outcome.native and profile.binds_thinking:
            return thinking.bound(outcome, thinking.without_stale_thinking(shaped, self.origin)[1])
        return outcome

    async def _attempt(
        self, connection: Connection, body: bytes, request: Request, context: RunContext
    ) -> Reply | ProviderExecutionError:
        limit = request.max_tokens or self.max_tokens
        expected = Expected(limit, self.profile.routes_by_price, b"</think>" in body)
        reader = self.reader(self.origin, context.emit, expected)
        silence = Countdown(self.config.timeout_seconds, asyncio.get_running_loop())
        try:
            async with asyncio.timeout(None) as timeout:
                with when_time_is_up(silence.left, functools.partial(timeout.reschedule, 0)):
                    await self.check_first(connection, body, request, context)
                    silence.restart()
                    await self._exchange(connection, body, reader, silence)
            return reader.reply()
        except ProviderExecutionError as error:
            return error
        except Exception as error:
            rescued = reader.rescued(details_of(error), request)
            return rescued or explain(error, connection, self.base_url, reader.has_output)
        finally:
            if reader.headers is not None:
                model, region = _billed_as.get(self.origin, ("", None))
                _billed_as[self.origin] = reader.true_model or model, reader.region or region

    async def check_first(
        self, connection: Connection, body: bytes, request: Request, context: RunContext
    ) -> None:
        """Raise if the server would take this request, and answer another."""

    async def _exchange(
        self, connection: Connection, body: bytes, reader: Reader, silence: Countdown
    ) -> None:
        stream = await connection.stream(self.path, body)
        # A plain dict is far quicker to ask for a header that is not there.
        headers = reader.headers = dict(stream.response.headers.multi_items())
        is_streamed = self.config.stream and "json" not in headers.get("content-type", "")
        _watch_bytes(stream.response, reader, None if is_streamed else silence)
        async with stream:
            if is_streamed:
                heard_at = 0
                async for event in stream:
                    # Events that arrived together need only one restart.
                    if heard_at < reader.bytes_read and not reader.is_keep_alive(event):
                        heard_at = reader.bytes_read
                        silence.restart()
                    reader.read_event(event)
            else:
                reader.read_whole(json.loads(await stream.response.aread()))


def _price(config: ModelConfig, period: int, served_as: str, region: object) -> Price | None:
    if region == "us":  # A workspace can default to it.
        config = replace(config, extra_body={"inference_geo": region, **(config.extra_body or {})})
    is_listed = served_as and config.price is None
    return price_of(replace(config, name=served_as) if is_listed else config, period)


@functools.lru_cache(maxsize=64)
def _origin(label: str, base_url: str) -> str:
    """Who may be sent the parts of a reply that only its author understands."""
    address, query = public_url(base_url).rstrip("/"), public_query(base_url)
    return key_of(label, address, query=query or None)[:16]


@functools.lru_cache(maxsize=64)
def _rest_of_path(base_url: str, path: str) -> str:
    """What `path` adds to the address. Gateways give theirs with or without its first steps."""
    base, steps = urlsplit(base_url).path.rstrip("/"), path.split("/")
    starts = ["/".join(steps[:count]) for count in range(len(steps), 0, -1)]
    return path.removeprefix(next(start for start in starts if base.endswith(start)))


def _watch_bytes(response: Any, reader: Reader, silence: Countdown | None) -> None:
    """See what the SDK's events do not show: the size, `[DONE]`, and a whole reply's progress."""
    read = response.aiter_bytes

    async def watched(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        tail = b""
        vars(response).pop("aiter_bytes", None)  # A cycle would keep the whole run in memory.
        async with aclosing(read(*args, **kwargs)) as chunks:
            async for chunk in chunks:
                if silence and chunk.strip():  # Blank lines are keep-alives.
                    silence.restart()
                reader.bytes_read += len(chunk)
                if reader.bytes_read > MAX_REPLY_BYTES:
                    raise ReplyTooLarge(f"{MAX_REPLY_BYTES // 2**20} MB")
                tail = tail[-16:] + chunk
                reader.saw_done |= b"\ndata: [DONE]" in tail or b"\ndata:[DONE]" in tail
                yield chunk

    response.aiter_bytes = watched
