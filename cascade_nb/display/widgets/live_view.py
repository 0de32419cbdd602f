"""The view that shows a run as it goes, with Stop, Approve and Deny."""

import asyncio
import math
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from IPython.display import display

from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html.calls import question_html
from cascade_nb.display.reports import Report
from cascade_nb.display.view import View
from cascade_nb.display.widgets import board as controls
from cascade_nb.display.widgets.board import Board
from cascade_nb.display.widgets.parts import stand_in_bundle, view_bundle
from cascade_nb.layers.approval import APPROVE_REST, NobodyToAsk

REFRESH_SECONDS = 0.18
#: A refresh that took many messages is followed by a longer wait, to stay under 20 a second.
SECONDS_A_MESSAGE = 0.065
#: The same while text streams in, to stay at 7 a second. The page typesets it again each time.
SECONDS_A_MESSAGE_OF_TEXT = 0.21
#: A front end that has drawn nothing by now has no widgets, so it is asked through `input()`.
DRAW_SECONDS = 5.0
#: One that drew the view before, and has drawn nothing for this long, no longer shows it.
GONE_SECONDS = 10.0
#: A question that has not been drawn for this long is displayed again.
REDRAW_SECONDS = 3.0
_ANSWERS = {controls.APPROVE: True, controls.DENY: False, controls.APPROVE_REST: APPROVE_REST}
_GONE = (
    "A call needed approval, but the page no longer showed this run, so the run was stopped. "
    "`%cascade continue` asks again."
)
_DEAD = (
    "This run's live view is gone, so run the cell again. If the page was only reloaded, "
    "`%cascade show` shows the run."
)
_MOVED = "This run began earlier and is still going. The cell will run when it has ended."
_RECORD = "This is the record of the earlier run, which was still going when this cell was run."
_MOVED_AND_ENDED = "The earlier run was stopped, and this cell with it. Run the cell again."


class Publish(Protocol):
    def __call__(self, bundle: dict[str, Any], display_id: str, update: bool = False) -> None:
        """Display a bundle in one cell, from any thread."""


class Listener(Protocol):
    """Hears the front end while a cell runs, on a thread of the kernel's."""

    def on_widget_message(self, comm_id: str, is_click: bool) -> bool:
        """Returns whether the widget is ours, in which case the kernel is not told."""

    def on_other_message(self) -> None: ...

    def on_view_lost(self, publish: Publish) -> None:
        """A cell was run from a page that no longer shows the view. `publish` reaches that cell."""


def _display_here(bundle: dict[str, Any], display_id: str, update: bool = False) -> None:
    display(bundle, raw=True, display_id=display_id, update=update)


@dataclass
class _Question:
    html: str
    answer: Future[object] = field(default_factory=Future)
    buttons: list[str] = field(default_factory=list)


