"""The server's side of the three protocols: checking a request, and writing a reply.

This shares no code with the package, so the two cannot agree on a mistake.
"""

import base64
import json
import re
import struct
import zlib
from dataclasses import dataclass, field
from itertools import groupby

from tests.support.billing import Attached, chained, is_marked
from tests.support.services import Rules, check

PARTS = {
    "chat": ("text", "image_url", "file", "document_url"),
    "responses": ("input_text", "output_text", "input_image", "input_file"),
    "messages": ("text", "image", "document"),
}
PDF_PARTS = {"responses": "input_file", "messages": "document"}
PROVIDERS = {"chat": "compatible", "responses": "openai", "messages": "anthropic"}
# Turns that the package adds, which a script should not take for the user's.
WRAP_UP, FROM_A_TOOL = "No more tools can be used.", "From the result of"


@dataclass
class Asked:
    """A request, in the same terms for every protocol."""

    api: str
    body: dict
    #: The bytes of the body, without the data of its files.
    size: int
    headers: dict
    rules: Rules | None = None
    path: str = ""
    system: str = ""
    prompts: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    results: list = field(default_factory=list)
    files: list = field(default_factory=list)
    effort: str | None = None
    #: The prompt's pieces in order, each as (section, block, its files).
    blocks: list = field(default_factory=list)
    #: A hash of all the blocks, to which thinking is bound.
    prefix: str = ""
    #: For each thinking block, its signature and the hash of what came before it.
    signatures: list = field(default_factory=list)
    _open: set = field(default_factory=set)
    _files_placed: int = 0

    def __post_init__(self):
        self.rules = self.rules or Rules(PROVIDERS[self.api], self.api)

    @property
    def model(self):
        return self.body["model"]

    @property
    def prompt(self):
        return self.prompts[-1]

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def may_call(self):
        return bool(self.tools) and self.body.get("tool_choice") not in ("none", {"type": "none"})

    @property
    def max_tokens(self):
        (limit,) = (n for name, n in self.body.items() if re.fullmatch(r"max_\w*tokens", name))
        return limit

    @property
    def schemas(self):
        tools = [tool.get("function", tool) for tool in self.body.get("tools", [])]
        return [tool.get("parameters") or tool["input_schema"] for tool in tools]

    @property
    def output_format(self):
        form = self.body.get("response_format")
        if form:
            return form | form.get("json_schema", {})
        return (self.body.get("text") or self.body.get("output_config") or {}).get("format")

    @property
    def file_tokens(self):
        return sum(file.tokens(self.rules.image) for file in self.files)

    def _text(self, role, text):
        assert not self._open, f"calls without results: {self._open}"
        if role == "system":
            self.system = text
        elif role == "user" and text.startswith(WRAP_UP):
            self.system = f"{self.system}\n\n{text}".strip()
        elif text:
            (self.prompts if role == "user" else self.answers).append(text)

    def _call(self, id, name, arguments):
        assert id and id not in {call[0] for call in self.calls}, f"empty or repeated id {id!r}"
        assert re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"bad name {name!r}"
        assert isinstance(arguments, dict), "arguments must be an object"
        self.calls.append((id, name, arguments))
        self._open.add(id)

    def _result(self, id, text):
        assert id in self._open and text, f"empty result, or one without a call: {id!r}"
        self._open.remove(id)
        self.results.append(text)

    def _block(self, section, block):
        """Note one more piece of the prompt, with the files that were just read from it."""
        self.blocks.append((section, block, self.files[self._files_placed :]))
        self._files_placed = len(self.files)
        if self.rules.binds_thinking:
            self.prefix = chained(self.prefix, block)

    def _file(self, role, url):
        media_type, data = re.fullmatch(r"data:([\w/]+);base64,(.*)", url).groups()
        self.files.append(Attached.read(role, media_type, data))
        self.size -= len(data)

    def _parts(self, role, parts, marks=True):
        """The texts of a list of parts in any protocol. One that a cache mark splits is whole."""
        texts, is_split = [], False
        for part in parts:
            kind = part["type"]
            assert kind in PARTS[self.api], f"{kind} is no part of this protocol"
            if kind.endswith("text"):
                assert part["text"].strip() or self.api != "messages", "blank text"
                texts.append((texts.pop() if is_split else "") + part["text"])
            else:
                assert role in ("user", "tool"), f"a file from the {role}"
                self._file(role, _url_of(part))
                is_pdf = bool(self.files[-1].pages)
                pdf_part = PDF_PARTS.get(self.api) or self.rules.pdf_part
                assert kind == pdf_part if is_pdf else "image" in kind, f"the wrong part: {kind}"
            is_split = kind.endswith("text") and is_marked(part)
            if marks:
                self._block("system" if role == "system" else "messages", part)
        return texts

    def read(self):
        """Raises AssertionError for what the real service would refuse."""
        for tool in self.body.get("tools", ()):
            self._block("tools", tool)
        getattr(self, f"_read_{self.api}")()
        assert self.prompts and not self._open, f"calls without results: {self._open}"
        assert self.tools or not (self.calls or "tool_choice" in self.body), "tools are missing"
        check(self)
        return self

    def _read_chat(self):
        before = None
        for message in self.body["messages"]:
            role, content = message["role"], message["content"]
            for detail in message.get("reasoning_details", ()):
                self.signatures.append((detail["signature"], self.prefix))
            parts = (
                content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
            )
            is_from_tool = before != "user" and parts[0].get("text", "").startswith(FROM_A_TOOL)
            texts = self._parts("tool" if is_from_tool else role, parts)
            if role == "tool":
                assert len(texts) == len(parts), "a tool's message can hold only text"
                self._result(message["tool_call_id"], "".join(texts))
            for text in [""] if is_from_tool else () if role == "tool" else texts:
                self._text(role, text)
            for call in message.get("tool_calls", []):
                assert len(call["id"]) <= 40
                function = call["function"]
                self._call(call["id"], function["name"], json.loads(function["arguments"]))
                self._block("messages", call)
            before = role

    def _read_responses(self):
        def texts(role, content):
            parts = (
                [{"type": "input_text", "text": content}] if isinstance(content, str) else content
            )
            return self._parts(role, parts)

        assert self.max_tokens >= 16
        self.system = "".join(texts("system", self.body.get("instructions", [])))
        for item in self.body["input"]:
            if item["type"] == "function_call":
                self._block("messages", item)
                self._call(item["call_id"], item["name"], json.loads(item["arguments"]))
            elif item["type"] == "function_call_output":
                self._result(item["call_id"], "".join(texts("tool", item["output"])))
            elif item["type"] != "reasoning":
                for text in texts(item["role"], item["content"]):
                    self._text(item["role"].replace("developer", "system"), text)

    def _read_messages(self):
        if system := self.body.get("system"):
            parts = [{"type": "text", "text": system}] if isinstance(system, str) else system
            self.system = "".join(self._parts("system", parts))
        for index, message in enumerate(self.body["messages"]):
            role = message["role"]
            assert role == ("user", "assistant")[index % 2] and message["content"]
            for is_plain, blocks in groupby(
                message["content"], lambda b: b["type"] in PARTS["messages"]
            ):
                for text in self._parts(role, blocks) if is_plain else ():
                    self._text(role, text)
                for block in () if is_plain else blocks:
                    self._read_block(block)
            assert role == "assistant" or not self._open, "results must share one turn"
        assert self.body["messages"][-1]["role"] == "user"

    def _read_block(self, block):
        if block["type"] == "tool_use":
            assert re.fullmatch(r"[\w-]+", block["id"], re.ASCII)
            self._call(block["id"], block["name"], block["input"])
        elif block["type"] == "tool_result":
            content = block["content"]
            text = (
                content
                if isinstance(content, str)
                else "".join(self._parts("tool", content, False))
            )
            self._result(block["tool_use_id"], text)
        elif block["type"] == "thinking":
            self.signatures.append((block["signature"], self.prefix))
        self._block("messages", block)


