"""The server's side of the three protocols: checking a request, and writing a reply.

This shares no code with the package, so the two cannot agree on a mistake.
"""

import json
import re
from dataclasses import dataclass, field


@dataclass
class Asked:
    """A request, in the same terms for every protocol."""

    api: str
    body: dict
    size: int
    headers: dict
    system: str = ""
    prompts: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    results: list = field(default_factory=list)
    _open: set = field(default_factory=set)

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
        return self.body.get("max_tokens") or self.body["max_output_tokens"]

    def _text(self, role, text):
        assert not self._open, f"calls without results: {self._open}"
        if role == "system":
            self.system = text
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

    def read(self):
        """Raises AssertionError for what the real service would refuse."""
        getattr(self, f"_read_{self.api}")()
        assert self.prompts and not self._open, f"calls without results: {self._open}"
        assert self.tools or not (self.calls or "tool_choice" in self.body), "tools are missing"
        return self

    def _read_chat(self):
        for message in self.body["messages"]:
            if message["role"] == "tool":
                self._result(message["tool_call_id"], message["content"])
                continue
            self._text(message["role"], message["content"])
            for call in message.get("tool_calls", []):
                assert len(call["id"]) <= 40
                function = call["function"]
                self._call(call["id"], function["name"], json.loads(function["arguments"]))

    def _read_responses(self):
        assert self.max_tokens >= 16
        self.system = self.body.get("instructions", "")
        for item in self.body["input"]:
            if item["type"] == "function_call":
                self._call(item["call_id"], item["name"], json.loads(item["arguments"]))
            elif item["type"] == "function_call_output":
                self._result(item["call_id"], item["output"])
            elif item["type"] != "reasoning":
                self._text(item["role"], item["content"])

    def _read_messages(self):
        self.system = self.body.get("system", "")
        for index, message in enumerate(self.body["messages"]):
            assert message["role"] == ("user", "assistant")[index % 2] and message["content"]
            for block in message["content"]:
                if block["type"] == "tool_use":
                    assert re.fullmatch(r"[\w-]+", block["id"], re.ASCII)
                    self._call(block["id"], block["name"], block["input"])
                elif block["type"] == "tool_result":
                    self._result(block["tool_use_id"], block["content"])
                elif block["type"] == "text":
                    assert block["text"].strip(), "blank text"
                    self._text(message["role"], block["text"])
            assert message["role"] == "assistant" or not self._open, "results must share one turn"
        assert self.body["messages"][-1]["role"] == "user"


@dataclass
class Turn:
    """A reply to write. Each call is (id, name, arguments as text)."""

    pieces: list
    calls: list
    cut_off: bool
    usage: tuple | None
    logprob: float | None = None

    @property
    def text(self):
        return "".join(self.pieces)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat(turn, stream):
    finish = "length" if turn.cut_off else "tool_calls" if turn.calls else "stop"
    usage = turn.usage and {"prompt_tokens": turn.usage[0], "completion_tokens": turn.usage[1]}
    last = {"finish_reason": finish}
    if turn.logprob is not None:
        last["logprobs"] = {"content": [{"token": "x", "logprob": turn.logprob}]}
    if not stream:
        calls = [{"id": i, "function": {"name": n, "arguments": a}} for i, n, a in turn.calls]
        message = {"role": "assistant", "content": turn.text, "tool_calls": calls}
        return {"choices": [{"message": message, **last}], "usage": usage}
    deltas = [{"content": piece} for piece in turn.pieces]
    for index, (id, name, arguments) in enumerate(turn.calls):
        first, second = _halves(arguments)
        opening = {"index": index, "id": id, "function": {"name": name, "arguments": first}}
        closing = {"index": index, "function": {"arguments": second}}
        deltas += [{"tool_calls": [opening]}, {"tool_calls": [closing]}]
    events = [{"choices": []}, *({"choices": [{"delta": delta}]} for delta in deltas)]
    return [
        *events,
        {"choices": [{"delta": {}, **last}]},
        {"choices": [], "usage": usage},
        "[DONE]",
    ]


def responses(turn, stream):
    text = {"type": "output_text", "text": turn.text}
    output = [{"type": "message", "role": "assistant", "content": [text]}] * bool(turn.text)
    output += [
        {"type": "function_call", "call_id": i, "name": n, "arguments": a} for i, n, a in turn.calls
    ]
    status = "incomplete" if turn.cut_off else "completed"
    usage = turn.usage and {"input_tokens": turn.usage[0], "output_tokens": turn.usage[1]}
    response = {"status": status, "output": output, "usage": usage}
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
    uses = [{"type": "tool_use", "id": i, "name": n, "input": {}} for i, n, _ in turn.calls]
    if not stream:
        uses = [
            u | {"input": json.loads(c[2] or "{}")} for u, c in zip(uses, turn.calls, strict=True)
        ]
        content = [{"type": "text", "text": turn.text}, *uses]
        return {"content": content, "stop_reason": stop, "usage": usage}
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", turn.pieces)]
    for use, (_, _, arguments) in zip(uses, turn.calls, strict=True):
        blocks.append((use, "input_json_delta", "partial_json", _halves(arguments)))
    events = [
        {"type": "message_start", "message": {"usage": usage and usage | {"output_tokens": 1}}}
    ]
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


WRITERS = {"chat": chat, "responses": responses, "messages": messages}
