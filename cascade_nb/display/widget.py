"""The widget that shows a run as it goes, with Stop, Approve and Deny."""

import asyncio
import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.history import describe_call
from cascade_nb.display.html import markup as ui
from cascade_nb.display.reports import Report
from cascade_nb.display.terminal import View

#: Three widgets can change at each refresh, which keeps updates under 20 a second.
REFRESH_SECONDS = 0.18
#: If the front end has not drawn the widget by now, approval is asked through `input()`.
DRAW_SECONDS = 5.0


def close_tree(widget: Any) -> None:
    """Close a widget and all that it owns, so that none stays in the kernel."""
    owned = [*getattr(widget, "children", ()), widget.layout, getattr(widget, "style", None)]
    widget.close()
    for child in filter(None, owned):
        close_tree(child) if hasattr(child, "layout") else child.close()


def _button(label: str, style: str = "") -> Any:
    layout = {"width": "auto", "flex": "0 0 auto", "padding": "0 14px"}
    return widgets.Button(description=label, button_style=style, layout=layout)


class LiveView(View):
    """`tap` listens for clicks. It is None where they cannot arrive; then no button shows."""

    def __init__(self, report: Report, tap: Callable[..., Callable[[], None]] | None) -> None:
        super().__init__(report, quiet=False)
        self._tap = tap
        self._on_click: dict[str, Callable[[], object]] = {}
        self._drawn = threading.Event()
        self._ended = threading.Event()
        self._one_question = asyncio.Lock()

    def open(self, stop: Callable[[], None]) -> None:
        layout = {"margin": "0", "min_width": "0"}
        self._panes = [widgets.HTML(layout=layout) for _ in range(3)]
        self._panes[0].layout.flex = "1 1 auto"
        top = [self._panes[0]]
        if self._tap:
            top.append(stop_button := _button("Stop"))

            def on_stop() -> None:
                stop_button.description, stop_button.disabled = "Stopping…", True
                stop()

            self._on_click[stop_button.model_id] = on_stop
            self._untap = self._tap(self._on_message)
        self._question = widgets.VBox()
        frame = {"border": f"1px solid rgba({ui.GREY},0.3)", "padding": "10px 14px"}
        self._root = widgets.VBox(
            [widgets.HBox(top), *self._panes[1:], self._question],
            layout=frame | {"max_width": "910px"},
            _view_count=0,  # The front end reports when it has drawn this.
        )
        self._root_id = self._root.model_id
        view = {"model_id": self._root_id, "version_major": 2, "version_minor": 0}
        bundle = {"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}
        self._handle = display(bundle, raw=True, display_id=True)
        # A thread, so that the view stays current while a sync tool holds the loop.
        self._painter = threading.Thread(target=self._paint, name="cascade-view", daemon=True)
        self._painter.start()

    def on_event(self, event: ev.Event) -> None:
        self.report.add(event)

    def _paint(self) -> None:
        while not self._ended.wait(REFRESH_SECONDS):
            for pane, html in zip(self._panes, self.report.live_html(), strict=True):
                pane.value = html and ui.surface(html)

    def _on_message(self, comm_id: str, data: dict[str, Any]) -> None:
        if comm_id == self._root_id:
            self._drawn.set()
        elif data.get("content") == {"event": "click"} and comm_id in self._on_click:
            self._on_click.pop(comm_id)()  # Popped, since a click can arrive twice.

    async def ask(self, call: ToolCall) -> bool:
        async with self._one_question:
            answer = await self._ask_with_buttons(call) if self._tap else None
            return await super().ask(call) if answer is None else answer

    async def _ask_with_buttons(self, call: ToolCall) -> bool | None:
        loop = asyncio.get_running_loop()
        answers: asyncio.Queue[bool] = asyncio.Queue()
        # New buttons for each question, so that a late click cannot answer the next one.
        approve, deny = _button("Approve", "success"), _button("Deny")
        for button, answer in ((approve, True), (deny, False)):
            self._on_click[button.model_id] = functools.partial(
                loop.call_soon_threadsafe, answers.put_nowait, answer
            )
        text = "<b>Run this call?</b>" + ui.preformatted(describe_call(call, limit=None))
        box = widgets.VBox([widgets.HTML(ui.surface(text)), widgets.HBox([approve, deny])])
        self._question.children = [box]
        try:
            with suppress(TimeoutError):
                return await asyncio.wait_for(answers.get(), DRAW_SECONDS)
            return await answers.get() if self._drawn.is_set() else None
        finally:
            self._question.children = []
            close_tree(box)

    def close(self, outcome: Any) -> None:
        self._ended.set()
        self._painter.join()
        if self._tap:
            self._untap()
        self._handle.update({"text/plain": ""}, raw=True)
        close_tree(self._root)
        super().close(outcome)
