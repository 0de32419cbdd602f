"""A run inside a tool: what it takes from its caller, and what its caller learns of its end."""

from dataclasses import replace

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.strict import LIMITS, shortfall
from cascade_nb.core.context import Calling, RunContext, current_context
from cascade_nb.core.events import Notice
from cascade_nb.core.keys import key_of
from cascade_nb.core.messages import Message
from cascade_nb.core.result import RunResult
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.layers.approval import cannot_wait

MAX_DEPTH = 16
#: Draws are numbered so that no draw of a caller shares one with another.
_DRAWS_IN_A_CALL = 2**20


def inheriting(plan: RunPlan, has_own_replay: bool) -> RunPlan:
    """The plan with its caller's store, approver and stubs, if it is made inside a tool."""
    calling = current_context().calling
    if not (calling and (outer := calling.plan)):
        return plan
    approve = cannot_wait if outer.approve == "later" and not calling.can_pause else outer.approve
    store = plan.store if has_own_replay else outer.store
    if store and outer.store and store.store is outer.store.store:
        # Otherwise the caller's reply to the same question would pass for an earlier version.
        store = replace(store, delivered=outer.store.delivered)
    return replace(
        plan,
        store=store,
        approve=plan.approve or approve,
        stubs=outer.stubs,
    )


def as_own_draw(plan: RunPlan, messages: tuple[Message, ...], around: RunContext) -> RunPlan:
    """A tool that asks one question twice wants two answers, as for a vote."""
    if len(around.parents) > MAX_DEPTH:
        raise WorkflowConfigurationError(
            f"Agents are nested more than {MAX_DEPTH} deep. Check that none is its own tool."
        )
    calling = around.calling
    assert calling
    question = key_of([one.identity for one in plan.providers], plan.opening(messages).digest)
    calling.asked[question] += 1
    outer_draw = calling.plan.draw if calling.plan else 0
    return replace(plan, draw=outer_draw * _DRAWS_IN_A_CALL + calling.asked[question] - 1)


def report_to_caller(calling: Calling, agent: str, result: RunResult) -> None:
    if problem := shortfall(result):
        calling.shortfalls.append(f"In agent {agent!r}: {problem}")
    if result.status in LIMITS:
        # The reason names sums of money, which would keep the caller's next request from replaying.
        ending = f"Agent {agent!r} met {LIMITS[result.status]}, so its work may be incomplete."
        calling.endings.append(f"[{ending}]")
        calling.emit(Notice(ending, warning=True))
