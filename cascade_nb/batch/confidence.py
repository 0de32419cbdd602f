"""Asking how sure a model is, for `details=`, without changing what replays."""

from dataclasses import replace
from typing import Any

from cascade_nb.core.context import RunContext
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import Provider
from cascade_nb.exceptions import ProviderExecutionError


class AskingConfidence:
    """A provider that asks for log-probabilities, below the layer that makes the replay key.

    They do not change the reply, so turning `details` on must not pay for finished rows again.
    """

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._is_refused = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    async def complete(self, request: Request, context: RunContext) -> Reply:
        if not self._is_refused:
            try:
                return await self._provider.complete(replace(request, logprobs=True), context)
            except ProviderExecutionError as error:
                if error.billable or "logprobs" not in str(error).lower():
                    raise
                self._is_refused = True
        return await self._provider.complete(request, context)
