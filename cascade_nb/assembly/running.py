"""One run, from a `RunPlan` to a result: joining the sessions, and ending well whatever happens."""

import asyncio
import time
from collections.abc import Awaitable, Iterator

from cascade_nb.assembly.broadcast import Broadcast
from cascade_nb.assembly.eager import plan_eagerly
from cascade_nb.assembly.ending import Ending
from cascade_nb.assembly.lineage import AskedType, Script, variables_after
from cascade_nb.assembly.nesting import as_own_draw, report_to_caller
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.stack import model_stack, tool_stack
from cascade_nb.budget.session import ledgers_of, open_account, under_all_sessions
from cascade_nb.core import events as ev
from cascade_nb.core.context import RunContext, current_context, new_run_id, using
from cascade_nb.core.history import describe_call, rounds_of_turn
from cascade_nb.core.loop import Loop
from cascade_nb.core.messages import Message, Status
from cascade_nb.core.money import to_dollars
from cascade_nb.core.result import RunResult
from cascade_nb.core.secrets import hide_secrets_in_error
from cascade_nb.core.state import RunState
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.runtime.bridge import offer_work_so_far
from cascade_nb.runtime.clock import when_time_is_up
from cascade_nb.runtime.signals import notice_interrupts
from cascade_nb.runtime.threads import release_threads
from cascade_nb.values.prompt import Prompt, user_message


def opening_messages(prompt: Prompt | None, after: RunResult | None) -> tuple[Message, ...]:
    if after is not None and not isinstance(after, RunResult):
        raise WorkflowConfigurationError(f"after= takes a RunResult, not a {type(after).__name__}.")
    history = tuple(after.messages) if after else ()
    if prompt is not None and (question := user_message(prompt)):
        return (*history, question)
    if after is None:
        raise WorkflowConfigurationError("The prompt is empty. Write a question.")
    if after.status == Status.COMPLETED:
        raise WorkflowConfigurationError(
            "That run is complete, so there is nothing to resume. Give a prompt to follow it up."
        )
    # An answer that a limit forced is dropped, so that the model takes up the work again.
    return history[:-1] if history[-1].role == "assistant" else history


async def perform_run(
    plan: RunPlan,
    messages: tuple[Message, ...],
    on_event: ev.Emit | None,
    row: int | None = None,
    after: RunResult | None = None,
) -> RunResult:
    notice_interrupts()
    plan.check_sight(messages)
    around = under_all_sessions(current_context())
    if around.calling and row is None:
        plan = as_own_draw(plan, messages, around)
    rounds = rounds_of_turn(messages)
    account = open_account(around, has_store=plan.store is not None)
    model, budget = model_stack(plan, account)
    tools, calls = plan_eagerly(plan.tools, messages) if plan.eager else (plan.tools, [])
    broadcast = Broadcast(around, on_event)
    context = around._replace(
        run_id=new_run_id(),
        row=row,
        emit=broadcast,
        plan=plan,
        calling=None,
        resumed={m.call_id: m for last in rounds[-1:] for m in last.results if m.unstarted},
        account=account,
        variables=variables_after(after),
    )
    state = RunState(plan.opening(messages), context)
    state.script = Script(after, tools, state.events)
    state.output_type = plan.output and AskedType(plan.output.kind)
    # The calling model is told which limit was met. Whether the budget would also have been met
    # depends on what rival calls hold at that moment, so naming it would cost the caller's replay.
    ending = Ending((lambda request: None) if context.parents else budget.check)
    executor = tool_stack(plan, tools, bool(context.variables))
    loop = Loop(state, model, executor, plan.max_iterations, ending, plan.raise_tool_errors)
    start = describe_start(plan, context, messages[-1], len(rounds) - bool(context.resumed))
    result = None
    try:
        with using(state.context):
            offer_work_so_far(state.so_far)
            state.emit(start)
            for notice in _replaced_results(messages):
                state.emit(notice)
            work = loop.run(calls)
            result = await (work if start.max_seconds is None else _in_time(work, context))
    except BaseException as error:
        if isinstance(error, TimeoutError) and context.deadline is not None:
            result = state.finish(Status.MAX_SECONDS, "The time limit was reached.")
            return result
        if isinstance(error, Exception):
            hide_secrets_in_error(error)
            result = state.finish(Status.FAILED, str(error))
        else:
            result = state.finish(Status.STOPPED, "The run was stopped.")
        error.partial = result  # type: ignore[attr-defined]
        raise
    finally:
        account.close()
        release_threads(context.run_id, around)
        if around.calling and result:
            report_to_caller(around.calling, plan.agent_name, result)
        broadcast.warn()
    return result


async def _in_time(work: Awaitable[RunResult], context: RunContext) -> RunResult:
    """The clocks stand still while a person is asked, so no fixed time-out would do."""

    def seconds_left() -> float:
        return (context.deadline or 0) - time.monotonic()

    async with asyncio.timeout(None) as timeout:
        with when_time_is_up(seconds_left, lambda: timeout.reschedule(0)):
            return await work


def _replaced_results(messages: tuple[Message, ...]) -> Iterator[ev.Notice]:
    """A run that goes on from a fork rests on made-up results, which its reader must know."""
    for place, result in enumerate(messages):
        if result.replaced:
            calls = next(one.tool_calls for one in messages[place::-1] if one.tool_calls)
            call = describe_call(next(one for one in calls if one.id == result.call_id), 80)
            value = one_line(result.content, 80)
            yield ev.Notice(f"A fork replaced the result of {call} with {value}.", warning=True)


def describe_start(
    plan: RunPlan, context: RunContext, last: Message | None = None, earlier_steps: int = 0
) -> ev.RunStarted:
    sessions, deadline = context.sessions, context.deadline
    money = [to_dollars(max(0, ledger.left)) for ledger in ledgers_of(sessions)]
    calls = [s.allowance.limit - s.allowance.used for s in sessions if s.allowance]
    question = last if last and last.role == "user" else None
    return ev.RunStarted(
        context.run_id,
        tuple(provider.label for provider in plan.providers),
        tuple(plan.tools),
        plan.max_iterations,
        min(money, default=None),
        min(calls, default=None),
        None if deadline is None else max(0.0, deadline - time.monotonic()),
        tuple(dict.fromkeys(p.caption for p in plan.providers if p.caption)),
        plan.agent_name,
        question.content if question else "",
        tuple(question.files) if question else (),
        earlier_steps,
        tuple(name for name, tool in plan.tools.items() if tool.approval is not False),
        plan.max_result_chars,
    )
