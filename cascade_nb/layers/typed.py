"""`output=`: an answer that is an instance of the user's type."""

import json
from dataclasses import dataclass, replace
from typing import Any

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.protocols import Responder
from cascade_nb.core.text import compact_json, describe_errors, one_line, unfenced
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.tools.readings import named_choice, sole_reading

REPAIRS = 2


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

    def read(self, text: str) -> tuple[Any, str | None]:
        """The value, or else what is wrong with the text."""
        text = unfenced(text)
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


@dataclass
class Typed:
    inner: Responder
    output: OutputType

    async def complete(self, request: Request, context: RunContext) -> Reply:
        repairs = 0 if request.wrap_up else REPAIRS
        while True:
            reply = await self.inner.complete(request, context)
            if reply.tool_calls and not request.tools_forbidden:
                return reply
            value, problem = self.output.read(reply.content)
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
