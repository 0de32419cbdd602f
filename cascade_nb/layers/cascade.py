"""Several models, cheapest first: a request goes on to the next when a draft fails a check."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cascade_nb.budget.ledger import Account
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Compared, Escalated, Replayed
from cascade_nb.core.keys import escalation_key
from cascade_nb.core.messages import Message, Reply, Request, Status
from cascade_nb.core.protocols import LimitReached, Provider, Responder
from cascade_nb.exceptions import ProviderExecutionError, WorkflowConfigurationError
from cascade_nb.layers.typed import OutputType
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.replies import SpendCounter


class Tier(NamedTuple):
    provider: Provider
    model: Responder


@dataclass
class Judge:
    """The checks on a draft, made with the validators that the executor and `output=` use."""

    find_mistake: Callable[[ToolCall], str | None]
    output: OutputType | None
    min_confidence: float | None
    accept: Callable[[Reply], object] | None

    async def objection(self, draft: Reply, request: Request) -> str | None:
        if draft.finish != "stop":
            return "The reply was cut off." if draft.finish == "length" else "The model refused."
        if not draft.tool_calls and not draft.content.strip():
            return "The reply was empty."
        if draft.tool_calls and request.tools_forbidden:
            return "It called a tool where an answer was due."
        for call in draft.tool_calls:
            if mistake := self.find_mistake(call):
                return mistake
            if _failed_before(call, request.messages):
                return f"It repeated a call to {call.name!r} that had already failed."
        if self.output and not draft.tool_calls and (problem := self.output.read(draft.content)[1]):
            return f"The answer did not fit the output type ({problem})."
        least, confidence = self.min_confidence, draft.confidence
        if least is not None and confidence is not None and confidence < least:
            return f"Its confidence, {confidence:.2f}, is under {least:g}."
        return None if await self._accepted(draft) else "accept= rejected it."

    async def _accepted(self, draft: Reply) -> bool:
        try:
            verdict = self.accept(draft) if self.accept else True
            return bool(await verdict if inspect.isawaitable(verdict) else verdict)
        except Exception as error:
            raise WorkflowConfigurationError(
                f"accept= raised {error!r}. It takes a draft, with .content and .tool_calls, "
                "and returns a bool."
            ) from error


def _failed_before(call: ToolCall, messages: Sequence[Message]) -> bool:
    failed = set()
    for message in reversed(messages):
        if message.role == "user":
            break
        if message.is_error and not message.unfinished:
            failed.add(message.call_id)
        for earlier in message.tool_calls:
            if earlier.id in failed and replace(earlier, id=call.id) == call:
                return True
    return False


class _Failure(NamedTuple):
    reason: str
    cost: int


@dataclass
class Cascade:
    tiers: Sequence[Tier]
    judge: Judge
    account: Account
    access: StoreAccess | None

    async def complete(self, request: Request, context: RunContext) -> Reply:
        spend, saved = SpendCounter(context.emit), 0
        try:
            reply = await self._climb(request, context.with_emit(spend))
            price = self.tiers[-1].provider.price
            spend.unpriced |= price is None
            if price and not reply.replayed:
                saved = price.cost(reply.usage) if reply.usage else 0
            return reply
        finally:
            context.emit(Compared(None if spend.unpriced else saved - spend.paid))

    async def _climb(self, request: Request, context: RunContext) -> Reply:
        failures: dict[str, _Failure] = {}
        usable: Reply | None = None
        for tier, higher in zip(self.tiers, [*self.tiers[1:], None], strict=True):
            try:
                if higher is None:
                    reply = await tier.model.complete(request, context)
                    break
                outcome = await self._draft(tier, request, failures, context)
            except LimitReached:
                if usable and request.wrap_up:  # A doubtful answer is better than none.
                    return usable
                raise
            if isinstance(outcome, _Failure):
                context.emit(Escalated(tier.provider.label, higher.provider.label, outcome.reason))
                continue
            reply = outcome
            usable = usable or (reply if reply.content.strip() else None)
            is_last_resort = usable and request.wrap_up == Status.BUDGET
            if is_last_resort or not (objection := await self.judge.objection(reply, request)):
                break
            context.emit(Escalated(tier.provider.label, higher.provider.label, objection, reply))
        for key, failure in failures.items():
            if self.access:  # So that a replay of the accepted reply asks no cheaper model first.
                await self.access.keep(key, "escalation", failure._asdict(), context.emit)
        return reply

    async def _draft(
        self, tier: Tier, request: Request, failures: dict[str, _Failure], context: RunContext
    ) -> Reply | _Failure:
        request = replace(request, logprobs=self.judge.min_confidence is not None)
        key = ""
        if self.access:
            identities = [one.provider.identity for one in self.tiers]
            key = escalation_key(identities, tier.provider.identity, request)
            if known := await self.access.recall(key, lambda e: _Failure(**e.value), context.emit):
                self.account.count_stored(key, known.cost)
                context.emit(Replayed(tier.provider.label, known.cost, None, key))
                return known
        spend = SpendCounter(context.emit)
        try:
            return await tier.model.complete(request, context.with_emit(spend))
        except ProviderExecutionError as error:
            self.account.count_stored(key, 0)
            failures[key] = _Failure(str(error), spend.paid)
            return failures[key]
