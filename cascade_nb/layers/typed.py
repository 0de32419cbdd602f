"""`output=`: an answer that is an instance of the user's type."""

from dataclasses import dataclass, replace
from typing import Any

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.protocols import Responder
from cascade_nb.core.text import compact_json, describe_errors, one_line, unfenced
from cascade_nb.exceptions import WorkflowConfigurationError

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
        self._wrapper = None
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
        try:
            if self._wrapper and text.startswith("{") and text[1:].lstrip().startswith('"value"'):
                return self._wrapper.model_validate_json(text).value, None  # type: ignore[attr-defined]
            return self._adapter.validate_json(text), None
        except Exception as error:  # A user's own validator can raise anything.
            return None, describe_errors(error)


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
