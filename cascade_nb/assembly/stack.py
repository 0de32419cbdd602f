"""The layers that a run's plan calls for, in their order."""

import functools
from collections.abc import Mapping

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.budget.cap import Capped
from cascade_nb.budget.cut_short import WrapUpWhenCut
from cascade_nb.budget.ledger import Account
from cascade_nb.budget.metering import Budgeted
from cascade_nb.core.protocols import Executor, Responder
from cascade_nb.layers.approval import Approved
from cascade_nb.layers.cascade import Cascade, Judge, SkippedOnceRefused, Tier
from cascade_nb.layers.retry import Retrying
from cascade_nb.layers.typed import Typed
from cascade_nb.layers.validation import Validated, read_call_in_time
from cascade_nb.layers.vision import Seeing
from cascade_nb.layers.window import Windowed
from cascade_nb.layers.written_calls import WrittenCalls
from cascade_nb.replay.layering import ReplayLayers
from cascade_nb.replay.tool_results import Cached
from cascade_nb.tools.definition import Tool
from cascade_nb.tools.runner import Runner


def model_stack(plan: RunPlan, account: Account) -> tuple[Responder, Budgeted]:
    """typed output → wrap-up when cut → cascade, and then for each tier:
    calls written as text → replay → window → retry → budget → provider.

    Also returns the first tier's budget layer.
    """
    budgets = [Budgeted(provider, account, plan.providers[0]) for provider in plan.providers]
    replay = ReplayLayers(plan.store, plan.providers, account)
    tiers = []
    for number, budget in enumerate(budgets):
        model = replay.around_tier(_live(plan, budget, budget is budgets[-1]), number, budget)
        reads_calls = plan.tools and not plan.eager
        tiers.append(Tier(budget.provider, WrittenCalls(model) if reads_calls else model))
    model = tiers[0].model
    if len(tiers) > 1:
        read_call = functools.partial(read_call_in_time, plan.tools)
        judge = Judge(read_call, plan.output, plan.min_confidence, plan.accept)
        model = replay.around_cascade(Cascade(tiers, judge))
    if account.ledgers and plan.tools:
        model = WrapUpWhenCut(model, account)
    return Typed(model, plan.output) if plan.output else model, budgets[0]


def _live(plan: RunPlan, budget: Budgeted, is_last: bool) -> Responder:
    provider = budget.provider
    retries = 0 if plan.caller_retries and is_last else provider.retries
    model = Windowed(Retrying(budget, retries), provider)
    return model if is_last else SkippedOnceRefused(model, provider, plan.refused)


def tool_stack(plan: RunPlan, tools: Mapping[str, Tool]) -> Executor:
    """validation → cache → vision → approval → cap → time-out and handler."""
    runner = Capped(Runner(tools, plan.pool, plan.max_result_chars))
    stack: Executor = Approved(runner, tools, plan.approve)
    if plan.vision:
        stack = Seeing(stack)
    if plan.store:
        stack = Cached(stack, plan.store, tools, plan.max_result_chars, plan.vision)
    return Validated(stack, tools)
