"""Storing the failures of a cascade's cheaper models, so that a replay does not ask them first."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cascade_nb.budget.ledger import Account
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Replayed
from cascade_nb.core.keys import escalation_key
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import Provider, Responder
from cascade_nb.exceptions import ProviderExecutionError
from cascade_nb.replay.lookup import Lookup
from cascade_nb.replay.spend import SpendCounter
from cascade_nb.replay.store import Entry


class _Failure(NamedTuple):
    reason: str
    cost: int


@dataclass
class FailureLog:
    providers: Sequence[Provider]
    lookup: Lookup
    account: Account
    #: Those of the request under way. They are stored only if a later model answers it.
    pending: dict[str, _Failure] = field(default_factory=dict)

    def keys(self, tier: int, request: Request) -> list[str]:
        """The first is the one for a new entry."""
        choices = [(one.identity, *one.earlier_identities) for one in self.providers]
        return [
            escalation_key(identities, identities[tier], form)
            for identities in itertools.product(*choices)
            for form in self.lookup.forms(request)
        ]


@dataclass
class ReplayingFailure:
    """Around one of the cheaper models: it fails as it did before, without being asked."""

    inner: Responder
    tier: int
    log: FailureLog

    async def complete(self, request: Request, context: RunContext) -> Reply:
        def read(entry: Entry) -> tuple[str, _Failure]:
            return entry.key, _Failure(**entry.value)

        log, keys = self.log, self.log.keys(self.tier, request)
        if known := await log.lookup.access.recall(keys, read, context.emit):
            key, failure = known
            log.account.count_stored(key, failure.cost, log.lookup.access.batch)
            context.emit(Replayed(log.providers[self.tier].label, failure.cost, None, key))
            raise ProviderExecutionError(failure.reason)
        spend = SpendCounter(context.emit)
        try:
            return await self.inner.complete(request, context.with_emit(spend))
        except ProviderExecutionError as error:
            log.account.count_stored(keys[0], spend.paid, log.lookup.access.batch, paid=True)
            log.pending[keys[0]] = _Failure(str(error), spend.paid)
            raise


@dataclass
class KeepingFailures:
    """Around the whole cascade."""

    inner: Responder
    log: FailureLog

    async def complete(self, request: Request, context: RunContext) -> Reply:
        self.log.pending.clear()
        reply = await self.inner.complete(request, context)
        for key, failure in self.log.pending.items():
            await self.log.lookup.access.keep(key, "escalation", failure._asdict(), context.emit)
        return reply
