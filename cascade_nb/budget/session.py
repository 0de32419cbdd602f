"""`cascade_nb.run()`: limits and a record that cover every run started inside it."""

import time
from collections import Counter, deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from cascade_nb.budget.cap import Allowance
from cascade_nb.budget.ledger import Account, Ledger, lock
from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.checks import is_number, require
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
from cascade_nb.runtime.clock import Countdown
from cascade_nb.runtime.threads import follow_threads

if TYPE_CHECKING:  # The spend file is imported on first use.
    from cascade_nb.budget.named import NamedLedger

TRACE_LENGTH = 10_000
_DECISIONS = (
    ev.RequestSent | ev.Replayed | ev.ToolStarted | ev.ToolFinished | ev.Escalated | ev.RunFinished
)


class Session:
    """The limits around some runs, and the record of what they did. `run()` makes one.

    Example:
        ```python
        import cascade_nb
        from cascade_nb.testing import ScriptedModel

        agent = cascade_nb.Agent(model=ScriptedModel(["Hello."], price=(2, 10)))
        with cascade_nb.run(budget=0.10) as session:
            agent.run_sync("Hi")
        assert session.summary()["requests"] == 1
        assert session.trace()[0]["action"] == "allow"
        ```
    """

    def __init__(
        self,
        budget: float | None = None,
        max_tool_calls: int | None = None,
        max_seconds: float | None = None,
        *,
        name: str = "the session's budget",
        raise_with: str = "cascade_nb.run(budget={dollars})",
        resume_with: str | None = None,
    ) -> None:
        """`name` and `raise_with` tell the user which budget ran out, and how to raise it.

        `resume_with` is the command that takes up a cell's work again. It accepts `--budget`.
        """
        limits = {"budget": budget, "max_tool_calls": max_tool_calls, "max_seconds": max_seconds}
        for limit, value in limits.items():
            whole = limit == "max_tool_calls"
            if value is not None and not (is_number(value) and (not whole or value == int(value))):
                raise WorkflowConfigurationError(
                    f"{limit} must be a {'whole' if whole else 'finite'} number of at least 0, "
                    f"or None for no limit, not {value!r}."
                )
        self.run_id = new_run_id()
        self.resume_with = resume_with
        #: Its charges go to the spend file even where they have no store and no named budget.
        self.records_spend = resume_with is not None
        #: The named budget that it has joined, and then those that the name is nested in.
        self.named: tuple[NamedLedger, ...] = ()
        self.ledger = None if budget is None else Ledger(from_dollars(budget), name, raise_with)
        self.allowance = None if max_tool_calls is None else Allowance(int(max_tool_calls))
        self.totals = Totals()
        self._max_seconds = None if max_seconds is None else float(max_seconds)
        #: It is paused while a person decides, so that their time does not count.
        self.clock = Countdown(self._max_seconds, None)
        self._calls: Counter[str] = Counter()
        self._replayed: dict[str, int] = {}
        self._trace: deque[dict[str, Any]] = deque(maxlen=TRACE_LENGTH)
        self._started = time.monotonic()
        self._ended: float | None = None

    @property
    def deadline(self) -> float | None:
        return None if self._max_seconds is None else time.monotonic() + self.clock.left()

    @property
    def ledgers(self) -> tuple[Ledger, ...]:
        return (self.ledger, *self.named) if self.ledger else self.named

    def __enter__(self) -> "Session":
        self._started, self._ended = time.monotonic(), None
        self.clock.restart()
        follow_threads()
        around = current_context()
        self._entered = using(around._replace(sessions=(*around.sessions, self)))
        self._entered.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = time.monotonic()
        self._entered.__exit__()
        if self.named:
            self.named[0].book.refresh(wait=True, max_age=0)  # So that other processes see it all.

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
        ledgers = ledgers_of([self])
        with lock:
            ledger, totals = min(ledgers, key=lambda one: one.left, default=None), self.totals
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
    budget: float | None = None,
    max_tool_calls: int | None = None,
    max_seconds: float | None = None,
    *,
    name: str | None = None,
    per: str | None = None,
) -> Session:
    """Put limits around every run that starts inside a `with` block.

    Args:
        budget: The most that may be spent, in dollars. 0 is a limit too.
        max_tool_calls: The most tool calls that may run.
        max_seconds: The longest that the block may take.
        name: Keeps the budget in the spend file under this name, where it outlasts restarts and
            other processes share it. With `budget`, this call sets the limit and keeps what was
            spent. Without, it joins. What `class/ada` spends also counts against `class`.
        per: "day", "week" or "month" renews a named budget by the calendar in UTC, and "none"
            never does. Left out, the name keeps the period that it has, if any.

    Example:
        ```python
        import cascade_nb
        from cascade_nb.testing import ScriptedModel

        agent = cascade_nb.Agent(model=ScriptedModel(["Hello."], price=(2, 10)))
        with cascade_nb.run(budget=0) as session:
            assert agent.run_sync("Hi").status == "budget"
        assert session.summary()["cost"] == 0
        ```
    """
    session = Session(budget, max_tool_calls, max_seconds)
    require(
        per is None or (name is not None and budget is not None),
        'per= goes with a limit and a name, as in run(budget=20, name="thesis", per="month").',
    )
    if name is not None:
        from cascade_nb.budget.named import ledgers_named

        session.named = ledgers_named(name)
        session.named[0].open(None if budget is None else from_dollars(budget), per)
        session.ledger = None
    return session


def ledgers_of(sessions: Iterable[Session]) -> list[Ledger]:
    """Every budget of these sessions, once each and up to date."""
    ledgers = list(dict.fromkeys(ledger for session in sessions for ledger in session.ledgers))
    for ledger in ledgers:
        ledger.refresh()
    return ledgers


def open_account(context: RunContext, has_store: bool) -> Account:
    """The account of a run that starts in this context."""
    sessions = context.sessions
    joined = [session.named[0] for session in sessions if session.named]
    ledgers, tab = ledgers_of(sessions), None
    if joined or has_store or any(session.records_spend for session in sessions):
        from cascade_nb.budget.named import open_tab

        tab = open_tab(joined)
    return Account(ledgers, not (context.parents or context.from_stray_thread), tab)


def under_all_sessions(context: RunContext) -> RunContext:
    """The context with the process-wide sessions too."""
    sessions = tuple(dict.fromkeys([*process_wide_sessions, *context.sessions]))
    return context._replace(sessions=sessions)
