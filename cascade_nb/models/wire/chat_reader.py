"""Reading Chat Completions, as OpenAI defined it and many other servers bend it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit
from cascade_nb.core.messages import Reply, Request, Usage
from cascade_nb.core.money import from_dollars
from cascade_nb.core.text import compact_json, one_line
from cascade_nb.models.confidence import confidence
from cascade_nb.models.wire.reader import Json, Reader, ServerError, Unfinished, usage_of

_FINISHES: dict[str, Literal["length", "refusal"]] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None


class ChatReader(Reader):
    def __init__(self, origin: str, emit: Emit) -> None:
        super().__init__(origin, emit)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._open_calls: dict[object, _Call] = {}
        self._logprobs: list[float] = []
        self._finish: str | None = None
        self._refused = False
        self._usage: Usage | None = None

    def read_whole(self, document: Json) -> None:
        self.read_event(document)
        if document["choices"][0]["message"] is not None:
            self._finish = self._finish or "stop"

    def read_event(self, event: Json) -> None:
        if event.get("error"):
            raise ServerError(event)
        for choice in (event.get("choices") or ())[:1]:
            if choice.get("finish_reason") == "error":
                raise ServerError(choice.get("error"))
            if choice.get("finish_reason") == "insufficient_system_resource":  # DeepSeek's.
                raise ServerError({"code": 503, "message": "It ran out of capacity mid-reply"})
            self._finish = choice.get("finish_reason") or self._finish
            self._read_delta(choice.get("delta") or choice.get("message") or {}, "delta" in choice)
            for token in (choice.get("logprobs") or {}).get("content") or ():
                self._logprobs.append(min(0.0, float(token["logprob"])))
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._usage, self._billed = _read_usage(usage) or self._usage, _read_bill(usage)
        self._served_as = event.get("model") or self._served_as

    def rescued(self, error: Json, request: Request) -> Reply | None:
        """Groq checks calls and JSON itself. Ours are the checks that let the model try again."""
        written = error.get("failed_generation")
        if not isinstance(written, str):
            return None
        if error.get("code") == "json_validate_failed":
            return Reply(written)
        if error.get("code") != "tool_use_failed" or not request.may_call_tools:
            return None
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            call = json.loads(written)
            return Reply(tool_calls=(ToolCall("", str(call["name"]), call["arguments"]),))
        if name := re.search(r'(?:<function=|"name": ?")([\w-]+)', written):
            problem = f"The call could not be read. Make it again. Got: {one_line(written, 200)}"
            return Reply(tool_calls=(ToolCall("", name[1], {}, problem),))
        return None

    def _read_delta(self, delta: Json, streamed: bool) -> None:
        content = delta.get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        if refusal := delta.get("refusal"):
            content, self._refused = content + refusal, True
        self._text.append(self._shown(content))
        if reasoning := delta.get("reasoning_content"):
            self._reasoning.append(self._counted(reasoning))
        for detail in delta.get("reasoning_details") or ():
            self._counted(compact_json(detail))
            self._details.append(detail)
        for part in delta.get("tool_calls") or ():
            self._read_call(part, streamed)

    def _read_call(self, part: Json, streamed: bool) -> None:
        function = part.get("function") or {}
        call_id, name = part.get("id") or "", function.get("name") or ""
        arguments = function.get("arguments") or ""
        text = self._counted(arguments if isinstance(arguments, str) else compact_json(arguments))
        call = self._open_calls.get(part.get("index")) if streamed else None
        if call is None or _begins_another(call, call_id, name, text):
            call = self._open_calls[part.get("index")] = _Call()
            self._calls.append(call)
            self._check_calls(len(self._calls))
        call.id = call.id or call_id
        if name != call.name:  # Some servers repeat the name in each delta.
            call.name += self._counted(name)
        if text:
            call.arguments.append(text)
        call.extra = part.get("extra_content") or call.extra

    def reply(self) -> Reply:
        if not (self._finish or (self.saw_done and self._text)):
            raise Unfinished
        native = {
            "reasoning_content": "".join(self._reasoning),
            "reasoning_details": _merged(self._details),
            "calls": [c.extra for c in self._calls] if any(c.extra for c in self._calls) else None,
        }
        return self._assemble(
            _without_thinking("".join(self._text)),
            [(call.id, call.name, "".join(call.arguments)) for call in self._calls],
            "refusal" if self._refused else _FINISHES.get(self._finish or "", "stop"),
            self._usage,
            {key: value for key, value in native.items() if value},
            confidence(self._logprobs),
        )


def _begins_another(call: _Call, call_id: str, name: str, arguments: str) -> bool:
    """Some servers give every call index 0, and some give them one id, or none, as well."""
    if call_id and call.id and call_id != call.id:
        return bool(name)
    if not (name and call.arguments and call.arguments[-1].rstrip().endswith("}")):
        return False
    if not (arguments.lstrip().startswith("{") or name != call.name):
        return False
    try:
        json.loads("".join(call.arguments))
    except (ValueError, RecursionError):
        return False
    return True


def _read_usage(usage: Json) -> Usage | None:
    prompt, output = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if not (isinstance(prompt, int) and isinstance(output, int)):
        return None
    details = usage.get("prompt_tokens_details") or {}
    return usage_of(
        prompt,
        max(output, (usage.get("total_tokens") or 0) - prompt),  # Gemini leaves thinking out.
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        details.get("cache_write_tokens") or 0,
    )


def _read_bill(usage: Json) -> int | None:
    """OpenRouter's. With the user's own key, `cost` is only its fee, and the maker bills too."""
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
    parts: list[Any] = [usage.get("cost"), *[upstream] * bool(usage.get("is_byok"))]
    if "is_byok" not in usage or not all(type(p) in (int, float) and 0 <= p < 1e6 for p in parts):
        return None
    return sum(map(from_dollars, parts))


def _merged(details: list[Json]) -> list[Json]:
    """OpenRouter streams each block of reasoning in fragments, and wants the blocks back whole."""
    blocks: dict[object, list[Json]] = {}
    for position, part in enumerate(details):
        is_fragment = part.get("type") in ("reasoning.text", "reasoning.summary")
        key = (part["type"], part.get("index")) if is_fragment else position
        blocks.setdefault(key, []).append(part)
    return [
        {key: value for part in parts for key, value in part.items() if value or key == "index"}
        | {k: "".join(p.get(k) or "" for p in parts) for k in ("text", "summary") if k in parts[0]}
        for parts in blocks.values()
    ]


def _without_thinking(text: str) -> str:
    _, closed, answer = text.partition("</think>")
    return answer.lstrip() if closed and text.lstrip().startswith("<think>") else text
