"""Text that differs between two runs of the same work, and so is left out of a reply's key.

The model still gets it as it is. Each pattern is narrow, since a clock tool's time must count.
"""

import re
from dataclasses import replace

from cascade_nb.core.messages import Message, Request

_ADDRESS_IN_REPR = re.compile(r" at 0x[0-9a-fA-F]{6,}(?=[>,;])")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}")
_STATSMODELS_HEADING = re.compile(r"Dep(?:\.|endent) Variable:")
_STATSMODELS_CLOCK = re.compile(
    r"\b(Date|Time): +(?:\w{3}, \d\d \w{3} \d{4}|\d{4}-\d\d-\d\d \d\d:\d\d|\d\d:\d\d:\d\d)"
)
# The line break is escaped where a frame is inside a list or a dict.
_DTYPES_LINE = re.compile(r"(?:(?<=\n)|(?<=\\n))dtypes: .*?(?=\n|\\n|$)")
_TEXT_DTYPE = re.compile(r" object(?=,|$)")
_TIME_UNIT = re.compile(r"(?<=64\[)[mn]?s(?=[],])")


def _as_pandas_3(line: re.Match[str]) -> str:
    return _TIME_UNIT.sub("us", _TEXT_DTYPE.sub(" str", line[0]))


def _steady_text(text: str, is_error: bool) -> str:
    text = (_ADDRESS if is_error else _ADDRESS_IN_REPR).sub("", text)
    if "Variable:" in text and _STATSMODELS_HEADING.search(text):
        text = _STATSMODELS_CLOCK.sub(r"\1:", text)
    return _DTYPES_LINE.sub(_as_pandas_3, text) if "dtypes: " in text else text


class Steadier:
    """Takes incidental text out of one run's requests, reading each message once."""

    def __init__(self) -> None:
        self._changed: dict[str, Message | None] = {}
        self._last: tuple[Request, Request] | None = None

    def __call__(self, request: Request) -> Request:
        """The request itself, if it has no such text."""
        if not self._last or self._last[0] is not request:
            self._last = request, self._steady(request)
        return self._last[1]

    def _steady(self, request: Request) -> Request:
        system = _steady_text(request.system, False)
        changed = [self._message(message) for message in request.messages]
        if system == request.system and not any(changed):
            return request
        messages = tuple(new or old for new, old in zip(changed, request.messages, strict=True))
        return replace(request, system=system, messages=messages)

    def _message(self, message: Message) -> Message | None:
        if message.digest not in self._changed:
            self._changed[message.digest] = _steady_message(message)
        return self._changed[message.digest]


def _steady_message(message: Message) -> Message | None:
    if message.role == "assistant":
        return None
    content = _steady_text(message.content, message.is_error)
    if content == message.content:
        return None
    parts = (_steady_text(p, message.is_error) if isinstance(p, str) else p for p in message.parts)
    return replace(message, content=content, parts=tuple(parts))
