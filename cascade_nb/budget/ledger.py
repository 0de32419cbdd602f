"""The books behind a budget: what is spent, what is promised, and who waits for room.

A *reservation* covers a request in flight. A *hold* keeps the price of a run's wrap-up while its
tools run. One lock guards every ledger, because a run draws on several at once, from any thread.
"""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from cascade_nb.core.messages import Request
from cascade_nb.core.money import format_money
from cascade_nb.runtime.clock import is_blocked

lock = threading.RLock()
_RECHECK_SECONDS = 0.5


@dataclass(eq=False)
class Ledger:
    budget: int
    #: What a message calls it, and the command that sets it to `{dollars}`.
    name: str
    raise_with: str
    #: Paid, assumed and replayed.
    used: int = 0
    #: A server billed beyond the bound, so no bound can be trusted.
    breached: bool = False
    reserved: Counter[asyncio.AbstractEventLoop] = field(default_factory=Counter)
    held: Counter[asyncio.AbstractEventLoop] = field(default_factory=Counter)
    #: Stored replies that are already counted.
    counted: set[str] = field(default_factory=set)
    waiting: dict["_Claim", None] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name} of {format_money(self.budget)}"

    @property
    def left(self) -> int:
        return self.budget - self.used

    @property
    def promised(self) -> int:
        return self.reserved.total() + self.held.total()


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

    def __init__(self, ledgers: Sequence[Ledger], may_wait_for_holds: bool) -> None:
        self.ledgers = ledgers
        self.may_wait_for_holds = may_wait_for_holds
        self._loop = asyncio.get_running_loop()
        self._reserved = 0
        self._held = 0

    @property
    def tightest(self) -> Ledger:
        return min(self.ledgers, key=lambda ledger: (not ledger.breached, ledger.left))

    def room(self) -> int:
        """The money for this run's next request, once all that can be waited for is settled."""
        with lock:
            if any(ledger.breached for ledger in self.ledgers):
                return -1
            return min(self._free(ledger) + self._awaitable(ledger) for ledger in self.ledgers)

    async def reserve(self, fit: Callable[[int], Plan | None]) -> Plan | None:
        """Reserve the plan that `fit` makes for the room there is. None if it makes none."""
        claim = _Claim(self, fit)
        with lock:
            if self._decide(claim):
                return claim.plan
            claim.wake = self._loop.create_future()
            for ledger in self.ledgers:
                ledger.waiting[claim] = None
        try:
            # Nobody tells us when a loop that we wait for becomes blocked, perhaps on this run.
            while not (await asyncio.wait([claim.wake], timeout=_RECHECK_SECONDS))[0]:
                self._serve(claim)
        finally:
            with lock:
                self._dequeue(claim)
        return claim.plan

    def settle(self, cost: int, hold: int | None = None) -> bool:
        """Replace the reservation by the cost. Returns whether the cost was within it."""
        with lock:
            within = cost <= self._reserved
            for ledger in self.ledgers:
                ledger.used += cost
                ledger.breached |= not within
            self._promise(0, self._held if hold is None else min(hold, self._held))
            self._serve_waiting()
        return within

    def release(self) -> None:
        with lock:
            if self._reserved or self._held:
                self._promise(0, 0)
                self._serve_waiting()

    def hold(self, money: int) -> None:
        """Hold this much for a wrap-up, or as much of it as is free."""
        with lock:
            self._promise(0, max(0, min(money, *map(self._free, self.ledgers))))
            self._serve_waiting()

    def count_stored(self, key: str, cost: int) -> None:
        """Count a stored reply against each budget that has not met it yet."""
        with lock:
            for ledger in self.ledgers:
                if key not in ledger.counted:
                    ledger.counted.add(key)
                    ledger.used += cost

    def has_counted(self, key: str) -> bool:
        return all(key in ledger.counted for ledger in self.ledgers)

    def _free(self, ledger: Ledger) -> int:
        return ledger.left - ledger.promised + self._held

    def _awaitable(self, ledger: Ledger) -> int:
        """What others have promised that will be settled without this run's help."""
        waits_for_holds = self.may_wait_for_holds and not self._held
        books = (ledger.reserved, ledger.held) if waits_for_holds else (ledger.reserved,)
        return sum(
            money
            for book in books
            for loop, money in book.items()
            if loop is self._loop or (loop.is_running() and not is_blocked(loop))
        )

    def _must_wait(self, plan: Plan | None) -> bool:
        return plan is not None and any(
            plan.reservation + plan.hold > self._free(ledger) and self._awaitable(ledger)
            for ledger in self.ledgers
        )

    def _decide(self, claim: _Claim) -> bool:
        if self._must_wait(claim.plan):
            return False
        claim.plan = plan = claim.fit(self.room())
        if plan and any(plan.reservation + plan.hold > self._free(one) for one in self.ledgers):
            return False
        if plan:
            self._promise(plan.reservation, plan.hold)
        return True

    def _promise(self, reserved: int, held: int) -> None:
        for ledger in self.ledgers:
            changes = (ledger.reserved, reserved - self._reserved), (ledger.held, held - self._held)
            for book, change in changes:
                book[self._loop] += change
                if not book[self._loop]:
                    del book[self._loop]
        self._reserved, self._held = reserved, held

    def _dequeue(self, claim: _Claim) -> None:
        for ledger in self.ledgers:
            ledger.waiting.pop(claim, None)

    def _serve_waiting(self) -> None:
        # Decided here, oldest first, so that a run that has just finished cannot push in.
        for ledger in self.ledgers:
            for claim in list(ledger.waiting):
                claim.account._serve(claim)

    def _serve(self, claim: _Claim) -> None:
        with lock:
            if claim in self.ledgers[0].waiting and self._decide(claim):
                self._dequeue(claim)
                with suppress(RuntimeError):  # Its loop has closed.
                    self._loop.call_soon_threadsafe(_wake, claim.wake)


def _wake(future: asyncio.Future[None] | None) -> None:
    if future and not future.done():
        future.set_result(None)