class LiveView(View):
    """`listen` is None where clicks cannot arrive; then no button shows.

    One thread makes every change to the widgets, so the view is current even while a sync tool
    holds the loop. The others only set what it should show.
    """

    def __init__(
        self,
        report: Report,
        listen: Callable[[Listener], tuple[Publish, Callable[[list[str]], None]]] | None,
    ) -> None:
        super().__init__(report, quiet=False)
        self._listen = listen
        #: The outputs that hold the board and its stand-in.
        self._display_ids: list[str] = []
        self._boards = [Board(has_stop=bool(listen))]
        self._second_stop: str = getattr(report, "second_stop", "")
        self._stops, self._stopped_at = 0, -math.inf
        self._is_streaming = False
        self._question: _Question | None = None
        self._question_shown: _Question | None = None
        self._one_question = asyncio.Lock()
        self._move_to: Publish | None = None
        #: Reaches the cell that has taken the view over, if one has.
        self._publish: Publish | None = None
        self._was_drawn, self._may_redraw = False, True
        #: When a probe was called for, if the front end has yet to report on it.
        self._doubted_at: float | None = time.monotonic() if listen else None
        self._probed_at: float | None = None
        self._ended = threading.Event()

    def open(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._stop_listening: Callable[[list[str]], None]
        self._publish_at_home, self._stop_listening = (
            self._listen(self) if self._listen else (_display_here, lambda _: None)
        )
        self._display_board(_display_here)
        self._painter = threading.Thread(
            target=self._keep_painting, name="cascade-view", daemon=True
        )
        self._painter.start()

    def _display_board(self, publish: Publish) -> None:
        self._blank_outputs(publish)
        board_id, stand_in_id = self._display_ids = [secrets.token_hex(8), secrets.token_hex(8)]
        publish(view_bundle(self._boards[-1].root), board_id)
        # It comes as an update, so that a client which ignores updates never keeps it.
        publish({"text/plain": ""}, stand_in_id)
        publish(stand_in_bundle(_DEAD, controls.BOARD_CLASS), stand_in_id, update=True)

    def _blank_outputs(self, publish: Publish, text: str = "") -> None:
        for display_id in self._display_ids:
            is_last = display_id == self._display_ids[-1]
            publish({"text/plain": text * is_last}, display_id, update=True)

    def _redraw_if_lost(self) -> None:
        """Display the board again, in case its output was cleared. It is tried once a silence."""
        is_overdue = self._unseen_for > REDRAW_SECONDS
        if self._doubted_at is None:
            self._may_redraw = True
        elif self._may_redraw and self._was_drawn and self._question and is_overdue:
            self._may_redraw, self._question_shown = False, None
            self._display_board(self._publish or self._publish_at_home)

    def on_event(self, event: ev.Event) -> None:
        self._is_streaming = isinstance(event, ev.TextDelta)
        self.report.add(event)

    def _keep_painting(self) -> None:
        pause = REFRESH_SECONDS
        while not self._ended.wait(pause):
            began = time.thread_time()
            messages = self._paint()
            effort = time.thread_time() - began
            each = SECONDS_A_MESSAGE_OF_TEXT if self._is_streaming else SECONDS_A_MESSAGE
            pause = max(REFRESH_SECONDS, messages * each, min(2, effort * 4))

    def _paint(self) -> int:
        if publish := self._move_to:
            self._move_to = self._question_shown = None
            self._boards[-1].retire()
            self._boards.append(Board(has_stop=True))
            self._display_board(publish)
            self._doubted_at = time.monotonic()
        self._redraw_if_lost()
        board, question = self._boards[-1], self._question
        header, *panes = self.report.live_html()
        note = ui.callout(_MOVED, ui.BLUE) if self._publish else ""
        messages = board.show([note + header, *panes])
        if self._stops:
            board.show_stopping(self._second_stop)
        if question is not self._question_shown:
            self._question_shown = question
            if question:
                question.buttons = board.ask(question.html)
            else:
                board.withdraw_question()
        if (doubted_at := self._doubted_at) and doubted_at != self._probed_at:
            self._probed_at = doubted_at
            board.probe()
        elif not doubted_at:
            board.watch_question()
        return messages

    def on_widget_message(self, comm_id: str, is_click: bool) -> bool:
        meanings = (board.controls.get(comm_id) for board in self._boards)
        meaning, question = next(filter(None, meanings), None), self._question
        if meaning == controls.REMOVED:
            self.on_other_message()
        elif meaning == controls.DRAWN:
            self._was_drawn, self._doubted_at = True, None
        elif is_click and meaning == controls.STOP and (self._second_stop or not self._stops):
            # A double-click's second half arrives before the button can be disabled.
            if time.monotonic() - self._stopped_at > controls.GUARD_SECONDS:
                self._stops, self._stopped_at = self._stops + 1, time.monotonic()
                self._stop()
        elif is_click and meaning and question and comm_id in question.buttons:
            with suppress(InvalidStateError):  # The first click counts.
                question.answer.set_result(_ANSWERS[meaning])
        return meaning is not None

    def on_other_message(self) -> None:
        """Check that the question still shows, since the message may come from a reloaded page."""
        if self._question and not self._doubted_at:
            self._doubted_at = time.monotonic()

    def on_view_lost(self, publish: Publish) -> None:
        if self._was_drawn:
            self._move_to = self._publish = publish

    async def ask(self, call: ToolCall) -> object:
        async with self._one_question:
            answer = await self._ask_with_buttons(call) if self._listen else None
            if answer is not None:
                return answer
            if not self._was_drawn:
                return await super().ask(call)
            self.report.add(ev.Notice(_GONE, warning=True))
            self._stop()
            await asyncio.sleep(1)  # The stop lands here, except in a batch, which drains.
            raise NobodyToAsk

    async def _ask_with_buttons(self, call: ToolCall) -> object:
        """The user's answer, or None if no page shows the question."""
        self._doubted_at = time.monotonic()
        self._question = question = _Question(question_html(call))
        answer = asyncio.wrap_future(question.answer)
        try:
            while not (answer.done() or self._is_unseen()):
                await asyncio.wait([answer], timeout=REFRESH_SECONDS)
            return answer.result() if answer.done() else None
        finally:
            self._question = None
            answer.cancel()

    @property
    def _unseen_for(self) -> float:
        return time.monotonic() - (self._doubted_at or time.monotonic())

    def _is_unseen(self) -> bool:
        return self._unseen_for > (GONE_SECONDS if self._was_drawn else DRAW_SECONDS)

    def close(self, outcome: Any) -> None:
        self._ended.set()
        self._painter.join()
        self._stop_listening([id for board in self._boards for id in board.controls])
        # An error makes the kernel skip the cells that wait, which would leave that one blank.
        text = _MOVED_AND_ENDED if self._publish and self._stops else ""
        self._blank_outputs(self._publish or _display_here, text)
        for board in self._boards:
            board.close()
        if not self._publish or outcome is None:
            super().close(outcome)
            return
        # The page has dropped the cell that began the run, so the record goes where the view went.
        outputs = self.report.bundle(outcome, False)
        heading = {"text/html": ui.surface(ui.callout(_RECORD, ui.BLUE)), "text/plain": _RECORD}
        for bundle in [heading, *(outputs if isinstance(outputs, list) else [outputs])]:
            self._publish(bundle, secrets.token_hex(8))