def _url_of(part):
    if source := part.get("source"):
        return f"data:{source['media_type']};{source['type']},{source['data']}"
    if file := part.get("file") or (part["type"] == "input_file" and part):
        assert file["filename"]
        return file["file_data"]
    url = part.get("image_url") or part["document_url"]
    return url["url"] if part["type"] == "image_url" else url


@dataclass
class Turn:
    """A reply to write. Each call is (id, name, arguments as text)."""

    pieces: list
    calls: list
    cut_off: bool
    usage: tuple | None
    logprob: float | None = None
    #: The signature of its thinking, if it thought.
    thinking: str | None = None
    #: Of the input tokens, those read from the cache and those written to it.
    cached: tuple = (0, 0)
    cost: float | None = None
    provider: str = ""
    model: str = "test"
    headers: dict = field(default_factory=dict)
    #: The input and output tokens of a compaction, which Claude's totals leave out.
    compaction: tuple | None = None

    @property
    def text(self):
        return "".join(self.pieces)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat(turn, stream):
    finish = "length" if turn.cut_off else "tool_calls" if turn.calls else "stop"
    usage = turn.usage and {"prompt_tokens": turn.usage[0], "completion_tokens": turn.usage[1]}
    if usage and any(turn.cached):
        names = "cached_tokens", "cache_write_tokens"
        usage["prompt_tokens_details"] = dict(zip(names, turn.cached, strict=True))
    if usage and turn.provider == "openrouter":
        usage |= {"cost": turn.cost, "is_byok": False}
    detail = {"type": "reasoning.text", "text": "Hm.", "signature": turn.thinking, "index": 0}
    thoughts = {
        "deepseek": {"reasoning_content": "Hm."},
        "openrouter": {"reasoning_details": [detail]},
    }
    thought = thoughts.get(turn.provider, {"reasoning": "Hm."}) if turn.thinking else {}
    signed = {"extra_content": {"google": {"thought_signature": turn.thinking}}}
    signed = signed if turn.thinking and turn.provider == "gemini" else {}
    last = {"finish_reason": finish}
    if turn.logprob is not None:
        last["logprobs"] = {"content": [{"token": "x", "logprob": turn.logprob}]}
    if not stream:
        calls = [{"id": i, "function": {"name": n, "arguments": a}} for i, n, a in turn.calls]
        calls = [call | signed for call in calls[:1]] + calls[1:]
        message = {"role": "assistant", "content": turn.text, "tool_calls": calls, **thought}
        return {"choices": [{"message": message, **last}], "usage": usage, "model": turn.model}
    deltas = [thought] * bool(thought) + [{"content": piece} for piece in turn.pieces]
    for index, (id, name, arguments) in enumerate(turn.calls):
        first, second = _halves(arguments)
        opening = {"index": index, "id": id, "function": {"name": name, "arguments": first}}
        closing = {"index": index, "function": {"arguments": second}}
        deltas += [
            {"tool_calls": [opening if index else opening | signed]},
            {"tool_calls": [closing]},
        ]
    events = [
        {"choices": [], "model": turn.model},
        *({"choices": [{"delta": delta}]} for delta in deltas),
    ]
    return [
        *events,
        {"choices": [{"delta": {}, **last}]},
        {"choices": [], "usage": usage},
        "[DONE]",
    ]


