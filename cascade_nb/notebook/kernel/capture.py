"""What a tool prints or displays goes to its own row, and everything else goes where it did."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from cascade_nb.core.context import current_context
from cascade_nb.core.events import ToolOutput

MOST_CHARACTERS = 10_000
_DISPLAY_WEIGHT = MOST_CHARACTERS // 20


class _Router:
    def __init__(self) -> None:
        self._used: Counter[str] = Counter()
        self.active = True

    def took(self, data: dict[str, Any], weight: int) -> bool:
        """Send output to the row of the tool that made it, if a tool did."""
        if not (self.active and (running := current_context().outermost_call)):
            return False
        call, emit = running
        room = MOST_CHARACTERS - self._used[call.id]
        self._used[call.id] += weight
        if room >= 0 and weight:
            emit(
                ToolOutput(call.id, {"stream": data["stream"][:room]} if "stream" in data else data)
            )
            if weight > room:
                emit(ToolOutput(call.id, {"stream": "\n[... further output left out ...]"}))
        return True


class _Stream:
    def __init__(self, original: Any, router: _Router) -> None:
        self._original, self._router = original, router

    def write(self, text: str) -> int:
        if isinstance(text, str) and self._router.took({"stream": text}, len(text)):
            return len(text)
        return self._original.write(text)  # type: ignore[no-any-return]

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


@contextmanager
def tool_output_in_rows(publisher: Any) -> Iterator[None]:
    router = _Router()
    publish, clear = publisher.publish, publisher.clear_output

    def publish_in_row(data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if not router.took(data, 0 if kwargs.get("update") else _DISPLAY_WEIGHT):
            publish(data, *args, **kwargs)

    def clear_unless_tool(*args: Any, **kwargs: Any) -> None:
        if not router.took({}, 0):  # It would wipe the live view.
            clear(*args, **kwargs)

    publisher.publish, publisher.clear_output = publish_in_row, clear_unless_tool
    streams: list[Any] = [_Stream(sys.stdout, router), _Stream(sys.stderr, router)]
    try:
        with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
            yield
    finally:
        router.active = False  # A logging handler may have kept one of the streams.
        publisher.publish, publisher.clear_output = publish, clear
