"""Anthropic Messages."""

import itertools
from collections.abc import Sequence

from cascade_nb.core.content import Part
from cascade_nb.core.events import Emit
from cascade_nb.core.messages import Message, Reply, Request, Usage
from cascade_nb.core.text import compact_json, json_bytes
from cascade_nb.models.config import ModelConfig
from cascade_nb.models.wire import files
from cascade_nb.models.wire.caching import Marks, marked
from cascade_nb.models.wire.http import HttpProvider
from cascade_nb.models.wire.reader import Expected, Json, Reader, ServerError, Unfinished, usage_of
from cascade_nb.models.wire.schemas import is_recursive, nodes
from cascade_nb.models.wire.strict import strict_schema

_SMALLEST_THINKING_BUDGET = 1024
# From Anthropic's guide to structured outputs.
_MOST_UNIONS = 16
_COUNTS = "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"


class MessagesReader(Reader):
    def __init__(self, origin: str, emit: Emit, expected: Expected) -> None:
        super().__init__(origin, emit, expected)
        self._blocks: dict[int, Json] = {}
        self._fragments: dict[tuple[int, str], list[str]] = {}
        self._usage: Json = {}
        self._stop_reason: str | None = None

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                # The output count here is provisional, and must never be taken for the bill.
                self._usage = {**(event["message"].get("usage") or {}), "output_tokens": None}
                self._served_as = event["message"].get("model")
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
        self._usage, self._served_as = document.get("usage") or {}, document.get("model")
        self._stop_reason = document.get("stop_reason") or ""

    def reply(self) -> Reply:
        if self._stop_reason is None:
            raise Unfinished
        for (index, name), fragments in self._fragments.items():
            self._blocks[index][name] = (self._blocks[index].get(name) or "") + "".join(fragments)
        is_void = self._stop_reason == "schema_enforcement_failed"
        blocks = [] if is_void else list(self._blocks.values())
        calls = [
            (b.get("id"), b["name"], b.pop("partial_json", None) or compact_json(b.get("input")))
            for b in blocks
            if b["type"] == "tool_use"
        ]
        usage, self.region = _read_usage(self._usage), self._usage.get("inference_geo")
        thinks = any(block["type"] in ("thinking", "redacted_thinking") for block in blocks)
        return self._assemble(
            "".join(block.get("text") or "" for block in blocks if block["type"] == "text"),
            calls,
            "stop" if is_void else self._finish_of(self._stop_reason, usage),
            usage,
            blocks if thinks else None,
        )


def _read_usage(usage: Json) -> Usage | None:
    # A compaction is billed, but is left out of the totals.
    parts = [usage, *(i for i in usage.get("iterations") or () if i.get("type") == "compaction")]
    if any(usage.get(name) is None for name in _COUNTS[:2]):
        return None
    fresh, output, read, written = (sum(part.get(name) or 0 for part in parts) for name in _COUNTS)
    return usage_of(fresh + read + written, output, read, written)


class MessagesProvider(HttpProvider):
    path = "/v1/messages"
    reader = MessagesReader

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        thinking = self.settings(Request(())).get("thinking") or {}
        if thinking.get("budget_tokens", 0) >= self.max_tokens:  # The limit then sets the budget.
            self.identity_at_any_limit = self.identity

    def fields(self, request: Request, max_tokens: int, marks: Marks) -> Json:
        settings = self.settings(request)
        fields: Json = {"max_tokens": max_tokens}
        if system := self.instructions(request):
            fields["system"] = (
                marked(_blocks([system])) if marks.head and system.strip() else system
            )
        if request.tools:
            tools = [self.wire_tool(tool, "input_schema") for tool in request.tools]
            fields["tools"] = marked(tools) if marks.head and not system else tools
            if request.tools_forbidden:
                fields["tool_choice"] = {"type": "none"}
        if schema := self._enforceable(request.output_schema):
            form = {"type": "json_schema", "schema": schema}
            fields["output_config"] = {**(settings.get("output_config") or {}), "format": form}
        if budget := (thinking := settings.get("thinking") or {}).get("budget_tokens"):
            # Thinking must fit inside an output limit that the budget may have lowered.
            budget = budget if budget < max_tokens else max_tokens // 2
            may_think = budget >= _SMALLEST_THINKING_BUDGET and self._began_with_thinking(request)
            off = {"type": "disabled"}
            fields["thinking"] = thinking | {"budget_tokens": budget} if may_think else off
        return fields

    def _enforceable(self, schema: Json | None) -> Json | None:
        """Any other schema is stated in the prompt alone, and checked when the answer comes."""
        if not (schema and self.profile.output_format and (strict := strict_schema(schema))):
            return None
        unions = sum("anyOf" in n or isinstance(n.get("type"), list) for n in nodes(strict))
        return None if unions > _MOST_UNIONS or is_recursive(strict) else strict

    def _began_with_thinking(self, request: Request) -> bool:
        """Thinking on a budget cannot begin in the middle of a turn, as after another model."""
        messages = request.messages[: -1 if request.wrap_up and request.tools else None]
        turn = list(itertools.takewhile(lambda m: m.role != "user", reversed(messages)))
        return not turn or bool(self.own(turn[-1]))

    def history(self, request: Request, marks: Marks) -> bytes:
        messages = request.messages
        items = [self.encoded(message) for message in messages]
        if marks.end or marks.shared_parts:
            items[-1] = json_bytes(marked(self.encode(messages[-1]), marks.shared_parts - 1))[1:-1]
        # All the results of a round must be in one user turn.
        turns = itertools.groupby(
            zip(messages, items, strict=True), lambda p: p[0].role == "assistant"
        )
        return b",".join(
            b'{"role":"%s","content":[%s]}'
            % (b"assistant" if is_assistant else b"user", b",".join([item for _, item in turn]))
            for is_assistant, turn in turns
        )

    def encode(self, message: Message) -> list[Json]:
        if message.role == "tool":
            result: Json = {"type": "tool_result", "tool_use_id": self.wire_id(message.call_id)}
            content = _blocks(message.parts) if message.parts else message.content
            return [result | {"content": content, "is_error": message.is_error}]
        calls = [
            {
                "type": "tool_use",
                "id": self.wire_id(c.id),
                "name": c.wire_name,
                "input": c.arguments,
            }
            for c in message.tool_calls
        ]
        if not (blocks := self.own(message)):
            return _blocks(message.parts or [message.content]) + calls
        return [
            calls.pop(0) if block["type"] == "tool_use" else block
            for block in blocks
            if block["type"] != "text" or block["text"].strip()
        ]


def _blocks(parts: Sequence[Part]) -> list[Json]:
    # Blank text is refused.
    return [_block(part) for part in parts if not isinstance(part, str) or part.strip()]


def _block(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"media_type": files.media_type(part), "data": files.base64_data(part)}
    return {"type": "document" if part.is_pdf else "image", "source": {"type": "base64"} | source}
