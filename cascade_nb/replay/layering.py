"""Putting replay around the models of one run."""

from collections.abc import Sequence

from cascade_nb.budget.ledger import Account
from cascade_nb.budget.metering import Budgeted
from cascade_nb.core.protocols import Provider, Responder
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.budgeting import ReplayBudget
from cascade_nb.replay.failures import FailureLog, KeepingFailures, ReplayingFailure
from cascade_nb.replay.lookup import Lookup
from cascade_nb.replay.replies import Replaying
from cascade_nb.replay.unstored import NoReplay


class ReplayLayers(NoReplay):
    def __init__(
        self, access: StoreAccess, providers: Sequence[Provider], account: Account
    ) -> None:
        super().__init__(access.replay_only)
        self._providers = providers
        self._lookup = Lookup(access)
        self._failures = None
        if all(provider.replayable for provider in providers):
            self._failures = FailureLog(providers, self._lookup, account)

    def around_tier(self, model: Responder, tier: int, budget: Budgeted) -> Responder:
        provider, lookup = self._providers[tier], self._lookup
        if not provider.replayable:
            return super().around_tier(model, tier, budget)
        is_last = tier == len(self._providers) - 1
        model = Replaying(model, provider, lookup, ReplayBudget(budget, lookup), is_last)
        if self._failures and not is_last:
            return ReplayingFailure(model, tier, self._failures)
        return model

    def around_cascade(self, cascade: Responder) -> Responder:
        return KeepingFailures(cascade, self._failures) if self._failures else cascade
