"""Showing progress to a caller from Python: a live view, or a download's bar on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cascade_nb.core import events as ev
from cascade_nb.core.context import current_context
from cascade_nb.core.showing import from_above


class _Printer:
    _bar: Any = None

    def __call__(self, event: ev.Event) -> None:
        if self._bar is None and not isinstance(event, ev.Progress):
            return
        text = event.text if isinstance(event, ev.Progress) and event.fraction is not None else None
        # Progress is sampled, so a bar may never be seen full. Whatever follows ends it.
        if self._bar is not None and text != self._bar.desc:
            self._bar = self._bar.close()
        if isinstance(event, ev.Progress) and event.fraction is not None:
            if self._bar is None:
                from tqdm import tqdm

                self._bar = tqdm(desc=event.text, total=1, bar_format="{l_bar}{bar}|")
            self._bar.update(event.fraction - self._bar.n)


#: One for the process, so that runs that wait for the same download share a bar.
print_progress = _Printer()


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


@contextmanager
def watched(
    progress: bool, on_event: ev.Emit | None, is_job: bool = False
) -> Iterator[ev.Emit | None]:
    """A block under a view of its own, unless one shows it already. Yields the listener to use."""
    around = current_context()
    if not progress or around.has_view or around.parents or (is_job and not in_notebook()):
        yield on_event
        return
    with from_above["watch"](is_job) as show:

        def both(event: ev.Event) -> None:
            show(event)
            if on_event:
                on_event(event)

        yield both if show else on_event
