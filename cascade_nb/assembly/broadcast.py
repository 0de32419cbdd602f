"""Passing a run's events to all who listen."""

import warnings

from cascade_nb.assembly.progress import print_progress
from cascade_nb.core import events as ev
from cascade_nb.core.context import RunContext

#: They hear every event of every run in the process, as a tracer does.
observers: list[ev.Emit] = []


class Broadcast:
    """Tells the sessions, the listeners, and the runs whose tools started this one."""

    def __init__(self, context: RunContext, listener: ev.Emit | None) -> None:
        self._sessions, self._parents = context.sessions, context.parents
        self._listeners = [*observers, listener] if listener else [*observers]
        self._calling, self._agent = context.calling, "assistant"
        # An inner run's warnings go to its caller, which shows or raises them.
        self._has_view = context.has_view and not context.parents
        self._warnings: dict[str, None] = {}

    def __call__(self, event: ev.Event) -> None:
        if not event.transient:
            for session in self._sessions:
                session.record(event)
        # The rows of a batch inside a tool are too many to show.
        if self._calling and (event.row is None or isinstance(event, ev.Charged | ev.Replayed)):
            self._calling.emit(ev.Nested(self._calling.call_id, event))
        if isinstance(event, ev.RunStarted):
            self._agent = event.agent
        elif self._parents and isinstance(event, ev.Charged) and event.money:
            for emit in self._parents:
                emit(ev.NestedCharge(event.money))
        elif isinstance(event, ev.Notice) and event.warning:
            if self._calling:
                self._calling.emit(ev.Notice(f"Agent {self._agent!r}: {event.text}", warning=True))
            elif not self._has_view:
                self._warnings[event.text] = None
        if not self._has_view:
            print_progress(event)
        for listener in self._listeners:
            try:
                listener(event)
            except Exception as error:  # A broken listener must not lose work that was paid for.
                self._warnings[f"on_event raised {error!r}."] = None

    def warn(self) -> None:
        for text in self._warnings:
            warnings.warn(text, RuntimeWarning, stacklevel=4)
