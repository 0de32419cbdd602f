"""What a tool prints, displays or draws goes to its own row. All else goes where it did."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from cascade_nb.core.context import current_context
from cascade_nb.core.events import Emit, ToolOutput
from cascade_nb.core.secrets import hide_secrets
from cascade_nb.display.screen import Screen
from cascade_nb.notebook.kernel.figures import Figures

MOST_CHARACTERS, MOST_DISPLAYS = 10_000, 20
#: The frames of a progress bar are gathered for this long, so that few events are kept.
_FRAME_SECONDS = 0.05
_LEFT_OUT = {"stream": "\n[... further output left out ...]"}
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class _Row:
    """The output of one call. The limit on text is on what shows, and not on what was written."""

    def __init__(self, call_id: str, emit: Emit) -> None:
        self._emit: Callable[[Any], None] = lambda data: emit(ToolOutput(call_id, data))
        self._screen = Screen()
        self._held: list[str] = []
        self._sent_at = 0.0
        self._displays = 0

    def write(self, text: str) -> None:
        text = hide_secrets(text)  # Before it is cut into pieces.
        while text and (room := MOST_CHARACTERS - self._screen.size) >= 0:
            # Between frames where possible, so as not to cut an escape in two.
            end = text.rfind("\r", 1, room + 1) if len(text) > room else -1
            end = end if end > 0 else room + 1
            piece, text = text[:end], text[end:]
            self._screen.write(piece)
            self._held.append(piece)
            if self._screen.size > MOST_CHARACTERS:
                self.flush()
                self._emit(_LEFT_OUT)
        if not self._screen.is_redrawn or time.monotonic() - self._sent_at > _FRAME_SECONDS:
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, []
        if held:
            self._sent_at = time.monotonic()
            self._emit({"stream": "".join(held)})

    def display(self, data: dict[str, Any]) -> None:
        self.flush()
        self._displays += 1
        if self._displays <= MOST_DISPLAYS + 1:
            self._emit(data if self._displays <= MOST_DISPLAYS else _LEFT_OUT)


class Capture:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._rows: dict[tuple[str, Emit], _Row] = {}
        self._figures = Figures()
        self._is_active = False

    def row(self) -> _Row | None:
        """The row of the tool that is running this code, if one is."""
        if not (self._is_active and (running := current_context().outermost_call)):
            return None
        call, emit = running
        if (key := (call.id, emit)) not in self._rows:
            self._rows[key] = _Row(call.id, emit)
        return self._rows[key]

    def after_tool(self, value: Any) -> None:
        # A tool of an agent inside a tool must leave alone what the outer one is drawing.
        running, calling = current_context().outermost_call, current_context().calling
        if running and calling and running[1] is calling.emit and (row := self.row()):
            row.flush()
            for data in self._figures.collect(value):
                row.display(data)
            self._rows = {key: one for key, one in self._rows.copy().items() if one is not row}

    @contextmanager
    def active(self) -> Iterator[None]:
        publisher = self._shell.display_pub
        publish, clear = publisher.publish, publisher.clear_output

        def publish_in_row(data: dict[str, Any], *args: Any, **kwargs: Any) -> None:
            # A widget, such as tqdm's, cannot live in a row; nor can an output that is updated.
            if _WIDGET_VIEW in data or kwargs.get("transient") or not (row := self.row()):
                publish(data, *args, **kwargs)
            else:
                row.display(data)

        def clear_unless_tool(*args: Any, **kwargs: Any) -> None:
            if not self.row():  # It would wipe the live view.
                clear(*args, **kwargs)

        publisher.publish, publisher.clear_output = publish_in_row, clear_unless_tool
        out, err = (_Stream(stream, self) for stream in (sys.stdout, sys.stderr))
        self._is_active = True
        try:
            with redirect_stdout(out), redirect_stderr(err), self._figures.watched(self._shell):
                yield
        finally:
            self._is_active = False  # A logging handler may have kept one of the streams.
            publisher.publish, publisher.clear_output = publish, clear


class _Stream:
    def __init__(self, original: Any, capture: Capture) -> None:
        self._original, self._capture = original, capture

    def write(self, text: str) -> int:
        if isinstance(text, str) and (row := self._capture.row()):
            row.write(text)
            return len(text)
        return self._original.write(text)  # type: ignore[no-any-return]

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)
