"""Several models, cheapest first: a request goes on to the next when a draft fails a check."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Compared, Escalated, Notice
from cascade_nb.core.messages import Message, Reply, Request, Status
from cascade_nb.core.protocols import LimitReached, Provider, Responder
from cascade_nb.exceptions import (
    ProviderAccessError,
    ProviderExecutionError,
    WorkflowConfigurationError,
)
from cascade_nb.layers.typed import OutputType
from cascade_nb.replay.spend import SpendCounter


class Tier(NamedTuple):
    provider: Provider
    model: Responder


@dataclass
class Judge:
    """The checks on a draft, made with the validators that the executor and `output=` use."""

    #: Gives the call as it would run, or else what is wrong with it.
    read_call: Callable[[ToolCall], Awaitable[ToolCall | str]]
    output: OutputType | None
    min_confidence: float | None
    accept: Callable[[Reply], object] | None

    async def objection(self, draft: Reply, request: Request) -> str | None:
        if draft.finish != "stop":
            return "The model refused." if draft.finish == "refusal" else "The reply was cut off."
        if not draft.tool_calls and not draft.content.strip():
            return "The reply was empty."
        if draft.tool_calls and request.tools_forbidden:
            return "It called a tool where an answer was due."
        for call in draft.tool_calls:
            if isinstance(mistake := await self.read_call(call), str):
                return mistake
            if _failed_before(call, request.messages):
                return f"It repeated a call to {call.name!r} that had already failed."
        output = None if draft.tool_calls else self.output
        if output and (problem := output.read(draft.content, request)[1]):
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


@dataclass
class SkippedOnceRefused:
    """Around a cheaper model. A refused key or name fails every request, so one is enough."""

    inner: Responder
    provider: Provider
    #: The identities of such models, for all the steps of a run and the rows of a batch.
    refused: set[str]

    async def complete(self, request: Request, context: RunContext) -> Reply:
        label, identity = self.provider.label, self.provider.identity
        if identity in self.refused:
            raise ProviderAccessError(f"{label} refused an earlier request, and was not asked.")
        try:
            return await self.inner.complete(request, context)
        except ProviderAccessError as error:
            # A 403 may be a filter's verdict on one row, so it is told of once and no more.
            is_final = error.status_code != 403
            if (mark := identity if is_final else f"{identity} 403") not in self.refused:
                self.refused.add(mark)
                then = "It is skipped from here on, so its" if is_final else "Such"
                context.emit(Notice(f"{error} {then} requests go to a dearer model.", warning=True))
            raise


@dataclass
class Cascade:
    tiers: Sequence[Tier]
    judge: Judge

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
        for_draft = replace(request, logprobs=self.judge.min_confidence is not None)
        usable: Reply | None = None
        for tier, higher in zip(self.tiers, [*self.tiers[1:], None], strict=True):
            try:
                reply = await tier.model.complete(for_draft if higher else request, context)
            except LimitReached:
                if usable and request.wrap_up:  # A doubtful answer is better than none.
                    return usable
                raise
            except ProviderExecutionError as error:
                if higher is None:
                    raise
                context.emit(Escalated(tier.provider.label, higher.provider.label, str(error)))
                continue
            if higher is None:
                break
            usable = usable or (reply if reply.content.strip() else None)
            is_last_resort = usable and request.wrap_up == Status.BUDGET
            if is_last_resort or not (objection := await self.judge.objection(reply, request)):
                break
            context.emit(Escalated(tier.provider.label, higher.provider.label, objection, reply))
        return reply
