"""`cascade_nb.run()`: limits and a record that cover every run started inside it."""

import time
from collections import Counter, deque
from typing import Any

from cascade_nb.budget.cap import Allowance
from cascade_nb.budget.ledger import Ledger, lock
from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.checks import is_number
from cascade_nb.core.context import (
    RunContext,
    current_context,
    new_run_id,
    process_wide_sessions,
    using,
)
from cascade_nb.core.history import describe_call
from cascade_nb.core.money import from_dollars, to_dollars
from cascade_nb.core.result import Totals
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.runtime.threads import follow_threads

TRACE_LENGTH = 10_000
_DECISIONS = (
    ev.RequestSent | ev.Replayed | ev.ToolStarted | ev.ToolFinished | ev.Escalated | ev.RunFinished
)


class Session:
    def __init__(
        self,
        budget: float | None = None,
        max_tool_calls: int | None = None,
        max_seconds: float | None = None,
        *,
        name: str = "the session's budget",
        raise_with: str = "cascade_nb.run(budget={dollars})",
    ) -> None:
        """`name` and `raise_with` tell the user which budget ran out, and how to raise it."""
        limits = {"budget": budget, "max_tool_calls": max_tool_calls, "max_seconds": max_seconds}
        for limit, value in limits.items():
            whole = limit == "max_tool_calls"
            if value is not None and not (is_number(value) and (not whole or value == int(value))):
                raise WorkflowConfigurationError(
                    f"{limit} must be a {'whole' if whole else 'finite'} number of at least 0, "
                    f"or None for no limit, not {value!r}."
                )
        self.run_id = new_run_id()
        self.ledger = None if budget is None else Ledger(from_dollars(budget), name, raise_with)
        self.allowance = None if max_tool_calls is None else Allowance(int(max_tool_calls))
        self.totals = Totals()
        self._max_seconds = max_seconds
        self._calls: Counter[str] = Counter()
        self._replayed: dict[str, int] = {}
        self._trace: deque[dict[str, Any]] = deque(maxlen=TRACE_LENGTH)
        self._started = time.monotonic()
        self._ended: float | None = None

    @property
    def deadline(self) -> float | None:
        return None if self._max_seconds is None else self._started + float(self._max_seconds)

    def __enter__(self) -> "Session":
        self._started, self._ended = time.monotonic(), None
        follow_threads()
        around = current_context()
        self._entered = using(around._replace(sessions=(*around.sessions, self)))
        self._entered.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = time.monotonic()
        self._entered.__exit__()

    async def __aenter__(self) -> "Session":
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def record(self, event: ev.Event) -> None:
        with lock:
            self.totals.add(event)
            if not isinstance(event, _DECISIONS):
                return
            if isinstance(event, ev.Replayed):
                self._replayed[event.key] = event.money
            elif isinstance(event, ev.ToolStarted):
                self._calls["run"] += 1
            elif isinstance(event, ev.ToolFinished):
                self._calls["cached" if event.result.cached_at else event.result.state] += 1
            if decision := _decision(event):
                self._trace.append(decision | {"run_id": event.run_id})

    def summary(self) -> dict[str, Any]:
        """Totals so far. Money is in dollars; `cost` is None if a model had no known price."""
        with lock:
            ledger, totals = self.ledger, self.totals
            return {
                "cost": totals.cost,
                "cost_assumed": to_dollars(totals.assumed),
                "cost_replayed": to_dollars(sum(self._replayed.values())),
                "cost_saved": totals.cost_saved,
                "budget_max": ledger and to_dollars(ledger.budget),
                "budget_remaining": ledger and to_dollars(max(0, ledger.left)),
                "tool_calls": self._calls["run"],
                "tool_calls_cached": self._calls["cached"],
                "tool_calls_denied": self._calls["capped"] + self._calls["denied"],
                "requests": totals.requests,
                "model_used": totals.model,
                "last_action": self._trace[-1]["action"] if self._trace else None,
                "run_id": self.run_id,
                "duration_ms": ((self._ended or time.monotonic()) - self._started) * 1000,
            }

    def trace(self) -> list[dict[str, Any]]:
        """The decisions made, oldest first, up to the latest 10,000."""
        with lock:
            return [dict(decision) for decision in self._trace]


def _decision(event: ev.Event) -> dict[str, Any] | None:
    match event:
        case ev.RequestSent():
            reason = f"A request for up to {event.max_tokens:,} tokens."
            sent = {"model": event.model, "reserved": event.reserved}
            return {"action": "allow", "reason": reason, **sent}
        case ev.Replayed():
            return {"action": "allow", "reason": "Replayed from the store.", "model": event.model}
        case ev.ToolStarted():
            reason = f"A call: {describe_call(event.call, 120)}"
            return {"action": "allow", "reason": reason, "tool": event.call.name}
        case ev.ToolFinished(result) if result.state in ("capped", "denied"):
            call = describe_call(ToolCall(result.call_id, result.tool_name, result.arguments), 120)
            reason = f"{call}: {result.error}"
            return {"action": "deny_tool", "reason": reason, "tool": result.tool_name}
        case ev.Escalated():
            return {"action": "switch_model", "reason": event.reason, "model": event.to_model}
        case ev.RunFinished(status) if status != "completed":
            return {"action": "stop", "reason": event.reason, "status": str(status)}
    return None


def run(
    budget: float | None = None, max_tool_calls: int | None = None, max_seconds: float | None = None
) -> Session:
    """A session, for use in `with`. `budget` is in dollars, and 0 is a limit, not "none"."""
    return Session(budget, max_tool_calls, max_seconds)


def under_all_sessions(context: RunContext) -> RunContext:
    """The context with the process-wide sessions too, and the first of all their deadlines."""
    sessions = tuple(dict.fromkeys([*process_wide_sessions, *context.sessions]))
    deadline = min((s.deadline for s in sessions if s.deadline is not None), default=None)
    return context._replace(sessions=sessions, deadline=deadline)
