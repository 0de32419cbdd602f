"""The books behind a budget: what is spent, what is promised, and who waits for room.

A *reservation* covers a request in flight. A *hold* keeps the price of a run's wrap-up while its
tools run. One lock guards every ledger, because a run draws on several at once, from any thread.
A named budget's ledger mirrors the spend file, which has the last word on each reservation.
"""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from cascade_nb.core.events import Charged
from cascade_nb.core.messages import Request
from cascade_nb.core.money import format_money
from cascade_nb.runtime.clock import is_blocked

lock = threading.RLock()
_RECHECK_SECONDS, _RETRY_SECONDS = 0.1, 0.01


class Elsewhere(NamedTuple):
    """What other processes have promised from a named budget."""

    reserved: int = 0
    held: int = 0
    #: Promised so long ago that nobody waits for it.
    overdue: int = 0


@dataclass(eq=False)
class Ledger:
    budget: int
    #: What a message calls it, and the command that sets it to `{dollars}`.
    name: str
    raise_with: str
    #: Its count goes on when it is raised, where a `with` block's or a cell's starts again.
    lasts: bool = False
    #: It is kept in the spend file, so it has already counted what a stored reply cost.
    is_named: bool = False
    #: All that counts against the budget, and the parts of that which were assumed or replayed.
    used: int = 0
    assumed: int = 0
    replayed: int = 0
    elsewhere: Elsewhere = field(default_factory=Elsewhere)
    #: A server billed beyond the bound, so no bound can be trusted.
    breached: bool = False
    reserved: dict[asyncio.AbstractEventLoop, int] = field(default_factory=dict)
    held: dict[asyncio.AbstractEventLoop, int] = field(default_factory=dict)
    #: Stored replies that are already counted.
    counted: set[str] = field(default_factory=set)
    #: What each batch's stored replies have been counted for.
    by_batch: Counter[Hashable] = field(default_factory=Counter)
    waiting: dict["_Claim", None] = field(default_factory=dict)
    #: The room that the last refused request needed.
    refused: int = 0
    #: The further money that was advised since the budget was set, by the command that resumes.
    advised: dict[str | None, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name} of {format_money(self.budget)}"

    @property
    def left(self) -> int:
        return self.budget - self.used

    @property
    def promised(self) -> int:
        return sum(self.reserved.values()) + sum(self.held.values()) + sum(self.elsewhere)

    @property
    def renewal(self) -> str | None:
        """When the count starts again, in words."""
        return None

    def command(self, dollars: str) -> str:
        return self.raise_with.format(dollars=dollars)

    def refresh(self) -> None:
        """Catch up with other processes, if it is shared with any."""

    def set_to(self, budget: int) -> None:
        """Change the limit, and keep the count."""
        with lock:
            self.budget, self.breached = budget, False
            self.advised.clear()

    def serve_waiting(self) -> None:
        # The oldest claim is decided first, so that a run that has just finished cannot push in.
        for claim in list(self.waiting):
            claim.account._serve(claim)


class Tab(Protocol):
    """One run's entries in the spend file."""

    def refresh(self, wait: bool) -> None:
        """Bring the named ledgers up to date with what other processes have done."""

    async def reserve(self, model: str, reserved: int, held: int) -> bool:
        """Write a reservation if every named budget has room for it, in one transaction."""

    def settle(self, held: int, charged: Charged | None = None) -> None:
        """Replace the reservation by the charge, if there is one. It never waits for a lock."""

    def close(self) -> None:
        """The run has ended."""


class Plan(NamedTuple):
    """A request fitted to some amount of money."""

    request: Request
    input_bound: int
    reservation: int
    hold: int
    results_cut: bool = False


@dataclass(eq=False)
class _Claim:
    account: "Account"
    fit: Callable[[int], Plan | None]
    plan: Plan | None = None
    wake: asyncio.Future[None] | None = None


