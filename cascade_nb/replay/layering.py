"""Putting replay around the models of one run."""

from collections.abc import Sequence
from dataclasses import dataclass

from cascade_nb.budget.ledger import Account
from cascade_nb.budget.metering import Budgeted
from cascade_nb.core.context import RunContext
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import Provider, Responder
from cascade_nb.exceptions import ReplayMissError
from cascade_nb.replay.access import StoreAccess, live_requests_are_forbidden
from cascade_nb.replay.budgeting import ReplayBudget
from cascade_nb.replay.failures import FailureLog, KeepingFailures, ReplayingFailure
from cascade_nb.replay.lookup import Lookup
from cascade_nb.replay.replies import Replaying


class ReplayLayers:
    def __init__(
        self, access: StoreAccess | None, providers: Sequence[Provider], account: Account
    ) -> None:
        self._providers = providers
        self._lookup = Lookup(access) if access else None
        self._replay_only = access.replay_only if access else live_requests_are_forbidden()
        self._failures = None
        if self._lookup and all(provider.replayable for provider in providers):
            self._failures = FailureLog(providers, self._lookup, account)

    def around_tier(self, model: Responder, tier: int, budget: Budgeted) -> Responder:
        provider, lookup = self._providers[tier], self._lookup
        is_last = tier == len(self._providers) - 1
        if lookup and provider.replayable:
            model = Replaying(model, provider, lookup, ReplayBudget(budget, lookup), is_last)
        elif provider.is_live and self._replay_only:
            return _Forbidden(provider)
        if self._failures and not is_last:
            return ReplayingFailure(model, tier, self._failures)
        return model

    def around_cascade(self, cascade: Responder) -> Responder:
        return KeepingFailures(cascade, self._failures) if self._failures else cascade


@dataclass
class _Forbidden:
    provider: Provider

    async def complete(self, request: Request, context: RunContext) -> Reply:
        if self.provider.replayable:
            cause = "this run uses no replay store. Pass replay=True, leave out --no-replay"
        else:
            cause = "its replies are not stored. Give the model a `version`"
        raise ReplayMissError(
            f"CASCADE_REPLAY=only forbids asking {self.provider.label}, and {cause}, "
            "or set CASCADE_REPLAY=auto."
        )
