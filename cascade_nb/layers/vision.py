"""`vision=True`: the figures and images that a tool returns or shows go to the model."""

import base64
from dataclasses import dataclass, replace

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.content import File
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Event, Notice, ToolOutput
from cascade_nb.core.protocols import Executor
from cascade_nb.core.text import one_line
from cascade_nb.values.files import files_in

MOST_FILES = 8


@dataclass
class Seeing:
    inner: Executor

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        shown: list[str | bytes] = []

        def collect(event: Event) -> None:
            if isinstance(event, ToolOutput) and event.call_id == call.id:
                image = event.data.get("image/png") or event.data.get("image/jpeg")
                shown.extend([image] if image else [])
            context.emit(event)

        result = await self.inner.execute(call, context.with_emit(collect))
        try:
            files = files_in(result.result) or list(map(_as_file, shown))
        except Exception as error:  # Drawing a figure runs the user's code.
            text = f"A picture from {call.name!r} was not sent: {one_line(str(error), 200)}"
            context.emit(Notice(text, warning=True))
            return result
        if not files:
            return result
        portion = f"{MOST_FILES} of {len(files)} pictures" if len(files) > MOST_FILES else None
        is_only_described = result.portion == "a description of the picture"
        portion = portion or (None if is_only_described else result.portion)
        return replace(result, files=tuple(files[:MOST_FILES]), portion=portion)


def _as_file(image: str | bytes) -> File:
    return File(base64.b64decode(image) if isinstance(image, str) else image)
