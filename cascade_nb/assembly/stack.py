"""The layers that a run's plan calls for, in their order. Optional ones are imported on use."""

import functools
from collections.abc import Mapping

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.budget.cap import Capped
from cascade_nb.budget.ledger import Account
from cascade_nb.budget.metering import Budgeted
from cascade_nb.core.context import current_context
from cascade_nb.core.protocols import Executor, Responder
from cascade_nb.layers.approval import Approved, deny_in_test
from cascade_nb.layers.retry import Retrying
from cascade_nb.layers.validation import Validated, read_call_in_time
from cascade_nb.layers.window import Windowed
from cascade_nb.replay.settings import live_requests_are_forbidden
from cascade_nb.replay.unstored import NoReplay
from cascade_nb.tools.definition import Tool
from cascade_nb.tools.runner import Runner


def model_stack(plan: RunPlan, account: Account) -> tuple[Responder, Budgeted]:
    """typed output → wrap-up when cut → cascade, and then for each tier:
    calls written as text → replay → window → retry → budget → provider.

    Also returns the first tier's budget layer.
    """
    tiers = plan.providers
    budgets = [Budgeted(provider, account, tiers[0], tiers) for provider in tiers]
    replay = _replay(plan, account)
    models, has_view = [], current_context().has_view
    for number, budget in enumerate(budgets):
        model = replay.around_tier(_live(plan, budget, budget is budgets[-1]), number, budget)
        if has_view or budget.provider.rewords:
            from cascade_nb.layers.described import Described

            model = Described(model, budget.provider)
        if plan.tools and not plan.eager:
            from cascade_nb.layers.written_calls import WrittenCalls

            model = WrittenCalls(model)
        models.append(model)
    model = replay.around_cascade(_cascade(plan, models)) if len(models) > 1 else models[0]
    if account.ledgers and plan.tools:
        from cascade_nb.budget.cut_short import WrapUpWhenCut

        model = WrapUpWhenCut(model, account)
    if plan.output:
        from cascade_nb.layers.typed import Typed

        model = Typed(model, plan.output)
    return model, budgets[0]


def _replay(plan: RunPlan, account: Account) -> NoReplay:
    if plan.store is None:
        return NoReplay(live_requests_are_forbidden())
    from cascade_nb.replay.layering import ReplayLayers

    return ReplayLayers(plan.store, plan.providers, account)


def _live(plan: RunPlan, budget: Budgeted, is_last: bool) -> Responder:
    provider = budget.provider
    retries = 0 if plan.caller_retries and is_last else provider.retries
    model = Windowed(Retrying(budget, retries, outlasts_rate_limits=is_last), provider)
    if is_last:
        return model
    from cascade_nb.layers.cascade import SkippedOnceRefused

    return SkippedOnceRefused(model, provider, plan.refused)


def _cascade(plan: RunPlan, models: list[Responder]) -> Responder:
    from cascade_nb.layers.cascade import Cascade, Judge, Tier

    read_call = functools.partial(read_call_in_time, plan.tools)
    judge = Judge(read_call, plan.output, plan.min_confidence, plan.accept)
    return Cascade(list(map(Tier, plan.providers, models)), judge)


def tool_stack(plan: RunPlan, tools: Mapping[str, Tool], has_variables: bool) -> Executor:
    """validation → in step with Python → cache → vision → approval → cap → time-out and handler."""
    approve, log = plan.approve, None
    if plan.stubs is not None:
        from cascade_nb.tools.stubs import stubbed

        tools, approve = stubbed(tools, plan.stubs), deny_in_test
    elif plan.store:
        from cascade_nb.replay.approvals import ApprovalLog

        log = ApprovalLog(plan.store.store)
    runner = Capped(Runner(tools, plan.pool, plan.max_result_chars))
    stack: Executor = Approved(runner, tools, approve, log)
    if plan.vision:
        from cascade_nb.layers.vision import Seeing

        stack = Seeing(stack)
    if plan.store:
        from cascade_nb.replay.tool_results import Cached

        stack = Cached(stack, plan.store, tools, plan.max_result_chars, plan.vision)
    if has_variables or "run_python" in tools:
        from cascade_nb.toolkits.python.other_tools import InStepWithPython

        stack = InStepWithPython(stack, tools)
    return Validated(stack, tools)
