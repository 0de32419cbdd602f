"""OpenAI Responses."""

from cascade_nb.core.content import Part
from cascade_nb.core.events import Emit
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.text import compact_json, json_bytes
from cascade_nb.models.wire import files
from cascade_nb.models.wire.caching import Marks, marked
from cascade_nb.models.wire.http import HttpProvider
from cascade_nb.models.wire.reader import Expected, Json, Reader, ServerError, Unfinished, usage_of
from cascade_nb.models.wire.strict import named_schema


class ResponsesReader(Reader):
    def __init__(self, origin: str, emit: Emit, expected: Expected) -> None:
        super().__init__(origin, emit, expected)
        self._response: Json | None = None
        self._items: list[Json] = []

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._shown(event["delta"])
            case "response.function_call_arguments.delta":
                self._counted(event["delta"])
            case "response.output_item.done":
                self._items.append(event["item"])
                self._check_calls(len(self._items) // 3)
            case "response.completed" | "response.incomplete" | "response.failed":
                self.read_whole(event["response"])
            case "error":
                raise ServerError(event)

    def read_whole(self, document: Json) -> None:
        if document.get("error") or document.get("status") == "failed":
            raise ServerError(document.get("error"))
        if document.get("status") in ("completed", "incomplete") or "status" not in document:
            self._response, self._served_as = document, document.get("model")
            self._items = document["output"] or self._items

    def reply(self) -> Reply:
        if self._response is None:
            raise Unfinished
        self._characters = 0  # The final items repeat what was streamed.
        items = self._items
        parts = [part for i in items if i["type"] == "message" for part in i["content"]]
        reported = self._response.get("usage") or {}
        details = reported.get("input_tokens_details") or {}
        usage = usage_of(
            reported.get("input_tokens"),
            reported.get("output_tokens"),
            details.get("cached_tokens") or 0,
            details.get("cache_write_tokens") or 0,
        )
        reason = self._response.get("status")
        if any(one.get("status") == "incomplete" for one in (self._response, *items)):
            reason = (self._response.get("incomplete_details") or {}).get("reason") or "length"
        elif any(part["type"] == "refusal" for part in parts):
            reason = "refusal"
        return self._assemble(
            self._counted("".join(p.get("text") or p.get("refusal") or "" for p in parts)),
            [
                (item.get("call_id"), item["name"], self._counted(item.get("arguments") or ""))
                for item in items
                if item["type"] == "function_call"
            ],
            self._finish_of(reason, usage),
            usage,
            _to_send_back(items),
        )


def _to_send_back(items: list[Json]) -> list[Json] | None:
    # With store=false a reasoning item is known only by its content, and may not come last.
    kept = [
        item
        for item in items
        if item["type"] in ("message", "function_call")
        or (item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")))
    ]
    while kept and kept[-1]["type"] == "reasoning":
        kept.pop()
    return kept if any(i["type"] == "reasoning" or i.get("phase") for i in kept) else None


class ResponsesProvider(HttpProvider):
    path = "/responses"
    history_field = "input"
    effort_path = ("reasoning", "effort")
    reader = ResponsesReader

    def fields(self, request: Request, max_tokens: int, marks: Marks) -> Json:
        profile = self.profile
        fields: Json = {"max_output_tokens": max_tokens, "store": bool(self.extra("store"))}
        if profile.encrypts_reasoning:
            fields["include"] = ["reasoning.encrypted_content", *(self.extra("include") or ())]
        if marks.in_batch and not marks.end:
            # Otherwise the one breakpoint is at the end, and each row pays to write all of itself.
            fields["prompt_cache_options"] = {"mode": "explicit"} | (
                self.extra("prompt_cache_options") or {}
            )
        if self.instructions(request) and not (profile.instructions_as_input or marks.in_batch):
            fields["instructions"] = self.instructions(request)
        if request.tools:
            fields["tools"] = [
                {"type": "function", **self.wire_tool(t), "strict": False} for t in request.tools
            ]
            if request.tools_forbidden:
                fields["tool_choice"] = "none"
        if request.output_schema and profile.output_format:
            form = {"type": "json_schema", **named_schema(request.output_schema, profile)}
            fields["text"] = {**(self.extra("text") or {}), "format": form}
        return fields

    def history(self, request: Request, marks: Marks) -> bytes:
        items = [self.encoded(message) for message in request.messages]
        if marks.shared_parts:
            (item,) = self.encode(request.messages[-1])
            items[-1] = json_bytes(_with_breakpoint(item, marks.shared_parts - 1))
        text = self.instructions(request)
        if text and (self.profile.instructions_as_input or marks.in_batch):
            item = {"type": "message", "role": "developer", "content": text}
            items.insert(0, json_bytes(_with_breakpoint(item) if marks.in_batch else item))
        return b",".join(items)

    def encode(self, message: Message) -> list[Json]:
        if message.role == "tool":
            call_id = self.wire_id(message.call_id)
            return [
                {"type": "function_call_output", "call_id": call_id, "output": _content(message)}
            ]
        calls = [
            {
                "type": "function_call",
                "call_id": self.wire_id(call.id),
                "name": call.wire_name,
                "arguments": compact_json(call.arguments),
            }
            for call in message.tool_calls
        ]
        if items := self.own(message):
            return [i | calls.pop(0) if i["type"] == "function_call" else i for i in items]
        text = {"type": "message", "role": message.role, "content": _content(message)}
        return [text, *calls] if message.content or not calls else calls


def _with_breakpoint(item: Json, index: int = -1) -> Json:
    content = item["content"]
    parts = [_part(content)] if isinstance(content, str) else content
    return item | {"content": marked(parts, index, prompt_cache_breakpoint={"mode": "explicit"})}


def _content(message: Message) -> str | list[Json]:
    return [_part(part) for part in message.parts if part] if message.parts else message.content


def _part(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.is_pdf:
        return {"type": "input_file", "filename": files.PDF_NAME, "file_data": files.data_url(part)}
    return {"type": "input_image", "image_url": files.data_url(part), "detail": "auto"}
