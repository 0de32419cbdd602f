"""`Quote`: a field of an answer that is checked against what the model was given."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from cascade_nb.core.context import current_context
from cascade_nb.core.messages import Message, Request
from cascade_nb.core.secrets import hide_secrets
from cascade_nb.core.text import one_line, printable

SEARCH_TOOL = "search_documents"
_CONTEXT_CHARS = 120
_answering: ContextVar[Request | None] = ContextVar("answering", default=None)


class Filled(str):
    """A prompt that remembers the values that were filled into its template."""

    values: Sequence[str] = ()

    @classmethod
    def of(cls, text: str, values: Sequence[str]) -> "Filled":
        filled = cls(hide_secrets(text))  # A message would hide them in a plain copy.
        filled.values = values
        return filled


class Quote(str):
    """Text in an answer that must be in what the model was given.

    Use it as the type of a field in `output=`. A quote that is not in the row's values or in a
    tool's result goes back to the model like any invalid answer. Spacing, hyphens at line ends,
    ligatures and quote marks may differ, and the value is then the source's own text.

    Attributes:
        source: The row's value, the tool's result or the prompt in which it was found.
        start: Where it starts in `source`. It is None for a quote that was made outside a run.
        end: Where it ends, so that `source[start:end]` is the quote.

    Example:
        ```python
        from cascade_nb import Agent, Quote
        from cascade_nb.testing import ScriptedModel

        agent = Agent(model=ScriptedModel(['"rent is 800"', '"rent is 900"']))
        quote = agent.run_sync("The rent  is 900 a month.", output=Quote).output
        assert (quote, quote.start, quote.end) == ("rent  is 900", 4, 16)
        ```
    """

    source: str | None = None
    start: int | None = None
    end: int | None = None

    @classmethod
    def __get_pydantic_core_schema__(cls, kind: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        def validate(given: Any, as_text: Any) -> Quote:
            return given if isinstance(given, Quote) else _checked(as_text(given))

        return core_schema.no_info_wrap_validator_function(validate, core_schema.str_schema())

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        return {**handler(schema), "description": "A passage copied word for word from the text"}

    def _repr_html_(self) -> str:
        if self.source is None or self.start is None or self.end is None:
            return f"<span>{_shown(self)} <em>(not checked against a source)</em></span>"
        first, last = max(0, self.start - _CONTEXT_CHARS), self.end + _CONTEXT_CHARS
        before = "…" * (first > 0) + self.source[first : self.start]
        after = self.source[self.end : last] + "…" * (last < len(self.source))
        # The class keeps MathJax from reading the text between two dollar amounts as a formula.
        # JupyterLab's export keeps <b>, and would print <mark> as text.
        return (
            '<span dir="auto" class="tex2jax_ignore mathjax_ignore">'
            f'<span style="opacity:.75">{_shown(before)}</span>'
            f'<b style="background-color:#ffe58a;color:#000">{_shown(self)}</b>'
            f'<span style="opacity:.75">{_shown(after)}</span></span>'
        )


def _shown(text: str) -> str:
    import html

    # JupyterLab's typesetter pairs dollar signs only within one element.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def quotes_in(value: Any) -> list[Quote]:
    """The quotes in an answer, at any depth."""
    if isinstance(value, Quote):
        return [value]
    if hasattr(type(value), "model_fields"):
        value = dict(value)
    elif dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    items = list(value.values()) if isinstance(value, Mapping) else value
    if not isinstance(items, list | tuple | set | frozenset):
        return []
    return [quote for item in items for quote in quotes_in(item)]


@contextmanager
def quoting_from(request: Request) -> Iterator[None]:
    """Check the quotes that are validated in this block against the request.

    pydantic's own validation context is lost in a model that defines `__init__`.
    """
    token = _answering.set(request)
    try:
        yield
    finally:
        _answering.reset(token)


class _Source(NamedTuple):
    text: str
    #: What the model saw of it, if it was cut to fit.
    seen: str | None = None


def _checked(text: str) -> Quote:
    from cascade_nb.values.matching import find_quote  # Its tables would slow every import.

    if (request := _answering.get()) is None:
        return Quote(text)
    for source, seen in _sources(request):
        if (span := find_quote(text, source)) and (seen is None or find_quote(text, seen)):
            quote = Quote(source[slice(*span)])
            quote.source, (quote.start, quote.end) = source, span
            return quote
    raise ValueError(
        f"the quote {one_line(text, 80)!r} is not in the text that you were given. "
        "Copy one unbroken passage of whole words, and change nothing in it"
    )


def _sources(request: Request) -> Iterator[_Source]:
    """The texts that may be quoted, the latest first."""
    has_results = False
    for message in reversed(request.messages):
        if message.role == "tool" and not message.is_error:
            has_results = True
            yield from map(_Source, _with_inner_texts(message.content))
        elif message.role == "user":
            for value in map(hide_secrets, _values_in(message)):
                seen = None if value in message.content else message.content
                yield from (_Source(text, seen) for text in _with_inner_texts(value))
    # Where there is anything else to quote, the question's own words are no evidence.
    is_row = current_context().row is not None and any(map(_values_in, request.messages))
    if not (is_row or has_results or any(tool.name == SEARCH_TOOL for tool in request.tools)):
        yield from (_Source(m.content) for m in reversed(request.messages) if m.role == "user")


def _values_in(message: Message) -> Sequence[str]:
    first = next((part for part in message.parts if isinstance(part, Filled)), message.content)
    return first.values if isinstance(first, Filled) else ()


def _with_inner_texts(text: str) -> Iterator[str]:
    """The text and, if it is JSON, the strings in it, whose line breaks it holds as escapes."""
    yield text
    pending = []
    with suppress(ValueError, RecursionError):
        pending = [json.loads(text)] if text.startswith(("{", "[")) else []
    while pending:
        if isinstance(value := pending.pop(), str):
            yield value
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
