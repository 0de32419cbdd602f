"""Keeping a long history inside the context window by shortening the oldest tool results."""

from dataclasses import dataclass, replace

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.history import SHORTEST_RESULT, shortened
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import Provider, Responder
from cascade_nb.core.text import counted
from cascade_nb.exceptions import ContextWindowError

# A first guess. A refused request costs nothing, and tightens it.
CHARACTERS_PER_TOKEN = 3.5
TIGHTENING = 0.6


@dataclass
class Windowed:
    inner: Responder
    provider: Provider

    def __post_init__(self) -> None:
        self._window = self.provider.context_window
        self._learnt_length: int | None = None

    async def complete(self, request: Request, context: RunContext) -> Reply:
        fitted = self._fit(request)
        while True:
            if fitted.shortened:
                pairs = zip(request.messages, fitted.messages, strict=True)
                results = counted(sum(old is not new for old, new in pairs), "tool result")
                context.emit(Notice(f"Shortened the oldest {results} to fit the context window."))
            try:
                return await self.inner.complete(fitted, context)
            except ContextWindowError as error:
                self._window = error.window or self._window
                self._learnt_length = int(_length(fitted) * TIGHTENING)
                refused, fitted = fitted, self._fit(request)
                if (_length(fitted), fitted.max_tokens) == (_length(refused), refused.max_tokens):
                    error.args = (
                        f"{error} The history does not fit the context window even with its tool "
                        "results shortened. Shorten the prompt, offer fewer tools, start a new "
                        "chat, or use a model with a larger window.",
                    )
                    raise

    def _fit(self, request: Request) -> Request:
        if self._window is None and self._learnt_length is None:
            return request
        length = _length(request)
        allowed = self._learnt_length or length
        if self._window:
            output = min(self.provider.max_tokens, max(16, self._window // 4))
            allowed = min(allowed, int((self._window - output) * CHARACTERS_PER_TOKEN))
            if self._learnt_length:  # Some servers count the output limit against the window.
                request = replace(request, max_tokens=output)
        if length <= allowed:
            return request
        excess, messages = length - allowed, list(request.messages)
        for index, message in enumerate(messages):
            if message.role == "tool" and excess > 0:
                messages[index] = shortened(
                    message, max(SHORTEST_RESULT, len(message.content) - excess)
                )
                excess -= len(message.content) - len(messages[index].content)
        is_shorter = excess < length - allowed
        return replace(request, messages=tuple(messages), shortened=True) if is_shorter else request


def _length(request: Request) -> int:
    tools = sum(tool.length for tool in request.tools)
    return len(request.system) + tools + sum([message.length for message in request.messages])
