"""The layers that a run's plan calls for, in their order."""

import functools
from collections.abc import Mapping

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.budget.cap import Capped
from cascade_nb.budget.ledger import Account
from cascade_nb.budget.metering import Budgeted
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.protocols import Executor, Responder
from cascade_nb.layers.approval import Approved
from cascade_nb.layers.cascade import Cascade, Judge, Tier
from cascade_nb.layers.retry import Retrying
from cascade_nb.layers.typed import Typed
from cascade_nb.layers.validation import Validated, find_mistake
from cascade_nb.layers.vision import Seeing
from cascade_nb.layers.window import Windowed
from cascade_nb.replay.fingerprint import fingerprint
from cascade_nb.replay.replies import Replaying
from cascade_nb.replay.tool_results import Cached
from cascade_nb.tools.definition import Tool
from cascade_nb.tools.runner import Runner


def model_stack(plan: RunPlan, account: Account) -> tuple[Responder, Budgeted]:
    """typed output → cascade → (replay → window → retry → budget → provider) for each tier.

    Also returns the first tier's budget layer.
    """
    budgets = [Budgeted(provider, account, plan.providers[0]) for provider in plan.providers]
    tiers = [Tier(one.provider, _tier(plan, one, one is budgets[-1])) for one in budgets]
    model = tiers[0].model
    if len(tiers) > 1:
        mistakes = functools.partial(find_mistake, plan.tools)
        judge = Judge(mistakes, plan.output, plan.min_confidence, plan.accept)
        replayable = all(provider.replayable for provider in plan.providers)
        model = Cascade(tiers, judge, account, plan.store if replayable else None)
    return Typed(model, plan.output) if plan.output else model, budgets[0]


def _tier(plan: RunPlan, budget: Budgeted, is_last: bool) -> Responder:
    provider = budget.provider
    retries = 0 if plan.caller_retries and is_last else provider.retries
    model = Windowed(Retrying(budget, retries), provider)
    if plan.store and provider.replayable:
        return Replaying(model, budget, plan.store, is_last)
    return model


def tool_stack(plan: RunPlan, tools: Mapping[str, Tool]) -> Executor:
    """validation → cache → vision → approval → cap → time-out and handler."""

    def key_of(call: ToolCall) -> str | None:
        tool = tools[call.name]
        return fingerprint(tool, call, plan.max_result_chars) if tool.cache else None

    runner = Capped(Runner(tools, plan.pool, plan.max_result_chars))
    stack: Executor = Approved(runner, tools, plan.approve)
    if plan.vision:
        stack = Seeing(stack)
    if plan.store:
        stack = Cached(stack, plan.store, key_of)
    return Validated(stack, tools)
