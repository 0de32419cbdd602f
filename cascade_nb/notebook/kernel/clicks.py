"""Button clicks while a cell runs, when the kernel would hold them back until it ends.

A read-only tap looks at each shell message and passes it on unchanged. It needs pyzmq's private
`_recv_callback`, so all knowledge of that is here, and `available` says whether it holds.
"""

import hmac
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def available(kernel: Any, loop_is_live: bool) -> bool:
    """ipykernel 7 reads the shell channel on a thread; 6 reads it only while its loop runs."""
    callback = getattr(getattr(kernel, "shell_stream", None), "_recv_callback", None)
    return callable(callback) and bool(
        loop_is_live or getattr(kernel, "shell_channel_thread", None)
    )


def tap(kernel: Any, on_message: Callable[[str, dict[str, Any]], None]) -> Callable[[], None]:
    """Call `on_message(comm_id, data)` for each widget message. Returns what removes the tap."""
    stream, session = kernel.shell_stream, kernel.session
    original = stream._recv_callback

    def look(frames: list[Any]) -> Any:
        with suppress(Exception):  # Whatever it is, the kernel must still get it.
            _, parts = session.feed_identities([bytes(frame) for frame in frames])
            signature, *signed = parts[:5]
            is_widget_message = session.unpack(signed[0])["msg_type"] == "comm_msg"
            if is_widget_message and hmac.compare_digest(signature, session.sign(signed)):
                content = session.unpack(signed[3])
                on_message(content["comm_id"], content["data"])
        return original(frames)

    stream._recv_callback = look
    return lambda: setattr(stream, "_recv_callback", original)
