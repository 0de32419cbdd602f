"""A scripted model server on loopback. It speaks all three protocols and keeps its own bill."""

import itertools
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from cascade_nb import ModelConfig
from tests.support import billing
from tests.support.protocols import PROVIDERS, WRITERS, Asked, Turn, as_aws_event, as_sse
from tests.support.services import THOUGHT, Ollama, Refused, rules_for

APIS = ("chat", "responses", "messages")
PRICE = (2, 10)
#: How many events at the end of a stream say that it is complete.
CLOSING_EVENTS = {"chat": 3, "responses": 1, "messages": 2}
KEY = "sk-test-0123456789abcdef"
#: Bedrock and Vertex name the model in the path.
CLOUD_PATH = re.compile(r"/models?/(.+)[/:](invoke|invoke-with-response-stream|\w*awPredict)$")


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
    #: Send the body again and again.
    endless: bool = False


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
        self.cache = billing.PromptCache()
        #: Refusals that a client can only learn from, which are not among the invalid.
        self.refused = []
        #: The service that each protocol and model's name stand for, as `model` last gave them.
        self.providers = {}
        self.ollama = Ollama()
        self.lock = threading.Lock()
        self._ids = itertools.count(1)

    def answer(self, path, raw, headers):
        body, route = json.loads(raw), path.split("?")[0]
        api = route.split("/")[-1].replace("completions", "chat")
        if cloud := CLOUD_PATH.search(route):
            assert "model" not in body and body["anthropic_version"]
            api, body["model"] = "messages", unquote(cloud[1])
            body.setdefault("stream", cloud[2].endswith("stream"))
        provider = self.providers.get((api, body["model"]), PROVIDERS[api])
        asked = Asked(api, body, len(raw), headers, rules_for(provider, api, body["model"]), path)
        try:
            asked.read()
            assert provider != "ollama" or self.ollama.fits(body), "the prompt would be cut"
            self.asked.append(asked)
            reply = self.script(asked)
        except Refused as refusal:
            self.refused.append(refusal.error)
            reply = Raw(json.dumps({"error": refusal.error}), refusal.status)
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
        provider = self.providers[api, name] = settings.pop("provider", PROVIDERS[api])
        return ModelConfig(name, provider, **settings)

    def hosted(self, rules, **settings):
        """One of `services.PROFILES`, whose rules the server then enforces."""
        settings = ({"price": None} if rules.serves else {}) | settings
        return self.model(rules.api, rules.name, provider=rules.provider, **settings)

    def charge(self, asked, say):
        pieces = [say.text] * bool(say.text) if isinstance(say.text, str) else say.text
        made = []
        for *id, name, arguments in say.calls:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            made.append((id[0] if id else f"call_{next(self._ids)}", name, text))
        thought = THOUGHT[asked.effort]
        written = 10 + (sum(map(len, pieces)) + sum(20 + len(call[2]) for call in made)) // 4
        if too_long := thought + written > asked.max_tokens:
            room = max(0, asked.max_tokens - thought)
            pieces = ["".join(pieces)[: room * 4]] * bool(pieces and room)
            made = made if room else []
        output = asked.max_tokens if say.fill or too_long else thought + written
        prompt = asked.size // self.bytes_per_token + asked.file_tokens + billing.added_input(asked)
        usage = say.usage or (prompt, output + billing.thinking_beyond_the_limit(asked))
        with self.lock:
            cached = (0, 0) if say.usage else self.cache.use(asked, self.bytes_per_token)
            self.bill += (
                cost := billing.cost(asked, self.prices.get(asked.model, PRICE), usage, cached)
            )
        reported = usage if say.report_usage else None
        turn = Turn(pieces, made, say.cut_off or too_long, reported, say.logprob)
        is_withheld = asked.api == "responses" and not asked.body.get("include")
        turn.thinking = asked.prefix or "signed" if thought and not is_withheld else None
        turn.cached, turn.cost = cached, float(cost)
        turn.provider, turn.model = asked.rules.provider, f"{asked.model}-2026-01-01"
        turn.compaction = billing.compaction(asked)
        if asked.rules.serves:
            turn.model, turn.headers = asked.model, {"x-ms-served-model": asked.rules.serves[0]}
        return turn


class Server(Service, ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, script=lambda asked: "Hello.", port=0, tls=None):
        Service.__init__(self, script)
        ThreadingHTTPServer.__init__(self, ("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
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

    def do_GET(self):
        self._answer_as_ollama(None)

    def _answer_as_ollama(self, body):
        status, document = self.server.ollama.answer(self.path, body)
        self._send_whole(status, json.dumps(document))

    def do_POST(self):
        raw = self.rfile.read(length := int(self.headers["content-length"]))
        if len(raw) < length:  # The client was stopped as it sent.
            return
        if self.path.startswith("/api/"):
            self._answer_as_ollama(json.loads(raw))
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        asked, reply = self.server.answer(self.path, raw, headers)
        with suppress(OSError):
            if isinstance(reply, Raw):
                is_stream = reply.body.lstrip().startswith(("data:", "event:", ":"))
                if reply.endless:
                    self._start(200, is_stream, {"transfer-encoding": "chunked"})
                    while not self.server.closing.wait(0.02):
                        self._chunk(reply.body)
                    return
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
            self._send_whole(
                200, json.dumps(reply), False, turn.headers, truncated=bool(say.broken)
            )
            return
        if asked.path.endswith("invoke-with-response-stream"):
            frames = b"".join(map(as_aws_event, reply))
            self.send_response(200)
            self.send_header("content-type", "application/vnd.amazon.eventstream")
            self.send_header("content-length", len(frames))
            self.end_headers()
            self.wfile.write(frames)
            return
        ending = CLOSING_EVENTS[asked.api]
        events = list(map(as_sse, reply))
        content, closing = events[:-ending], "".join(events[-ending:])
        self._start(200, True, {"transfer-encoding": "chunked", **turn.headers})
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
