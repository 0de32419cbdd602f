"""How stored replies meet a budget, so that a run which it ended ends there again for nothing."""

from dataclasses import dataclass, replace
from typing import TypeGuard

from cascade_nb.budget.metering import Budgeted
from cascade_nb.budget.refusal import Refusal
from cascade_nb.core.events import Emit
from cascade_nb.core.keys import refusal_key
from cascade_nb.core.messages import Reply, Request, Status
from cascade_nb.core.protocols import LimitReached
from cascade_nb.replay.lookup import Lookup
from cascade_nb.replay.records import BatchFunds, Record
from cascade_nb.replay.store import Entry


def _recurs(refusal: LimitReached) -> TypeGuard[Refusal]:
    """Whether a re-run has the same money and must end there too. A named budget's has less."""
    if not isinstance(refusal, Refusal) or any(ledger.breached for ledger in refusal.short):
        return False
    return not all(ledger.is_named for ledger in refusal.short)


@dataclass
class ReplayBudget:
    budget: Budgeted
    lookup: Lookup

    def make_way(self) -> bool:
        """Get ready to wait for another run's reply. False if this run must not wait."""
        account = self.budget.account
        # That request may be waiting for money that this run, or its caller, holds.
        may_wait = account.may_wait_for_holds or not account.ledgers
        if may_wait:
            account.release()
        return may_wait

    def count_replayed(self, request: Request, record: Record) -> None:
        self.budget.account.count_stored(record.key, record.cost, self.lookup.access.batch)
        self.budget.hold_after(request, record.reply)

    def count_paid(self, record: Record) -> None:
        self.budget.account.count_stored(
            record.key, record.cost, self.lookup.access.batch, paid=True
        )

    def funds_behind(self, reply: Reply) -> BatchFunds | None:
        """The batch's money, if that is what cut the reply."""
        if reply.squeezed_at is None or self.budget.account.tightest.is_named:
            return None
        return self.lookup.access.funds

    def has_more_for(self, record: Record) -> bool:
        """Whether a budget cut this reply, and there is now more money for it."""
        account, access = self.budget.account, self.lookup.access
        if record.reply.squeezed_at is None or access.replay_only:
            return False
        if access.funds and access.funds.is_within(record.funds):
            return False
        return not account.ledgers or account.tightest.left > record.reply.squeezed_at

    async def end_where_it_ended(self, request: Request, record: Record, emit: Emit) -> None:
        """Raise `LimitReached` where a budget ended the run before and a later run went on."""
        if not request.may_call_tools or self.budget.account.has_counted(record.key):
            return
        try:
            self.budget.check(request)
        except LimitReached as refusal:
            if not _recurs(refusal):
                return
            wrap_up = replace(request, tools_forbidden=True, wrap_up=Status.BUDGET)
            for logprobs in (False, True):
                variant = replace(wrap_up, logprobs=logprobs)
                if (await self.lookup.find(self.budget.cheapest, variant, emit)).record:
                    raise

    async def check_live(self, request: Request, emit: Emit) -> None:
        """Raise `LimitReached` if the budget refuses the request, or did in the same batch before.

        Rows replay in another order than they ran, so the money that seems free may be that of
        stored replies which are yet to be counted.
        """

        def read(entry: Entry) -> tuple[BatchFunds, str, int]:
            value = entry.value
            return BatchFunds(*value["funds"]), value["reason"], int(value.get("least", 0))

        access = self.lookup.access
        if access.funds and (known := await access.recall(self._keys(request), read, emit)):
            funds, reason, least = known
            if access.funds.is_within(funds):
                for ledger in self.budget.account.ledgers:
                    ledger.refused = least or ledger.refused
                raise LimitReached(Status.BUDGET, reason)
        try:
            self.budget.check(request)
        except LimitReached as refusal:
            await self.keep_refusal(request, refusal, emit)
            raise

    async def keep_refusal(self, request: Request, refusal: LimitReached, emit: Emit) -> None:
        access = self.lookup.access
        if access.funds and not access.replay_only and _recurs(refusal):
            value = {"funds": access.funds, "reason": refusal.reason, "least": refusal.least}
            await access.keep(self._keys(request)[0], "refusal", value, emit)

    def _keys(self, request: Request) -> list[str]:
        """The first is the one for a new entry."""
        identity = self.budget.provider.identity
        return [refusal_key(identity, form) for form in self.lookup.forms(request)]
