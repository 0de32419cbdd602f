"""A scripted model server on loopback. It speaks all three protocols and keeps its own bill."""

import itertools
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cascade_nb import ModelConfig
from tests.support.protocols import WRITERS, Asked, Turn, as_sse

APIS = ("chat", "responses", "messages")
PROVIDERS = {"chat": "compatible", "responses": "openai", "messages": "anthropic"}
PRICE = (2, 10)
#: How many events at the end of a stream say that it is complete.
CLOSING_EVENTS = {"chat": 3, "responses": 1, "messages": 2}
KEY = "sk-test-0123456789abcdef"


@dataclass
class Say:
    """A reply. Text may be a list of chunks; a call is ([id,] name, arguments)."""

    text: str | list = ""
    calls: list = field(default_factory=list)
    #: Bill the whole output limit.
    fill: bool = False
    cut_off: bool = False
    report_usage: bool = True
    #: Bill these (input, output) tokens, whatever was sent.
    usage: tuple | None = None
    #: End the reply half-way: "drop" breaks the connection, "end" closes the stream cleanly.
    broken: str | None = None
    delay: float = 0
    #: Send the text, and then wait for this before going on.
    gate: threading.Event | None = None
    chunk_delay: float = 0
    logprob: float | None = None


@dataclass
class Raw:
    """A response given byte for byte. It is not billed."""

    body: str
    status: int = 200
    headers: dict = field(default_factory=dict)


def fail(status, message="Something went wrong", **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Raw(json.dumps({"error": {"message": message}}), status, headers)


def calls(name, **arguments):
    return Say(calls=[(name, arguments)])


def in_turn(*replies):
    """These replies in order, and then the last one for ever."""
    remaining = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda asked: next(remaining)


def call_then_echo(name, **arguments):
    def script(asked):
        if asked.results or not asked.may_call:
            return f"Got {' | '.join(asked.results)[:200]}"
        return calls(name, **arguments)

    return script


def for_ever(name="ping", **options):
    """Calls a tool whenever it may."""
    return lambda asked: Say(calls=[(name, {})], **options) if asked.may_call else "What I have."


class Service:
    """The server without its socket. `script` takes an `Asked`, and gives text, `Say` or `Raw`."""

    url = "http://127.0.0.1:1"

    def __init__(self, script=lambda asked: "Hello."):
        self.script = script
        self.bytes_per_token = 4
        self.prices = {}
        self.asked = []
        #: Requests that a real service would have refused as malformed.
        self.invalid = []
        self.bill = Fraction(0)
        self.lock = threading.Lock()
        self._ids = itertools.count(1)

    def answer(self, path, raw, headers):
        api = path.split("?")[0].split("/")[-1].replace("completions", "chat")
        asked = Asked(api, json.loads(raw), len(raw), headers)
        try:
            asked.read()
            self.asked.append(asked)
            reply = self.script(asked)
        except Exception as error:
            self.invalid.append(repr(error))
            reply = fail(400, repr(error))
        return asked, Say(reply) if isinstance(reply, str) else reply

    def model(self, api="chat", name="test", **settings):
        url = self.url + ("" if api == "messages" else "/v1")
        settings = {
            "base_url": url,
            "api_key": KEY,
            "price": self.prices.get(name, PRICE),
        } | settings
        return ModelConfig(name, settings.pop("provider", PROVIDERS[api]), **settings)

    def charge(self, asked, say):
        pieces = [say.text] * bool(say.text) if isinstance(say.text, str) else say.text
        made = []
        for *id, name, arguments in say.calls:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            made.append((id[0] if id else f"call_{next(self._ids)}", name, text))
        written = 10 + (sum(map(len, pieces)) + sum(20 + len(call[2]) for call in made)) // 4
        if too_long := written > asked.max_tokens:
            pieces = ["".join(pieces)[: asked.max_tokens * 4]] * bool(pieces)
        output = asked.max_tokens if say.fill or too_long else written
        usage = say.usage or (asked.size // self.bytes_per_token, output)
        rates = self.prices.get(asked.model, PRICE)
        with self.lock:
            self.bill += (
                sum(n * Fraction(str(r)) for n, r in zip(usage, rates, strict=True)) / 10**6
            )
        reported = usage if say.report_usage else None
        return Turn(pieces, made, say.cut_off or too_long, reported, say.logprob)


class Server(Service, ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, script=lambda asked: "Hello.", port=0):
        Service.__init__(self, script)
        ThreadingHTTPServer.__init__(self, ("127.0.0.1", port), _Handler)
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # Clients hang up on purpose.

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    @property
    def flags(self):
        return f"--model test --api-base {self.url}/v1 --price 2,10"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        raw = self.rfile.read(length := int(self.headers["content-length"]))
        if len(raw) < length:  # The client was stopped as it sent.
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        asked, reply = self.server.answer(self.path, raw, headers)
        with suppress(OSError):
            if isinstance(reply, Raw):
                is_stream = reply.body.lstrip().startswith(("data:", "event:", ":"))
                self._send_whole(reply.status, reply.body, is_stream, reply.headers)
            else:
                self._say(asked, reply)

    def _start(self, status, is_stream, headers):
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_whole(self, status, text, is_stream=False, headers=None, truncated=False):
        body = text.encode()
        self._start(status, is_stream, {"content-length": len(body), **(headers or {})})
        self.wfile.write(body[: len(body) // 2] if truncated else body)

    def _say(self, asked, say):
        turn = self.server.charge(asked, say)
        self.server.closing.wait(say.delay)
        reply = WRITERS[asked.api](turn, asked.body["stream"])
        # A reply that is whole as HTTP leaves its connection open, since the client will reuse it.
        self.close_connection = say.broken == "drop" if asked.body["stream"] else bool(say.broken)
        if not asked.body["stream"]:
            self._send_whole(200, json.dumps(reply), truncated=bool(say.broken))
            return
        ending = CLOSING_EVENTS[asked.api]
        events = list(map(as_sse, reply))
        content, closing = events[:-ending], "".join(events[-ending:])
        self._start(200, True, {"transfer-encoding": "chunked"})
        if say.broken:
            content, closing = content[:-1], ""
        for chunk in content if say.chunk_delay else ["".join(content)]:
            self._chunk(chunk)
            self.server.closing.wait(say.chunk_delay)
        if say.gate:
            say.gate.wait(60)
        self._chunk(closing)
        if say.broken != "drop":
            self.wfile.write(b"0\r\n\r\n")

    def _chunk(self, text):
        if data := text.encode():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
