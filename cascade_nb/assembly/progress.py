"""A download bar on stderr, for where no widget can show one."""

from typing import Any

from cascade_nb.core import events as ev


class _Printer:
    _bar: Any = None

    def __call__(self, event: ev.Event) -> None:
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
