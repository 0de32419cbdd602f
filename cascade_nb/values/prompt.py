"""A prompt of text and files, and the user's message that it becomes."""

import inspect
import itertools
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from cascade_nb.core.content import File, Part
from cascade_nb.core.messages import Message
from cascade_nb.core.result import RunResult
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.values.files import as_file, files_in
from cascade_nb.values.libraries import is_instance
from cascade_nb.values.quote import Filled
from cascade_nb.values.render import figure_of, render

MOST_ITEMS = 200
_MOST_SEARCHED = 2000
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
        self._quotable: list[str] = []

    def show(self, value: Any) -> str:
        if type(value) in (str, int, float):
            return self._text(value)
        value = _answers(value)
        if _needs_labels(value):
            return self._laid_out(value)
        files = files_in(value)
        self.files += files
        is_mixed = isinstance(value, dict | list | tuple) and len(value) > len(files)
        text = self._text(_source(value)) if is_mixed or not files else ""
        return text + _PLACE * len(files)

    def _laid_out(self, value: Any) -> str:
        """Each item on a line of its own, after its key, so that every picture has its name."""
        if file := as_file(value):
            self.files.append(file)
            return _PLACE
        if not _holds_files(value):
            return self._text(value)
        items = list(itertools.islice(_labelled(value), MOST_ITEMS + 1))
        if len(items) > MOST_ITEMS:
            raise ValueError(f"it holds files among over {MOST_ITEMS} items; use map or --map")
        return "\n".join(f"{self._text(key)}: {self._laid_out(item)}" for key, item in items)

    def _text(self, value: Any) -> str:
        text, portion = render(value, self._limit)
        self.portions += [portion] if portion else []
        self._quotable.append(str(value) if isinstance(value, str) else text)
        return text

    def prompt(self, filled: str) -> Prompt:
        if not self.files:
            return Filled.of(filled, self._quotable)
        first, *rest = (Filled.of(text, self._quotable) for text in filled.split(_PLACE))
        return [first, *(part for pair in zip(self.files, rest, strict=True) for part in pair)]


def _answers(value: Any) -> Any:
    """An earlier run's answer in place of the run, also as an item of a list or a dict."""
    if isinstance(value, RunResult):
        if value.output is None:
            raise ValueError(f"that run has no answer: {value.reason}")
        return value.output
    if type(value) not in (list, tuple, dict):
        return value
    if not any(isinstance(item, RunResult) for item in _first_items(value)):
        return value
    if isinstance(value, dict):
        return {key: _answers(item) for key, item in value.items()}
    return list(map(_answers, value))


def _labelled(value: Any) -> Iterable[tuple[Any, Any]]:
    """The keys and items of a container that may hold files. A list counts from 1."""
    if isinstance(value, list | tuple):
        return enumerate(value, 1)
    if is_instance(value, "pandas", "DataFrame"):
        has_objects = any(dtype == "object" for dtype in value.dtypes)
        rows = zip(value.index, value.itertuples(index=False), strict=True) if has_objects else ()
        return ((key, dict(zip(value.columns, row, strict=True))) for key, row in rows)
    if is_instance(value, "pandas", "Series"):
        return value.items() if value.dtype == object else ()
    return value.items() if isinstance(value, dict) else ()


def _first_items(value: Any) -> list[Any]:
    return [item for _, item in itertools.islice(_labelled(value), MOST_ITEMS)]


def _is_picture(value: Any) -> bool:
    """Whether `as_file` would take it, found without drawing it."""
    if is_instance(value, "IPython.core.display", "Image"):
        return isinstance(value.data, bytes)
    is_image = isinstance(value, File) or is_instance(value, "PIL.Image", "Image")
    return is_image or figure_of(value) is not None


def _holds_files(value: Any) -> bool:
    queue = [value]
    for one in itertools.islice(queue, _MOST_SEARCHED):
        if type(one) in (str, int, float):
            continue
        if _is_picture(one):
            return True
        queue += _first_items(one) if len(queue) < _MOST_SEARCHED else []
    return False


def _needs_labels(value: Any) -> bool:
    """A short, flat list needs none, and neither does a record, whose text has the keys."""
    if _is_picture(value) or not _holds_files(value):
        return False
    if not isinstance(value, dict | list | tuple) or len(value) > MOST_ITEMS:
        return True
    others = [item for item in _first_items(value) if not _is_picture(item)]
    return any(map(_holds_files, others)) or (isinstance(value, dict) and not others)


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
