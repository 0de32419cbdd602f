"""A download bar on stderr, for where no widget can show one."""

import sys

from cascade_nb.core import events as ev


class _Printer:
    def __init__(self) -> None:
        self._text = self._bar = ""

    def __call__(self, event: ev.Event) -> None:
        if not isinstance(event, ev.Progress) or event.fraction is None:
            # Progress is sampled, so a bar may never be seen full. Whatever follows ends it.
            self._end()
            return
        if event.text != self._text:
            self._end()
            # On a line of its own, since a line that wraps cannot be redrawn.
            print(event.text, file=sys.stderr)
        bar = f"[{'#' * int(event.fraction * 20):<20}]"
        if bar != self._bar:
            print(f"\r{bar}", end="", file=sys.stderr, flush=True)
        self._text, self._bar = event.text, bar

    def _end(self) -> None:
        if self._bar:
            print(file=sys.stderr, flush=True)
            self._text = self._bar = ""


#: One for the process, so that runs that wait for the same download share a bar.
print_progress = _Printer()
