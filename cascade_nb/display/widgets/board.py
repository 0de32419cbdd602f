"""The live view's widgets: a header with Stop, a log that scrolls under it, and a question."""

import time
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import ipywidgets as widgets

from cascade_nb.display.html import markup as ui
from cascade_nb.display.widgets.parts import FRAME, button, close_tree, css, widget_html

STOP, APPROVE, APPROVE_REST, DENY = "Stop", "Approve", "Approve the rest of this run", "Deny"
#: What a probe reports when the front end has drawn it.
DRAWN = "drawn"
#: What a question reports when the front end has taken it off the page.
REMOVED = "removed"
#: Longer than a double-click, whose second half must not land on a button with a new meaning.
GUARD_SECONDS = 0.7
BOARD_CLASS = "cascade-nb-board"
# A widget's HTML runs no script element, but it does run an image's error handler.
_SCRIPT = files(__package__).joinpath("question.js").read_text(encoding="utf-8")
_KEEP_IN_SIGHT = f'<img alt="" hidden src="data:," onerror="{ui.escape(_SCRIPT)}">'


class Board:
    def __init__(self, has_stop: bool) -> None:
        #: The meaning of each button and probe that has been made, by its id.
        self.controls: dict[str, str] = {}
        self._shown = [""]
        self._guarded: list[tuple[float, Any]] = []
        self._header = widgets.HTMLMath(layout=css(margin="0", flex="1 1 0", min_width="0"))
        self._stop = self._control(button(STOP), STOP) if has_stop else None
        self._pane_layout = css(margin="0", flex="0 0 auto")
        self._log = widgets.VBox(layout=self._pane_layout)
        # A reversed column keeps to its end as it grows, unless the reader has scrolled back.
        bounded = {"max_height": "min(460px, 55vh)", "overflow": "hidden auto"}
        scroller = widgets.Box([self._log], layout=css(**bounded, flex_flow="column-reverse"))
        plain = css()  # Each layout is a widget to open and close, so this one is shared.
        self._question, self._probe = widgets.VBox(layout=plain), widgets.Box(layout=plain)
        top = widgets.HBox([self._header, *filter(None, [self._stop])], layout=plain)
        self.root = widgets.VBox(
            [top, scroller, self._question, self._probe],
            layout=FRAME | {"max_width": f"{ui.WIDTH + 30}px"},
            _dom_classes=[BOARD_CLASS],
        )

    def _control(self, widget: Any, meaning: str) -> Any:
        self.controls[widget.model_id] = meaning
        return widget

    def _pane(self, html: str) -> Any:
        return widgets.HTMLMath(html, layout=self._pane_layout, style=self._header.style)

    def show(self, parts: Sequence[str]) -> int:
        """Show the header and the panes. Returns the number of messages that it took."""
        panes, messages = [self._header, *self._log.children], 0
        parts = [*parts, *[""] * (len(panes) - len(parts))]
        for pane, before, html in zip(panes, self._shown, parts, strict=False):
            if html != before:
                pane.value, messages = widget_html(html), messages + 1
        if added := [self._pane(widget_html(html)) for html in parts[len(panes) :]]:
            self._log.children = [*self._log.children, *added]
        self._shown = parts
        while self._guarded and self._guarded[0][0] <= time.monotonic():
            self._guarded.pop(0)[1].disabled = False
        return messages + len(added) + bool(added)

    def _guard(self, widget: Any) -> None:
        self._guarded.append((time.monotonic() + GUARD_SECONDS, widget))

    def show_stopping(self, second_stop: str) -> None:
        """`second_stop` says what another click does. Without one, it does nothing."""
        if self._stop and self._stop.description != (label := second_stop or "Stopping…"):
            self._stop.description, self._stop.disabled = label, True
            if second_stop:
                self._guard(self._stop)

    def ask(self, html: str) -> list[str]:
        """Returns the ids of the buttons, which are new, so that no late click can answer."""
        buttons = [
            self._control(button(label, button_style=style, disabled=True), label)
            for label, style in ((APPROVE, "success"), (DENY, ""), (APPROVE_REST, ""))
        ]
        text = widgets.HTML(widget_html(html) + _KEEP_IN_SIGHT, layout={"margin": "0"})
        box = widgets.VBox(
            [text, widgets.HBox(buttons, layout={"flex_flow": "row wrap"})],
            layout={"border": f"1px solid rgb({ui.AMBER})", "padding": "8px", "margin": "8px 0 0"},
            _dom_classes=["cascade-nb-question"],
        )
        self._put(self._question, self._control(box, REMOVED))
        for one in buttons:
            self._guard(one)
        return [one.model_id for one in buttons]

    def watch_question(self) -> None:
        """Have a question that is drawn report its removal.

        A widget sends nothing more until the kernel has answered its first message, which a busy
        kernel does not. So the probe that reported the drawing cannot report this too.
        """
        for box in self._question.children:
            box._view_count = 1

    def withdraw_question(self) -> None:
        self._put(self._question)

    def probe(self) -> None:
        """Add an empty widget, which a front end that still shows this board reports on."""
        self._put(self._probe, self._control(widgets.Box(_view_count=0), DRAWN))

    def _put(self, slot: Any, *children: Any) -> None:
        old, slot.children = slot.children, children
        for child in old:
            close_tree(child)

    def retire(self) -> None:
        """Give way to the stand-in. A page that is still loading would miss a close."""
        self.withdraw_question()
        self.root.remove_class(BOARD_CLASS)

    def close(self) -> None:
        close_tree(self.root)
