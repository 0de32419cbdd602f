"""Trying again after a passing failure. It sits outside the budget, so each try is reserved."""

import asyncio
import itertools
import random
from dataclasses import dataclass

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import Responder
from cascade_nb.exceptions import ProviderExecutionError

FIRST_DELAY_SECONDS = 0.5
LONGEST_BACK_OFF_SECONDS = 8.0
LONGEST_WAIT_SECONDS = 120.0
_jitter = random.Random()  # The user's seeded generator is not ours to advance.


def delay_after(error: ProviderExecutionError, earlier_failures: int) -> float:
    if error.retry_after is not None:
        return error.retry_after
    back_off = FIRST_DELAY_SECONDS * 2.0 ** min(earlier_failures, 20)
    return min(back_off, LONGEST_BACK_OFF_SECONDS) * _jitter.uniform(0.75, 1)


@dataclass
class Retrying:
    inner: Responder
    retries: int
    outlasts_rate_limits: bool = True

    async def complete(self, request: Request, context: RunContext) -> Reply:
        failures = itertools.count()
        while True:
            try:
                return await self.inner.complete(request, context)
            except ProviderExecutionError as error:
                if not error.retryable:
                    raise
                delay = delay_after(error, earlier := next(failures))
                if delay > LONGEST_WAIT_SECONDS:
                    error.args = (f"{error} It asks for a wait of {delay:,.0f} s; try again then.",)
                    raise
                if earlier >= self.retries:
                    if earlier:
                        error.args = (f"{error} It failed {earlier + 1} times; try again later.",)
                    raise
                context.emit(Notice(f"{error} Trying again in {delay:.1f} s."))
            await asyncio.sleep(delay)
