"""The figures that a model's code draws: each shown once, and named to the model."""

import base64
import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import ToolOutput
from cascade_nb.values.files import png_of
from cascade_nb.values.render import figure_of, is_instance, render

MOST_FIGURES = 20
_PYPLOT = "matplotlib.pyplot"


class DrawnFigures:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._users = self._open()
        #: The code's last value.
        self.value: Any = None
        self.notes: list[str] = []

    @staticmethod
    def _open() -> list[Any]:
        pyplot = sys.modules.get(_PYPLOT)
        return [pyplot.figure(number) for number in pyplot.get_fignums()] if pyplot else []

    def take(self) -> list[Any]:
        drawn = [figure for figure in self._open() if figure not in self._users]
        for figure in drawn:
            sys.modules[_PYPLOT].close(figure)
        return [figure for figure in drawn if figure.axes]

    def show(self, figures: list[Any]) -> None:
        for figure in figures:
            if len(self.notes) == MOST_FIGURES:
                raise ValueError(f"The code drew over {MOST_FIGURES} figures. Draw fewer at once.")
            self.notes.append(render(figure).text)
            if running := self._context.outermost_call:
                call, emit = running
                emit(ToolOutput(call.id, {"image/png": base64.b64encode(png_of(figure)).decode()}))

    def finish(self) -> None:
        """A lone figure that is the value is shown as the value. A leftover artist says nothing."""
        drawn, returned = self.take(), figure_of(self.value)
        if returned is not None and drawn in ([], [returned]) and not self.notes:
            return
        self.show(drawn)
        if self.notes and _is_artist(self.value):
            self.value = None


def _is_artist(value: Any) -> bool:
    if is_instance(value, "numpy", "ndarray") and value.dtype == object:
        value = value.ravel().tolist()
    if isinstance(value, list | tuple):  # as from plt.plot, plt.hist or df.hist
        return any(map(_is_artist, value[:5]))
    return is_instance(value, "matplotlib.artist", "Artist") or figure_of(value) is not None


@contextmanager
def collecting_figures(source: str, context: RunContext) -> Iterator[DrawnFigures]:
    """`plt.show()` is ours for the block, so that the model reads the same under any backend."""
    if re.search("pyplot|seaborn", source):
        with suppress(ImportError):  # The code's own import will say so.
            importlib.import_module(_PYPLOT)
    figures = DrawnFigures(context)
    with ExitStack() as stack:
        stack.callback(figures.take)
        if pyplot := sys.modules.get(_PYPLOT):

            def show(*_: Any, **__: Any) -> None:
                figures.show(figures.take())

            stack.enter_context(mock.patch.object(pyplot, "show", show))
        yield figures
        figures.finish()
