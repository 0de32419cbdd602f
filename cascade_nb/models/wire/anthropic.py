"""Anthropic Messages."""

import itertools
from collections.abc import Sequence
from typing import Literal

from cascade_nb.core.events import Emit
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.text import compact_json
from cascade_nb.models.wire.errors import ServerError
from cascade_nb.models.wire.http import HttpProvider
from cascade_nb.models.wire.reader import Json, Reader, Unfinished, usage_of
from cascade_nb.models.wire.strict import strict_schema

_SMALLEST_THINKING_BUDGET = 1024
_FINISHES: dict[str, Literal["length", "refusal"]] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class MessagesReader(Reader):
    def __init__(self, origin: str, emit: Emit) -> None:
        super().__init__(origin, emit)
        self._blocks: dict[int, Json] = {}
        self._fragments: dict[tuple[int, str], list[str]] = {}
        self._usage: Json = {}
        self._stop_reason: str | None = None

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                # The output count here is provisional, and must never be taken for the bill.
                self._usage = {**(event["message"].get("usage") or {}), "output_tokens": None}
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_delta":
                for name in ("text", "partial_json", "thinking", "signature"):
                    if text := event["delta"].get(name):
                        text = self._shown(text) if name == "text" else self._counted(text)
                        self._fragments.setdefault((event["index"], name), []).append(text)
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                usage = event.get("usage") or {}
                self._usage |= {name: n for name, n in usage.items() if n is not None}

    def _start(self, index: int, block: Json) -> None:
        self._blocks[index] = block
        self._check_calls(len(self._blocks) // 3)
        if block["type"] == "text":
            self._shown(block.get("text") or "")
        else:
            self._counted(compact_json(block))

    def read_whole(self, document: Json) -> None:
        if document.get("error"):
            raise ServerError(document)
        for index, block in enumerate(document["content"]):
            self._start(index, block)
        self._usage = document.get("usage") or {}
        self._stop_reason = document.get("stop_reason") or "end_turn"

    def reply(self) -> Reply:
        if self._stop_reason is None:
            raise Unfinished
        for (index, name), fragments in self._fragments.items():
            self._blocks[index][name] = (self._blocks[index].get(name) or "") + "".join(fragments)
        blocks = list(self._blocks.values())
        calls = [
            (b.get("id"), b["name"], b.pop("partial_json", None) or compact_json(b.get("input")))
            for b in blocks
            if b["type"] == "tool_use"
        ]
        fresh = self._usage.get("input_tokens")
        read = self._usage.get("cache_read_input_tokens") or 0
        written = self._usage.get("cache_creation_input_tokens") or 0
        total = None if fresh is None else fresh + read + written
        thinks = any(block["type"] in ("thinking", "redacted_thinking") for block in blocks)
        return self._assemble(
            "".join(block.get("text") or "" for block in blocks if block["type"] == "text"),
            calls,
            _FINISHES.get(self._stop_reason, "stop"),
            usage_of(total, self._usage.get("output_tokens"), read, written),
            blocks if thinks else None,
        )


class MessagesProvider(HttpProvider):
    sdk = "anthropic"
    path = "/v1/messages"
    reader = MessagesReader

    def fields(self, request: Request, max_tokens: int) -> Json:
        fields: Json = {"max_tokens": max_tokens}
        if request.instructions:
            fields["system"] = request.instructions
        if request.tools:
            fields["tools"] = [tool.as_json("input_schema") for tool in request.tools]
            if request.tools_forbidden:
                fields["tool_choice"] = {"type": "none"}
        if request.output_schema and (schema := strict_schema(request.output_schema)):
            form = {"type": "json_schema", "schema": schema}
            fields["output_config"] = {**(self.extra("output_config") or {}), "format": form}
        # Thinking must fit inside an output limit that the budget may have lowered.
        thinking = self.extra("thinking") or {}
        if thinking.get("budget_tokens", 0) >= max_tokens:
            fits = max_tokens // 2 >= _SMALLEST_THINKING_BUDGET
            lowered = thinking | {"budget_tokens": max_tokens // 2}
            fields["thinking"] = lowered if fits else {"type": "disabled"}
        return fields

    def history(self, request: Request, messages: Sequence[Message]) -> bytes:
        # All the results of a round must be in one user turn.
        turns = itertools.groupby(messages, lambda m: m.role == "assistant")
        return b",".join(
            b'{"role":"%s","content":[%s]}'
            % (b"assistant" if is_assistant else b"user", b",".join(map(self.encoded, turn)))
            for is_assistant, turn in turns
        )

    def encode(self, message: Message) -> list[Json]:
        if message.role == "tool":
            result: Json = {"type": "tool_result", "tool_use_id": self.wire_id(message.call_id)}
            return [result | {"content": message.content, "is_error": message.is_error}]
        calls = [
            {
                "type": "tool_use",
                "id": self.wire_id(c.id),
                "name": c.wire_name,
                "input": c.arguments,
            }
            for c in message.tool_calls
        ]
        text = [{"type": "text", "text": message.content}]
        blocks = self.own(message) or text + calls
        return [
            calls.pop(0) if block["type"] == "tool_use" else block
            for block in blocks
            if block["type"] != "text" or block["text"].strip()  # Blank text is refused.
        ]
