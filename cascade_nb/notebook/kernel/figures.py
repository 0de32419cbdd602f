"""The matplotlib figures that a tool shows, returns or leaves open: each is collected once."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.context import current_context
from cascade_nb.core.text import one_line
from cascade_nb.display.html.pictures import close_figure, figures_in, image_of
from cascade_nb.values.libraries import is_instance

_HOOK = f"{__name__}:note_maker"
#: The call that made each figure, so that tools which run side by side leave each other's alone.
_makers: WeakKeyDictionary[Any, ToolCall | None] = WeakKeyDictionary()


def note_maker(figure: Any) -> None:
    _makers[figure] = _running_call()


def _running_call() -> ToolCall | None:
    running = current_context().outermost_call
    return running[0] if running else None


def _open_figures() -> list[Any]:
    # pyplot's own way to list them makes each the current one in turn.
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = helpers.Gcf.get_all_fig_managers() if helpers else []
    return [manager.canvas.figure for manager in sorted(managers, key=lambda one: one.num)]


class Figures:
    def __init__(self) -> None:
        self._shown: WeakSet[Any] = WeakSet()

    @contextmanager
    def watched(self, shell: Any) -> Iterator[None]:
        formatter = shell.display_formatter
        format_as_usual = formatter.format

        def format_figure(value: Any, *args: Any, **kwargs: Any) -> Any:
            if _running_call() and is_instance(value, "matplotlib.figure", "Figure"):
                return self._bundle(value), {}
            return format_as_usual(value, *args, **kwargs)

        _makers.update(dict.fromkeys(_open_figures()))  # These are the cell's own.
        with ExitStack() as undo:
            formatter.format = format_figure
            undo.callback(setattr, formatter, "format", format_as_usual)
            if "figure.hooks" in (
                settings := getattr(sys.modules.get("matplotlib"), "rcParams", {})
            ):
                undo.callback(settings.__setitem__, "figure.hooks", settings["figure.hooks"])
                settings["figure.hooks"] = [*settings["figure.hooks"], _HOOK]
            yield

    def collect(self, value: Any) -> list[dict[str, str]]:
        """What the running call has drawn and not yet shown. All of it is closed."""
        call = _running_call()
        left_open = [figure for figure in _open_figures() if _makers.get(figure, call) is call]
        returned = figures_in(value)
        bundles = []
        for figure in dict.fromkeys([*left_open, *returned]):
            is_new = figure not in self._shown or figure.stale
            if is_new and (figure in returned or figure.get_children()[1:]):  # Or it is blank.
                bundles.append(self._bundle(figure))
            close_figure(figure)
        return bundles

    def _bundle(self, figure: Any) -> dict[str, str]:
        try:
            image = image_of(figure)
        except Exception as error:  # Drawing runs the user's code, and their TeX.
            return {"text/plain": f"A figure could not be drawn: {one_line(repr(error), 200)}"}
        self._shown.add(figure)
        figure.stale = False  # Any change sets it again.
        return {image.mime: image.base64}
