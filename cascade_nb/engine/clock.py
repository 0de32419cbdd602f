"""Time-outs that do not count the time during which sync code holds the event loop."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

_blocked_seconds: WeakKeyDictionary[asyncio.AbstractEventLoop, float] = WeakKeyDictionary()
_blocked_now: set[asyncio.AbstractEventLoop] = set()


def is_blocked(loop: asyncio.AbstractEventLoop) -> bool:
    return loop in _blocked_now


@contextmanager
def blocking() -> Iterator[None]:
    """Declare that this thread's event loop, if it has one, stands still for the block."""
    loop = asyncio._get_running_loop()
    if loop is None or loop in _blocked_now:
        yield
        return
    started = time.monotonic()
    _blocked_now.add(loop)
    try:
        yield
    finally:
        _blocked_now.discard(loop)
        _blocked_seconds[loop] = _blocked_seconds.get(loop, 0.0) + time.monotonic() - started


def loop_time() -> float:
    """Seconds on a clock that stops while the running loop is blocked."""
    return time.monotonic() - _blocked_seconds.get(asyncio.get_running_loop(), 0.0)


class Timer:
    """Calls `expire` after `seconds` of `loop_time` without a `restart`. None never expires."""

    def __init__(self, seconds: float | None, expire: Callable[[], object]) -> None:
        self._seconds = seconds
        self._expire = expire
        self._handle: asyncio.TimerHandle | None = None

    def __enter__(self) -> "Timer":
        self.restart()
        self._check()
        return self

    def __exit__(self, *_: object) -> None:
        if self._handle:
            self._handle.cancel()

    def restart(self) -> None:
        self._started = loop_time()

    def _check(self) -> None:
        if self._seconds is None:
            return
        left = self._started + self._seconds - loop_time()
        if left > 0:
            self._handle = asyncio.get_running_loop().call_later(left, self._check)
        else:
            self._expire()
