"""Writing a request in Chat Completions."""

from collections.abc import Iterable, Iterator, Sequence

from cascade_nb.core.checks import is_number
from cascade_nb.core.content import Part
from cascade_nb.core.messages import Message, Request
from cascade_nb.core.money import Price, to_dollars
from cascade_nb.core.text import compact_json, json_bytes
from cascade_nb.models.wire import files
from cascade_nb.models.wire.caching import Marks, marked
from cascade_nb.models.wire.chat_reader import ChatReader
from cascade_nb.models.wire.http import HttpProvider
from cascade_nb.models.wire.reader import Json
from cascade_nb.models.wire.strict import named_schema

_NO_ANSWER = Message("assistant", "(No answer was given.)")


class ChatProvider(HttpProvider):
    path = "/chat/completions"
    effort_path = ("reasoning_effort",)
    reader = ChatReader

    def fields(self, request: Request, max_tokens: int, marks: Marks) -> Json:
        config, profile = self.config, self.profile
        fields: Json = {profile.limit_field: max_tokens}
        if config.stream and profile.asks_for_usage:
            fields["stream_options"] = {"include_usage": True}
        if request.logprobs and config.preset.logprobs and self._may_sample:
            fields["logprobs"] = True
        if request.tools:
            tools = map(self.wire_tool, request.tools)
            fields["tools"] = [{"type": "function", "function": tool} for tool in tools]
            if request.tools_forbidden:
                fields["tool_choice"] = "none"
        # On many servers a response format makes tool calls impossible.
        is_barred = request.may_call_tools or (request.tools and not profile.format_beside_tools)
        if request.output_schema and profile.output_format and not is_barred:
            schema = named_schema(request.output_schema, profile)
            fields["response_format"] = (
                {"type": "json_object"}
                if profile.output_format == "json"
                else {"type": "json_schema", "json_schema": schema}
            )
        return fields

    def budget_fields(self, price: Price) -> Json:
        if not self.profile.routes_by_price:
            return {}
        ceiling = {
            "prompt": to_dollars(max(rates.input for _, rates in price.tiers) * 10**6),
            "completion": to_dollars(max(rates.output for _, rates in price.tiers) * 10**6),
            "request": to_dollars(price.per_request),
        }
        routing = self.extra("provider") or {}
        # The user's own ceilings may be lower than the price, but not higher.
        own = {k: v for k, v in (routing.get("max_price") or {}).items() if is_number(v)}
        lowest = {name: min(most, own.get(name, most)) for name, most in ceiling.items()}
        return {"provider": routing | {"max_price": own | lowest}}

    def history(self, request: Request, marks: Marks) -> bytes:
        messages = self._in_order(request.messages)
        items = [one.encoded.get(self.origin) or self.encoded(one) for one in messages]
        if marks.end or marks.shared_parts:
            items[-1] = json_bytes(_marked(self.encode(messages[-1])[0], marks.shared_parts - 1))
        if text := self.instructions(request):
            system = {"role": "system", "content": text}
            items.insert(0, json_bytes(_marked(system) if marks.head else system))
        return b",".join(items)

    def size_of(self, messages: Iterable[Message]) -> int:
        ordered = self._in_order(list(messages))
        text = sum(len(self.encoded(message)) + 1 for message in ordered)
        return text + self._tokens_of_files([m for m in ordered if m.role != "tool"])

    def _in_order(self, messages: Sequence[Message]) -> Sequence[Message]:
        if self.profile.user_may_follow_tool and not [one for one in messages if one.parts]:
            return messages
        return list(self._with_turns_added(messages))

    def _with_turns_added(self, messages: Sequence[Message]) -> Iterator[Message]:
        """A tool's message holds only text, so its files follow the round in a user's turn."""
        waiting: list[Part] = []
        for message, after in zip(messages, [*messages[1:], None], strict=False):
            yield message
            if message.role != "tool":
                continue
            if message.parts:
                waiting += [f"From the result of {self.wire_id(message.call_id)}:", *message.files]
            if after and after.role == "tool":
                continue
            if not self.profile.user_may_follow_tool and (
                waiting or (after and after.role == "user")
            ):
                yield _NO_ANSWER
            if waiting:
                yield Message.of("user", waiting)
                waiting = []

    def encode(self, message: Message) -> list[Json]:
        item: Json = {"role": message.role, "content": message.content}
        if message.role == "tool":
            return [item | {"tool_call_id": self.wire_id(message.call_id)}]
        if message.parts:
            return [item | {"content": [self._part(part) for part in message.parts if part]}]
        native = dict(self.own(message) or {})
        if message.role == "assistant" and self.profile.needs_reasoning_content:
            item["reasoning_content"] = native.get("reasoning_content", "")
        if thought := native.pop("thinking_chunk", None):
            chunk = {"type": "thinking", "thinking": [self._part(thought)]}
            item["content"] = [chunk, *[self._part(message.content)] * bool(message.content)]
        if not message.tool_calls:
            return [item]
        extras = list(native.pop("calls", None) or [None] * len(message.tool_calls))
        extras[0] = extras[0] or self.profile.foreign_signature
        calls = [
            {
                "id": self.wire_id(call.id),
                "type": "function",
                "function": {"name": call.wire_name, "arguments": compact_json(call.arguments)},
            }
            | ({"extra_content": extra} if extra else {})
            for call, extra in zip(message.tool_calls, extras, strict=True)
        ]
        return [item | native | {"content": item["content"] or None, "tool_calls": calls}]

    def _part(self, part: Part) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        url = files.data_url(part)
        kind = (self.profile.pdf_part or "file") if part.is_pdf else "image_url"
        forms = {
            "image_url": {"url": url},
            "document_url": url,
            "file": {"filename": files.PDF_NAME, "file_data": url},
        }
        return {"type": kind, kind: forms[kind]}


def _marked(item: Json, index: int = -1) -> Json:
    content = item["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return item | {"content": marked(parts, index)}
