"""Reading Chat Completions, as OpenAI defined it and many other servers bend it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit
from cascade_nb.core.messages import Reply, Request, Usage
from cascade_nb.core.money import from_dollars
from cascade_nb.core.text import compact_json, one_line
from cascade_nb.models.confidence import confidence
from cascade_nb.models.finishes import finish_of
from cascade_nb.models.wire.reader import Expected, Json, Reader, ServerError, Unfinished, usage_of

#: The end of thinking, where the chat template opened it. An answer that speaks of the tag has it
#: in quotes or in the middle of a sentence.
_THINKING_ENDS = re.compile(r"""(?<![`'"])</think>(?![`'".,]| +[a-z])""")
_THINKING_ENDS_ON_ITS_LINE = re.compile(r"^</think>\n\n", re.MULTILINE)


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Any = None


class ChatReader(Reader):
    def __init__(self, origin: str, emit: Emit, expected: Expected) -> None:
        super().__init__(origin, emit, expected)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._thinking_chunks: list[str] = []
        self._thought_apart = False
        self._details: list[Json] = []
        self._calls: list[_Call] = []
        self._open_calls: dict[object, _Call] = {}
        self._logprobs: list[float] = []
        self._finish: str | None = None
        self._is_whole = False
        self._refused = False
        self._usage: Usage | None = None

    def read_whole(self, document: Json) -> None:
        self.read_event(document)
        self._is_whole = document["choices"][0]["message"] is not None

    def is_keep_alive(self, event: Json) -> bool:
        for choice in event.get("choices") or ():
            for name, value in (choice.get("delta") or {}).items():
                if value and name != "role":
                    return False
        return True

    def read_event(self, event: Json) -> None:
        if event.get("error"):
            raise ServerError(event)
        for choice in (event.get("choices") or ())[:1]:
            if choice.get("finish_reason") or choice.get("native_finish_reason"):
                self._read_finish(choice)
            self._read_delta(choice.get("delta") or choice.get("message") or {}, "delta" in choice)
            for token in (choice.get("logprobs") or {}).get("content") or ():
                self._logprobs.append(min(0.0, float(token["logprob"])))
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._usage = _read_usage(usage) or self._usage
            if self._expected.states_bill or "is_byok" in usage:
                self._billed = _read_bill(usage)
        self._served_as = event.get("model") or self._served_as

    def _read_finish(self, choice: Json) -> None:
        if choice.get("finish_reason") == "error":
            raise ServerError(choice.get("error"))
        if choice.get("finish_reason") == "insufficient_system_resource":  # DeepSeek's.
            raise ServerError({"code": 503, "message": "It ran out of capacity mid-reply"})
        # OpenRouter can say "stop" where the model's own reason shows a cut or a filter.
        if finish_of(native := choice.get("native_finish_reason")) in ("length", "refusal"):
            self._finish = native
        if not self._finish or finish_of(self._finish) == "stop":
            self._finish = choice.get("finish_reason") or self._finish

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
        if isinstance(content, list):  # Mistral's, which holds its thinking too.
            thoughts = [one for part in content for one in part.get("thinking") or ()]
            self._thinking_chunks += [self._counted(one.get("text") or "") for one in thoughts]
            content = "".join(part["text"] for part in content if part["type"] == "text")
        if refusal := delta.get("refusal"):
            content, self._refused = content + refusal, True
        self._text.append(content and self._shown(content))
        self._thought_apart |= bool(delta.get("reasoning") or delta.get("reasoning_content"))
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
        if not (self._finish or self._is_whole or (self.saw_done and self._text)):
            raise Unfinished
        native = {
            "reasoning_content": "".join(self._reasoning),
            "thinking_chunk": "".join(self._thinking_chunks),
            "reasoning_details": _merged(self._details),
            "calls": [c.extra for c in self._calls] if any(c.extra for c in self._calls) else None,
        }
        return self._assemble(
            self._without_thinking("".join(self._text)),
            [(call.id, call.name, "".join(call.arguments)) for call in self._calls],
            "refusal" if self._refused else self._finish_of(self._finish, self._usage),
            self._usage,
            {key: value for key, value in native.items() if value},
            confidence(self._logprobs),
        )

    def _without_thinking(self, text: str) -> str:
        before, closed, answer = text.partition("</think>")
        if closed and before.lstrip().startswith("<think>"):
            return answer.lstrip()
        if not closed or "<think>" in before or self._thought_apart:
            return text
        ends = _THINKING_ENDS_ON_ITS_LINE if self._expected.quotes_think_tag else _THINKING_ENDS
        return text[end.end() :].lstrip() if (end := ends.search(text)) else text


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
    cached = usage.get("prompt_cache_hit_tokens") or usage.get("num_cached_tokens") or 0
    return usage_of(
        prompt,
        max(output, (usage.get("total_tokens") or 0) - prompt),  # Gemini leaves thinking out.
        details.get("cached_tokens") or cached,  # DeepSeek and Mistral have their own names.
        details.get("cache_write_tokens") or 0,
    )


def _read_bill(usage: Json) -> int | None:
    """OpenRouter's. With the user's own key, `cost` is only its fee, and the maker bills too."""
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
    parts: list[Any] = [usage.get("cost"), *[upstream] * bool(usage.get("is_byok"))]
    if not all(type(p) in (int, float) and 0 <= p < 1e6 for p in parts):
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
