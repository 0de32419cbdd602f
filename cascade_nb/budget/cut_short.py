"""A model that thinks first can use up a lowered output limit, and have said nothing."""

from dataclasses import dataclass

from cascade_nb.budget.ledger import Account
from cascade_nb.budget.refusal import advice_after_cut
from cascade_nb.core.context import RunContext
from cascade_nb.core.messages import Reply, Request, Status
from cascade_nb.core.protocols import LimitReached, Responder


@dataclass
class WrapUpWhenCut:
    """Spends the money held for a wrap-up on an answer. It is outside replay, so that replays."""

    inner: Responder
    account: Account

    async def complete(self, request: Request, context: RunContext) -> Reply:
        reply = await self.inner.complete(request, context)
        is_cut = reply.finish == "length" and reply.squeezed_at is not None
        if is_cut and request.may_call_tools and not (reply.tool_calls or reply.content.strip()):
            reason = "The model was still thinking at the output limit that the budget allowed."
            raise LimitReached(Status.BUDGET, f"{reason} {advice_after_cut(reply)}".strip())
        return reply