def responses(turn, stream):
    text = {"type": "output_text", "text": turn.text}
    reasoning = {"type": "reasoning", "summary": [], "encrypted_content": turn.thinking}
    output = [reasoning] * bool(turn.thinking)
    output += [{"type": "message", "role": "assistant", "content": [text]}] * bool(turn.text)
    output += [
        {"type": "function_call", "call_id": i, "name": n, "arguments": a} for i, n, a in turn.calls
    ]
    status = "incomplete" if turn.cut_off else "completed"
    usage = turn.usage and {"input_tokens": turn.usage[0], "output_tokens": turn.usage[1]}
    response = {"status": status, "output": output, "usage": usage, "model": turn.model}
    if usage and any(turn.cached):
        names = "cached_tokens", "cache_write_tokens"
        usage["input_tokens_details"] = dict(zip(names, turn.cached, strict=True))
    if turn.cut_off:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    if not stream:
        return response
    events = [{"type": "response.created", "response": {"status": "in_progress"}}]
    events += [{"type": "response.output_text.delta", "delta": piece} for piece in turn.pieces]
    for _, _, arguments in turn.calls:
        kind = "response.function_call_arguments.delta"
        events += [{"type": kind, "delta": half} for half in _halves(arguments)]
    return [*events, {"type": f"response.{status}", "response": response}]


def messages(turn, stream):
    stop = "max_tokens" if turn.cut_off else "tool_use" if turn.calls else "end_turn"
    usage = turn.usage and {"input_tokens": turn.usage[0], "output_tokens": turn.usage[1]}
    if usage and any(turn.cached):
        usage["input_tokens"] -= sum(turn.cached)
        usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"] = turn.cached
    if usage and turn.compaction:
        counts = dict(zip(("input_tokens", "output_tokens"), turn.compaction, strict=True))
        usage["iterations"] = [{"type": "compaction", **counts}, {"type": "message", **usage}]
    thinking = {"type": "thinking", "thinking": "", "signature": ""}
    uses = [{"type": "tool_use", "id": i, "name": n, "input": {}} for i, n, _ in turn.calls]
    if not stream:
        uses = [
            u | {"input": json.loads(c[2] or "{}")} for u, c in zip(uses, turn.calls, strict=True)
        ]
        content = [thinking | {"signature": turn.thinking}] * bool(turn.thinking)
        content += [{"type": "text", "text": turn.text}, *uses]
        return {"content": content, "stop_reason": stop, "usage": usage, "model": turn.model}
    blocks = [(thinking, "signature_delta", "signature", [turn.thinking])] * bool(turn.thinking)
    blocks += [({"type": "text", "text": ""}, "text_delta", "text", turn.pieces)]
    for use, (_, _, arguments) in zip(uses, turn.calls, strict=True):
        blocks.append((use, "input_json_delta", "partial_json", _halves(arguments)))
    opening = {"usage": usage and usage | {"output_tokens": 1}, "model": turn.model}
    events = [{"type": "message_start", "message": opening}]
    for index, (block, kind, name, pieces) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}}
            for piece in pieces
        ]
    closing = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    return [*events, closing, {"type": "message_stop"}]


def as_sse(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def as_aws_event(event):
    """Bedrock streams the same events in binary frames."""
    named = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


WRITERS = {"chat": chat, "responses": responses, "messages": messages}
