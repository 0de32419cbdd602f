"""One run, from a `RunPlan` to a result: joining the sessions, and ending well whatever happens."""

import asyncio
import time
import uuid
import warnings
from collections.abc import Sequence

from cascade_nb.assembly.eager import plan_eagerly
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.progress import print_progress
from cascade_nb.budget.ledger import Account
from cascade_nb.budget.session import Session, adopted, current_sessions, pinned_sessions
from cascade_nb.core import events as ev
from cascade_nb.core.context import enclosing_calls, run_deadline, watched
from cascade_nb.core.loop import Loop
from cascade_nb.core.messages import Message, Status
from cascade_nb.core.money import to_dollars
from cascade_nb.core.result import RunResult
from cascade_nb.core.state import RunState
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.runtime.signals import notice_interrupts


def opening_messages(prompt: str | None, after: RunResult | None) -> tuple[Message, ...]:
    if after is not None and not isinstance(after, RunResult):
        raise WorkflowConfigurationError(f"after= takes a RunResult, not a {type(after).__name__}.")
    history = tuple(after.messages) if after else ()
    if prompt is not None and not isinstance(prompt, str):
        raise WorkflowConfigurationError(f"The prompt must be text, not a {type(prompt).__name__}.")
    if prompt and prompt.strip():
        return (*history, Message("user", prompt))
    if after is None:
        raise WorkflowConfigurationError("The prompt is empty. Write a question.")
    if after.status == Status.COMPLETED:
        raise WorkflowConfigurationError(
            "That run is complete, so there is nothing to resume. Give a prompt to follow it up."
        )
    # An answer that a limit forced is dropped, so that the model takes up the work again.
    return history[:-1] if history[-1].role == "assistant" else history


async def perform_run(
    plan: RunPlan, messages: tuple[Message, ...], on_event: ev.Emit | None
) -> RunResult:
    notice_interrupts()
    with pinned_sessions():
        sessions = current_sessions()
        ledgers = [session.ledger for session in sessions if session.ledger]
        account = Account(ledgers, may_wait_for_holds=not (enclosing_calls.get() or adopted.get()))
        model, budget = plan.model_stack(account)
        tools, calls = plan_eagerly(plan.tools, messages) if plan.eager else (plan.tools, [])
        executor = plan.tool_stack(tools, [s.allowance for s in sessions if s.allowance])
        broadcast = Broadcast(uuid.uuid4().hex[:12], sessions, on_event)
        state = RunState(broadcast.run_id, plan.opening(messages), broadcast)
        loop = Loop(
            state, model, executor, plan.max_iterations, budget.check, plan.raise_tool_errors
        )
        deadline = min((s.deadline for s in sessions if s.deadline is not None), default=None)
        seconds = None if deadline is None else max(0.0, deadline - time.monotonic())
        token = run_deadline.set(deadline)
        try:
            state.emit(describe_start(state.run_id, plan, sessions, seconds))
            async with asyncio.timeout(seconds):
                return await loop.run(calls)
        except BaseException as error:
            if isinstance(error, TimeoutError) and seconds is not None:
                return state.finish(Status.MAX_SECONDS, "The time limit was reached.")
            if isinstance(error, Exception):
                partial = state.finish(Status.FAILED, str(error))
            else:
                partial = state.finish(Status.STOPPED, "The run was stopped.")
            error.partial = partial  # type: ignore[attr-defined]
            raise
        finally:
            account.release()
            run_deadline.reset(token)
            broadcast.warn()


def describe_start(
    run_id: str, plan: RunPlan, sessions: Sequence[Session], seconds: float | None
) -> ev.RunStarted:
    money = [to_dollars(max(0, s.ledger.left)) for s in sessions if s.ledger]
    calls = [s.allowance.limit - s.allowance.used for s in sessions if s.allowance]
    return ev.RunStarted(
        run_id,
        tuple(provider.label for provider in plan.providers),
        tuple(plan.tools),
        plan.max_iterations,
        min(money, default=None),
        min(calls, default=None),
        seconds,
        tuple(dict.fromkeys(p.caption for p in plan.providers if p.caption)),
    )


class Broadcast:
    """Passes a run's events to its sessions, its listener, and the run whose tool started it."""

    def __init__(self, run_id: str, sessions: Sequence[Session], listener: ev.Emit | None) -> None:
        self.run_id = run_id
        self._sessions = sessions
        self._listener = listener
        self._parents = [emit for _, emit in enclosing_calls.get()]
        self._has_view = watched.get() and not self._parents
        self._warnings: dict[str, None] = {}

    def __call__(self, event: ev.Event) -> None:
        if not event.transient:
            for session in self._sessions:
                session.record(event, self.run_id)
        if isinstance(event, ev.Charged) and event.money:
            for emit in self._parents:
                emit(ev.NestedCharge(event.money))
        elif isinstance(event, ev.Notice) and event.warning and not self._has_view:
            self._warnings[event.text] = None
        if not self._has_view:
            print_progress(event)
        if self._listener:
            try:
                self._listener(event)
            except Exception as error:  # A broken listener must not lose work that was paid for.
                self._warnings[f"on_event raised {error!r}."] = None

    def warn(self) -> None:
        for text in self._warnings:
            warnings.warn(text, RuntimeWarning, stacklevel=4)
