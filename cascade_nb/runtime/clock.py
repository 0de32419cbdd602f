"""Time-outs that count neither a blocked event loop nor a wait for the user."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakKeyDictionary

from cascade_nb.core.context import RunContext, current_context, using

_RECHECK_SECONDS = 0.05
_blocked_seconds: WeakKeyDictionary[asyncio.AbstractEventLoop, float] = WeakKeyDictionary()
_blocked_since: dict[asyncio.AbstractEventLoop, float] = {}
_pausing = threading.Lock()
#: The time-outs of the tools that the main thread is inside.
_on_main: list["Countdown"] = []


def is_blocked(loop: asyncio.AbstractEventLoop) -> bool:
    return loop in _blocked_since


@contextmanager
def blocking() -> Iterator[None]:
    """Declare that this thread's event loop, if it has one, stands still for the block."""
    loop = asyncio._get_running_loop()
    if loop is None or is_blocked(loop):
        yield
        return
    _blocked_since[loop] = time.monotonic()
    try:
        yield
    finally:
        _unblock(loop)


def declare_stuck(loop: asyncio.AbstractEventLoop) -> None:
    """Count another thread's loop as blocked until it next turns, so that nothing waits for it."""
    if not is_blocked(loop):
        _blocked_since[loop] = time.monotonic()
        loop.call_soon_threadsafe(_unblock, loop)


def _unblock(loop: asyncio.AbstractEventLoop) -> None:
    now = time.monotonic()
    _blocked_seconds[loop] = _blocked_seconds.get(loop, 0.0) + now - _blocked_since.pop(loop, now)


class Countdown:
    """It stands still while `loop` is blocked, and while it is paused. None never runs out."""

    #: Its call was stopped or timed out, so the runs that the call started must end too.
    abandoned = False

    def __init__(self, seconds: float | None, loop: asyncio.AbstractEventLoop | None) -> None:
        self._seconds = math.inf if seconds is None else seconds
        self._loop = loop
        self._pauses = 0
        self._paused_at = 0.0
        self.restart()

    def _now(self) -> float:
        now, loop = time.monotonic(), self._loop
        return _blocked_since.get(loop, now) - _blocked_seconds.get(loop, 0.0) if loop else now

    def restart(self) -> None:
        self._ends = self._now() + self._seconds

    def left(self) -> float:
        if self._pauses:
            return max(self._ends - self._paused_at, _RECHECK_SECONDS)
        return self._ends - self._now()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with _pausing:
            if not self._pauses:
                self._paused_at = self._now()
            self._pauses += 1
        try:
            yield
        finally:
            with _pausing:
                if self._pauses == 1:
                    self._ends += self._now() - self._paused_at
                self._pauses -= 1


class when_time_is_up:
    """Call `expire` if `seconds_left` reaches 0 during the block. It may move while time passes."""

    def __init__(self, seconds_left: Callable[[], float], expire: Callable[[], object]) -> None:
        self._seconds_left, self._expire = seconds_left, expire
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._check()

    def __exit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()

    def _check(self) -> None:
        if (left := self._seconds_left()) <= 0:
            self._expire()
        elif left < math.inf:
            self._timer = asyncio.get_running_loop().call_later(left, self._check)


@contextmanager
def tool_time_out(
    seconds: float | None, loop: asyncio.AbstractEventLoop | None
) -> Iterator[Countdown]:
    """The time-out of the tool that is started in the block."""
    countdown = Countdown(seconds, loop)
    context = current_context()
    holds_main = loop is None and threading.current_thread() is threading.main_thread()
    if holds_main:
        _on_main.append(countdown)
    try:
        with using(context._replace(time_outs=(*context.time_outs, countdown))):
            yield countdown
    finally:
        if holds_main:
            _on_main.remove(countdown)


def abandon_main_thread_tools() -> None:
    """At a stop, since such a tool may go on waiting for agents that it started."""
    for countdown in _on_main.copy():
        countdown.abandoned = True


def check_still_wanted(context: RunContext) -> None:
    """End a run that nothing could cancel, such as one on a stopped tool's thread."""
    for countdown in context.time_outs:
        if countdown.abandoned:
            raise asyncio.CancelledError("The tool call that started this run was stopped.")


@contextmanager
def waiting_for_user() -> Iterator[None]:
    """Pause the time-out of each tool that this code runs inside."""
    with ExitStack() as stack:
        for countdown in current_context().time_outs:
            stack.enter_context(countdown.paused())
        yield
