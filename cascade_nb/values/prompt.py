"""A prompt of text and files, and the user's message that it becomes."""

import inspect
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cascade_nb.core.content import File, Part
from cascade_nb.core.messages import Message
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.values.files import as_file, files_in
from cascade_nb.values.render import render

Prompt = str | Sequence[Any]
# Random, so that no value's text can pose as the place of a file.
_PLACE = f"\0{secrets.token_hex(8)}\0"


class PromptValues:
    """Shows values in one template: `values.prompt(fill(template, namespace, values.show))`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.files: list[File] = []
        #: How much the model will see of each value that had to be cut.
        self.portions: list[str] = []

    def show(self, value: Any) -> str:
        if type(value) in (str, int, float):
            return self._text(value)
        files = files_in(value)
        self.files += files
        is_mixed = isinstance(value, dict | list | tuple) and len(value) > len(files)
        text = self._text(_source(value)) if is_mixed or not files else ""
        return text + _PLACE * len(files)

    def _text(self, value: Any) -> str:
        text, portion = render(value, self._limit)
        self.portions += [portion] if portion else []
        return text

    def prompt(self, filled: str) -> Prompt:
        if not self.files:
            return filled
        first, *rest = filled.split(_PLACE)
        return [first, *(part for pair in zip(self.files, rest, strict=True) for part in pair)]


def _source(value: Any) -> Any:
    """A function, a tool or a class as its source, where Python has it."""
    function = getattr(value, "__wrapped__", value) if callable(value) else None
    if inspect.isroutine(function) or inspect.isclass(function):
        with suppress(OSError, TypeError):
            return inspect.getsource(function).rstrip()
    return value


def user_message(prompt: Prompt) -> Message | None:
    """None if the prompt is empty."""
    if isinstance(prompt, str):
        return Message("user", prompt) if prompt.strip() else None
    items = prompt if isinstance(prompt, list | tuple) else [prompt]
    parts = [_part(item) for item in items if not isinstance(item, str) or item.strip()]
    return Message.of("user", parts) if parts else None


def _part(item: Any) -> Part:
    if part := item if isinstance(item, str) else as_file(item):
        return part
    raise WorkflowConfigurationError(
        f"The prompt must be text, or a list of text and files, not a {type(item).__name__}. "
        "To send an image or a PDF, write File(path)."
    )
