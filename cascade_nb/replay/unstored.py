"""Models whose replies are not stored, which `CASCADE_REPLAY=only` forbids asking."""

from cascade_nb.budget.metering import Budgeted
from cascade_nb.core.context import RunContext
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import Provider, Responder
from cascade_nb.exceptions import ReplayMissError


class NoReplay:
    def __init__(self, replay_only: bool) -> None:
        self._replay_only = replay_only

    def around_tier(self, model: Responder, tier: int, budget: Budgeted) -> Responder:
        provider = budget.provider
        return _Forbidden(provider) if self._replay_only and provider.is_live else model

    def around_cascade(self, cascade: Responder) -> Responder:
        return cascade


class _Forbidden:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider

    async def complete(self, request: Request, context: RunContext) -> Reply:
        if self.provider.replayable:
            cause = "this run uses no replay store. Pass replay=True, leave out --no-replay"
        else:
            cause = "its replies are not stored. Give the model a `version`"
        raise ReplayMissError(
            f"CASCADE_REPLAY=only forbids asking {self.provider.label}, and {cause}, "
            "or set CASCADE_REPLAY=auto."
        )
