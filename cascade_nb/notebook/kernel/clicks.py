"""Hearing the front end while a cell runs, when the kernel would hold its messages back.

A tap looks at each shell message. It keeps those for the view's own widgets, and passes on the rest
unchanged. It needs pyzmq's private `_recv_callback`, so all knowledge of that is here, and
`available` says whether it holds.
"""

import functools
import hmac
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cascade_nb.display.widgets.live_view import Listener, Publish

#: A click may be on its way when a run ends. The kernel would log "No such comm" for it.
LINGER_SECONDS = 3.0
_lock = threading.Lock()


def available(kernel: Any, loop_is_live: bool) -> bool:
    """ipykernel 7 reads the shell channel on a thread; 6 reads it only while its loop runs."""
    callback = getattr(getattr(kernel, "shell_stream", None), "_recv_callback", None)
    return callable(callback) and bool(
        loop_is_live or getattr(kernel, "shell_channel_thread", None)
    )


def listen(kernel: Any, listener: "Listener") -> tuple["Publish", Callable[[list[str]], None]]:
    """Tell `listener` of the front end's messages.

    Returns what displays in this cell from any thread, and what ends the listening, given the
    ids of the view's widgets.
    """
    stream = kernel.shell_stream
    with _lock:
        if not isinstance(tap := stream._recv_callback, _Tap):
            tap = stream._recv_callback = _Tap(kernel, stream._recv_callback)
        request = tap.listeners[listener] = dict(kernel.get_parent("shell"))

    def stop(comm_ids: list[str]) -> None:
        with _lock:
            tap.lingering |= dict.fromkeys(comm_ids, time.monotonic() + LINGER_SECONDS)
            del tap.listeners[listener]

    return functools.partial(_publish, kernel, request["header"]), stop


class _Tap:
    def __init__(self, kernel: Any, original: Callable[[list[Any]], Any]) -> None:
        self._kernel, self.original = kernel, original
        #: Each with the request of the cell that shows it.
        self.listeners: dict[Listener, dict[str, Any]] = {}
        #: The widgets of runs that have just ended, each with the time until which it is ours.
        self.lingering: dict[str, float] = {}

    def __call__(self, frames: list[Any]) -> Any:
        with suppress(Exception):  # Whatever it is, the kernel must still get it.
            if self._is_needed() and self._is_taken(frames):
                return None
        return self.original(frames)

    def _is_needed(self) -> bool:
        """A tap with nothing left to hear takes itself out."""
        with _lock:
            now = time.monotonic()
            self.lingering = {id: until for id, until in self.lingering.items() if until > now}
            stream, is_needed = self._kernel.shell_stream, bool(self.listeners or self.lingering)
            if not is_needed and stream._recv_callback is self:
                stream._recv_callback = self.original
            return is_needed

    def _is_taken(self, frames: list[Any]) -> bool:
        session = self._kernel.session
        signature, *signed = session.feed_identities([bytes(frame) for frame in frames])[1][:5]
        if not hmac.compare_digest(signature, session.sign(signed)):
            return False
        header, _, metadata, content = map(session.unpack, signed)
        listeners = self.listeners.copy()
        if header["msg_type"] == "comm_msg":
            if content["comm_id"] in self.lingering:
                return True
            is_click = content["data"].get("content") == {"event": "click"}
            if any(one.on_widget_message(content["comm_id"], is_click) for one in listeners):
                return True
        for listener, request in listeners.items():
            if _replaces(request, header, metadata):
                request.update(header=header, metadata=metadata)
                listener.on_view_lost(functools.partial(_publish, self._kernel, header))
            else:
                listener.on_other_message()
        return False


def _publish(
    kernel: Any,
    parent: dict[str, Any],
    bundle: dict[str, Any],
    display_id: str,
    update: bool = False,
) -> None:
    content = {"data": bundle, "metadata": {}, "transient": {"display_id": display_id}}
    kind = "update_display_data" if update else "display_data"
    kernel.session.send(kernel.iopub_socket, kind, content, parent)


def _replaces(request: dict[str, Any], header: dict[str, Any], metadata: dict[str, Any]) -> bool:
    """Whether this runs the same cell again, or any cell from a page that was loaded since."""
    if header["msg_type"] != "execute_request" or not (cell := metadata.get("cellId")):
        return False
    if header.get("subshell_id") != request["header"].get("subshell_id"):
        return False  # A subshell's console has a session of its own, and runs beside the cell.
    is_new_page = header["session"] != request["header"]["session"]
    return bool(is_new_page or cell == request["metadata"].get("cellId"))
