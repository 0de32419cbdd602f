"""Keeping a long history inside the context window by shortening the oldest tool results."""

from dataclasses import dataclass, replace

from cascade_nb.core.content import File
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.history import SHORTEST_RESULT, shortened
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.protocols import Provider, Responder
from cascade_nb.core.text import counted
from cascade_nb.exceptions import ContextWindowError, MinuteLimitError

# First guesses. A refused request costs nothing, and tightens them.
CHARACTERS_PER_TOKEN = 3.5
PIXELS_PER_CHARACTER = 220
CHARACTERS_PER_PAGE = 2000
TIGHTENING = 0.6

_WINDOW = "the context window", "use a model with a larger window"
_MINUTE = "the account's limit on tokens a minute", "have that limit raised"


@dataclass
class Windowed:
    inner: Responder
    provider: Provider

    def __post_init__(self) -> None:
        self._window = self.provider.context_window
        self._limit_name, self._remedy = _WINDOW
        self._learnt_length: int | None = None
        #: Some servers count the output limit against the window, which only a refusal shows.
        self._output_counts = False

    async def complete(self, request: Request, context: RunContext) -> Reply:
        fitted = self._fit(request)
        while True:
            if change := self._describe(request, fitted):
                context.emit(Notice(f"{change} to fit {self._limit_name}."))
            try:
                reply = await self.inner.complete(fitted, context)
            except (ContextWindowError, MinuteLimitError) as error:
                fitted = self._fit_after(error, request, fitted)
                continue
            if reply.finish == "length" and fitted.max_tokens != request.max_tokens:
                limit = f"{fitted.max_tokens:,} tokens to fit {self._limit_name}"
                context.emit(Notice(f"The reply was cut at {limit}.", warning=True))
            return reply if fitted is request else replace(reply, fitted_to_window=True)

    def _fit_after(
        self, error: ContextWindowError | MinuteLimitError, request: Request, refused: Request
    ) -> Request:
        self._limit_name, self._remedy = _MINUTE if isinstance(error, MinuteLimitError) else _WINDOW
        self._window, self._output_counts = error.window or self._window, True
        for _ in range(2):  # What the server said may be enough. If not, the guess was too high.
            fitted = self._fit(request)
            if _length(fitted) < _length(refused) or self._output(fitted) < self._output(refused):
                return fitted
            self._learnt_length = int(_length(refused) * TIGHTENING)
        error.args = (
            f"{error} The history does not fit {self._limit_name} even with its tool results "
            f"shortened. Shorten the prompt, offer fewer tools, start a new chat, "
            f"or {self._remedy}.",
        )
        raise error

    def _output(self, request: Request) -> int:
        return request.max_tokens or self.provider.max_tokens

    def _fit(self, request: Request) -> Request:
        if self._window is None and self._learnt_length is None:
            return request
        length = _length(request)
        allowed = self._learnt_length or length
        if self._window:
            output = min(self._output(request), max(16, self._window // 4))
            allowed = min(allowed, int((self._window - output) * CHARACTERS_PER_TOKEN))
            if self._output_counts and output < self._output(request):
                request = replace(request, max_tokens=output)
        if length <= allowed:
            return request
        excess, messages = length - allowed, list(request.messages)
        for index, message in enumerate(messages):
            if message.role == "tool" and excess > 0:
                limit = max(SHORTEST_RESULT, len(message.content) + _files_length(message) - excess)
                messages[index] = short = shortened(message, limit)
                excess -= len(message.content) + _files_length(message) - len(short.content)
        is_shorter = excess < length - allowed
        return replace(request, messages=tuple(messages), shortened=True) if is_shorter else request

    def _describe(self, request: Request, fitted: Request) -> str:
        if not fitted.shortened:
            return ""
        pairs = zip(request.messages, fitted.messages, strict=True)
        cut = [old for old, new in pairs if old is not new]
        pictures = sum(len(message.files) for message in cut)
        left_out = f", leaving out {counted(pictures, 'picture')}," if pictures else ""
        return f"Shortened the oldest {counted(len(cut), 'tool result')}{left_out}"


def _length(request: Request) -> int:
    tools = sum(tool.length for tool in request.tools)
    files = sum([_files_length(message) for message in request.messages if message.parts])
    text = sum([message.length for message in request.messages])
    return len(request.system) + tools + files + text


def _files_length(message: Message) -> int:
    return sum(map(_file_length, message.files))


def _file_length(file: File) -> int:
    """As much text as fills the same part of the window. What it is billed at can be far more."""
    if file.is_pdf:
        return file.text_bytes + file.pages * CHARACTERS_PER_PAGE
    width, height = file.size_within()
    return width * height // PIXELS_PER_CHARACTER
