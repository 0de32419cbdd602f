"""Tool calls that a model wrote as text, because its server did not read them as calls.

A reply that is nothing but marked calls is run. One that may only be showing a call runs nothing:
the model is asked once which it meant.
"""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.protocols import Responder
from cascade_nb.core.text import compact_json, unfenced

#: How the chat templates of Hermes and Qwen, Mistral, Llama and Granite begin a call.
_OPENING = r"<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call\|>|<function=([\w-]+)>"
_MARK = re.compile(rf"\s*(?:{_OPENING})\s*")
_CLOSING = re.compile(r"\s*(?:(?:</tool_call>|</function>|<\|eo[mt]_id\|>)\s*)*")
_MARKED_LINE = re.compile(rf"^[ \t]{{0,3}}(?:{_OPENING})", re.MULTILINE)
_QUESTION = (
    "You wrote a tool call as text, so nothing ran. If you meant to use the tool, call it "
    "properly now. If you only meant to show the call, say so in a sentence and put it in a code "
    "block."
)
_CAUSE = (
    "Its server may not read this model's calls: check that tool calling is turned on there, "
    "with the model's own chat template."
)


@dataclass
class WrittenCalls:
    inner: Responder

    async def complete(self, request: Request, context: RunContext) -> Reply:
        reply = await self.inner.complete(request, context)
        if reply.tool_calls or not request.tools:
            return reply
        reply = _with_calls_read(reply, request, context)
        if reply.finish != "stop" or not _may_be_a_call(reply, request):
            return reply
        if request.may_call_tools:
            context.emit(Notice("The model wrote what looks like a call as text. Asking again."))
            exchange = (
                Message("assistant", reply.content, anchor=reply.anchor),
                Message("user", _QUESTION),
            )
            again = replace(request, messages=request.messages + exchange)
            # Its thinking is bound to an exchange that the history will not hold.
            reply = replace(await self.inner.complete(again, context), native=None)
            reply = _with_calls_read(reply, request, context)
        if _may_be_a_call(reply, request):
            text = f"The answer holds a tool call written as text, which did not run. {_CAUSE}"
            context.emit(Notice(text, warning=True))
        return reply


def _with_calls_read(reply: Reply, request: Request, context: RunContext) -> Reply:
    calls = None if reply.tool_calls or reply.finish != "stop" else _marked_calls(reply.content)
    if not calls:
        return reply
    if not request.may_call_tools:
        context.emit(Notice("The model wrote a tool call where an answer was due."))
        return replace(reply, content="", native=None)
    context.emit(Notice("The model wrote its call as text, and it was read as a call."))
    return replace(reply, content="", tool_calls=tuple(calls), native=None)


def _may_be_a_call(reply: Reply, request: Request) -> bool:
    if reply.tool_calls:
        return False
    names = [tool.name for tool in request.tools]
    outside_code = "\n".join(reply.content.split("```")[::2])
    if mark := _MARKED_LINE.search(outside_code):
        return any(name in outside_code[mark.start() :] for name in names)
    return not request.output_schema and _is_bare_call(unfenced(reply.content), names)


def _is_bare_call(text: str, names: Collection[str]) -> bool:
    if not text.startswith(("{", "[")):
        return False
    try:
        calls = _as_calls(json.loads(text))
    except (ValueError, RecursionError):
        return False
    return bool(calls) and all(call.name in names for call in calls)


def _marked_calls(text: str) -> list[ToolCall]:
    """The calls, if the text holds nothing else."""
    calls, position = [], 0
    while mark := _MARK.match(text, position):
        try:
            value, end = json.JSONDecoder().raw_decode(text, mark.end())
            calls += [ToolCall("", mark[1], compact_json(value))] if mark[1] else _as_calls(value)
        except (ValueError, RecursionError):
            return []
        closing = _CLOSING.match(text, end)
        position = closing.end() if closing else end
    return calls if position == len(text) else []


def _as_calls(value: Any) -> list[ToolCall]:
    calls = []
    for one in value if isinstance(value, list) else [value]:
        fields = one.keys() - {"id", "type"} if isinstance(one, dict) else set()
        if "name" not in fields or fields - {"name", "arguments", "parameters"}:
            raise ValueError("This is not a call.")
        arguments = one.get("arguments", one.get("parameters"))
        text = arguments if isinstance(arguments, str) else compact_json(arguments)
        calls.append(ToolCall("", str(one["name"]), text))
    return calls