class Account:
    """One run's dealings with the budgets around it.

    A run that some tool may be waiting for must wait for no other run's hold, since that run may
    be the one waiting.
    """

    def __init__(
        self, ledgers: Sequence[Ledger], may_wait_for_holds: bool, tab: Tab | None = None
    ) -> None:
        self.ledgers = ledgers
        self.may_wait_for_holds = may_wait_for_holds
        self._tab = tab
        self._counting_replays = [ledger for ledger in ledgers if not ledger.is_named]
        self._loop = asyncio.get_running_loop()
        self._reserved = 0
        self._held = 0

    @property
    def tightest(self) -> Ledger:
        return min(self.ledgers, key=lambda ledger: (not ledger.breached, self.room_in(ledger)))

    def room(self) -> int:
        """The money for this run's next request, once all that can be waited for is settled."""
        if self._tab:
            self._tab.refresh(wait=True)
        return self._room()

    def room_in(self, ledger: Ledger) -> int:
        with lock:
            return -1 if ledger.breached else self._free(ledger) + self._awaitable(ledger)

    async def reserve(self, fit: Callable[[int], Plan | None], model: str) -> Plan | None:
        """Reserve the plan that `fit` makes for the room there is. None if it makes none."""
        while True:
            held, is_written = self._held, False
            plan = await self._reserve_in_process(fit)
            if plan is None or self._tab is None:
                return plan
            try:
                # If another process took the money first, the ledgers now show that.
                if is_written := await self._tab.reserve(model, plan.reservation, plan.hold):
                    return plan
            finally:
                if not is_written:
                    self._settle(held)
            await asyncio.sleep(_RETRY_SECONDS)

    def charge(self, charged: Charged, hold: int | None = None) -> bool:
        """Replace the reservation, if any, by the cost. Returns whether the cost was within it."""
        with lock:
            cost = charged.money or 0
            within = cost <= self._reserved or not self._reserved
            for ledger in self.ledgers:
                ledger.used += cost
                ledger.assumed += cost if charged.assumed else 0
                ledger.breached |= not within
            self._settle(self._held if hold is None else min(hold, self._held), charged)
        return within

    def release(self) -> None:
        if self._reserved or self._held:
            self._settle(0)

    def close(self) -> None:
        self.release()
        if self._tab:
            self._tab.close()

    def hold(self, money: int) -> None:
        """Hold this much for a wrap-up, or as much of it as is free."""
        with lock:
            self._settle(max(0, min(money, *map(self._free, self.ledgers))))

    def count_stored(self, key: str, cost: int, batch: Hashable = None, paid: bool = False) -> None:
        """Count a stored reply against each budget that has not met it yet.

        A reply that was `paid` just now was counted when it was charged, so it is only noted.
        """
        with lock:
            for ledger in self._counting_replays:
                if key not in ledger.counted:
                    ledger.counted.add(key)
                    ledger.by_batch[batch] += cost
                    ledger.used += 0 if paid else cost
                    ledger.replayed += 0 if paid else cost

    def has_counted(self, key: str) -> bool:
        return all(key in ledger.counted for ledger in self._counting_replays)

    def _room(self) -> int:
        with lock:
            return min(map(self.room_in, self.ledgers))

    async def _reserve_in_process(self, fit: Callable[[int], Plan | None]) -> Plan | None:
        claim = _Claim(self, fit)
        with lock:
            if self._decide(claim):
                return claim.plan
            claim.wake = self._loop.create_future()
            for ledger in self.ledgers:
                ledger.waiting[claim] = None
        try:
            # Nobody tells us when another process settles, or when a loop that we wait for becomes
            # blocked, perhaps on this run.
            while not (await asyncio.wait([claim.wake], timeout=_RECHECK_SECONDS))[0]:
                if self._tab:
                    self._tab.refresh(wait=False)
                self._serve(claim)
        finally:
            with lock:
                self._dequeue(claim)
        return claim.plan

    def _settle(self, held: int, charged: Charged | None = None) -> None:
        with lock:
            self._promise(0, held)
            if self._tab:
                self._tab.settle(held, charged)
            for ledger in self.ledgers:
                ledger.serve_waiting()

    def _free(self, ledger: Ledger) -> int:
        return ledger.left - ledger.promised + self._held

    def _awaitable(self, ledger: Ledger) -> int:
        """What others have promised that will be settled without this run's help."""
        waits_for_holds = self.may_wait_for_holds and not self._held
        books = (ledger.reserved, ledger.held) if waits_for_holds else (ledger.reserved,)
        awaitable = ledger.elsewhere.reserved + (ledger.elsewhere.held if waits_for_holds else 0)
        for book in books:
            for loop, money in book.items():
                if loop is self._loop or (loop.is_running() and not is_blocked(loop)):
                    awaitable += money
        return awaitable

    def _must_wait(self, plan: Plan | None) -> bool:
        return plan is not None and any(
            plan.reservation + plan.hold > self._free(ledger) and self._awaitable(ledger)
            for ledger in self.ledgers
        )

    def _decide(self, claim: _Claim) -> bool:
        if self._must_wait(claim.plan):
            return False
        claim.plan = plan = claim.fit(self._room())
        if plan and any(plan.reservation + plan.hold > self._free(one) for one in self.ledgers):
            return False
        if plan:
            self._promise(plan.reservation, plan.hold)
        return True

    def _promise(self, reserved: int, held: int) -> None:
        for ledger in self.ledgers:
            changes = (ledger.reserved, reserved - self._reserved), (ledger.held, held - self._held)
            for book, change in changes:
                if money := book.pop(self._loop, 0) + change:
                    book[self._loop] = money
        self._reserved, self._held = reserved, held

    def _dequeue(self, claim: _Claim) -> None:
        for ledger in self.ledgers:
            ledger.waiting.pop(claim, None)

    def _serve(self, claim: _Claim) -> None:
        with lock:
            if claim in self.ledgers[0].waiting and self._decide(claim):
                self._dequeue(claim)
                with suppress(RuntimeError):  # Its loop has closed.
                    self._loop.call_soon_threadsafe(_wake, claim.wake)


def _wake(future: asyncio.Future[None] | None) -> None:
    if future and not future.done():
        future.set_result(None)
