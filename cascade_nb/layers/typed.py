"""`output=`: an answer that is an instance of the user's type."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.protocols import Responder
from cascade_nb.core.text import compact_json, describe_errors, one_line, unfenced
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.tools.readings import named_choice, sole_reading
from cascade_nb.values.quote import quoting_from

REPAIRS = 2
_JSON_START = re.compile(r'\{\s*["}]|\[\s*(?:[-\d"\[\]{]|true|false|null)')
_END_OF_A_SENTENCE = re.compile(r"(?:[:：.。!！\n`]|```json)\s*\Z", re.IGNORECASE)


class OutputType:
    def __init__(self, kind: Any) -> None:
        import pydantic

        try:
            self._adapter = pydantic.TypeAdapter(kind)
            self.schema: dict[str, Any] = self._adapter.json_schema()
        except Exception as error:  # pydantic raises many kinds for what is not a type.
            raise WorkflowConfigurationError(
                f"output= takes a type that pydantic can read from JSON, such as a BaseModel, int "
                f"or list[str], not {one_line(repr(kind), 80)} ({type(error).__name__})."
            ) from None
        self.kind = kind
        self._wrapper, self._bare_schema = None, self.schema
        if "properties" not in self.schema:  # Providers constrain only an object at the top.
            self._wrapper = pydantic.create_model("Answer", value=(kind, ...))
            self.schema = self._wrapper.model_json_schema()

    @property
    def instructions(self) -> str:
        schema = compact_json(self.schema)
        return f"Give your final answer as JSON alone, following this JSON Schema:\n{schema}"

    def read(self, text: str, request: Request) -> tuple[Any, str | None]:
        """The value, or else what is wrong with the text. Quotes must come from the request."""
        with quoting_from(request):
            value, problem = self._read_json(text := unfenced(text))
            if problem and (inner := _only_json_in(text)):
                inner_value, inner_problem = self._read_json(inner)
                if not inner_problem:
                    return inner_value, None
        return value, problem

    def _read_json(self, text: str) -> tuple[Any, str | None]:
        value, problem = self._validate(text)
        if problem and (reading := self._sole_reading(text)):
            value, still_wrong = self._validate(reading)
            problem = still_wrong and problem
        return value, problem

    def _is_wrapped(self, text: str) -> bool:
        return bool(self._wrapper) and text[:1] == "{" and text[1:].lstrip().startswith('"value"')

    def _validate(self, text: str) -> tuple[Any, str | None]:
        try:
            if self._is_wrapped(text):
                return self._wrapper.model_validate_json(text).value, None  # type: ignore[union-attr]
            return self._adapter.validate_json(text), None
        except Exception as error:  # A user's own validator can raise anything.
            return None, describe_errors(error)

    def _sole_reading(self, text: str) -> str | None:
        schema = self.schema if self._is_wrapped(text) else self._bare_schema
        try:
            given = json.loads(text)
        except (ValueError, RecursionError):
            choice = named_choice(text, schema)
            return None if choice is None else compact_json(choice)
        reading = sole_reading(given, schema)
        return None if reading is given else compact_json(reading)


def _only_json_in(text: str) -> str | None:
    """The object or the list among a reply's sentences, if there is exactly one."""
    if not (start := _JSON_START.search(text)):
        return None
    try:
        _, end = json.JSONDecoder().raw_decode(text, start.start())
    except (ValueError, RecursionError):
        return None
    before = text[: start.start()]
    is_nested = any(before.count(opening) > before.count(close) for opening, close in ("{}", "[]"))
    # A list in the middle of a sentence is more likely a citation, as in "see [1]".
    is_aside = start[0][0] == "[" and before and not _END_OF_A_SENTENCE.search(before[-80:])
    if is_nested or is_aside or _JSON_START.search(text, end):
        return None
    return text[start.start() : end]


@dataclass
class Typed:
    inner: Responder
    output: OutputType

    async def complete(self, request: Request, context: RunContext) -> Reply:
        repairs = 0 if request.wrap_up else REPAIRS
        asked = request  # A repair repeats the wrong quote, so it must not count as a source.
        while True:
            reply = await self.inner.complete(request, context)
            if reply.tool_calls and not request.tools_forbidden:
                return reply
            value, problem = self.output.read(reply.content, asked)
            if not (problem and repairs) or reply.finish != "stop":
                return replace(reply.without_calls(), output=value, output_problem=problem)
            repairs -= 1
            context.emit(
                Notice(f"The answer did not fit the output type ({problem}). Asking again.")
            )
            exchange = (
                Message("assistant", reply.content.strip() or "(nothing)", anchor=reply.anchor),
                Message("user", f"That is not valid: {problem}. Answer again with the JSON alone."),
            )
            request = replace(request, messages=request.messages + exchange, tools_forbidden=True)
