"""Trying again after a passing failure. It sits outside the budget, so each try is reserved."""

import asyncio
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
#: Rate limits are counted by the minute, so a 429 is tried again for a little longer than that.
RATE_LIMIT_SECONDS = 65.0
#: The back-off alone reaches that time within this many tries.
_MOST_RATE_LIMITS = 14
_jitter = random.Random()  # The user's seeded generator is not ours to advance.


def delay_after(error: ProviderExecutionError, earlier_failures: int) -> float:
    """The back-off, or the wait that the server names if that is longer."""
    back_off = FIRST_DELAY_SECONDS * 2.0 ** min(earlier_failures, 20)
    back_off = min(back_off, LONGEST_BACK_OFF_SECONDS) * _jitter.uniform(0.75, 1)
    return max(back_off, error.retry_after or 0)


@dataclass
class Retrying:
    inner: Responder
    retries: int
    #: False where another model can answer instead.
    outlasts_rate_limits: bool = True

    async def complete(self, request: Request, context: RunContext) -> Reply:
        failures, waited = 0, 0.0
        # The failures that count against `retries`.
        strikes = 0
        while True:
            try:
                return await self.inner.complete(request, context)
            except ProviderExecutionError as error:
                if not error.retryable:
                    raise
                delay = delay_after(error, failures)
                if delay > LONGEST_WAIT_SECONDS:
                    error.args = (f"{error} It asks for a wait of {delay:,.0f} s; try again then.",)
                    raise
                is_limited = self._waits_out(error)
                if is_limited:
                    is_long = waited >= RATE_LIMIT_SECONDS or failures >= _MOST_RATE_LIMITS
                    gives_up = is_long and failures >= self.retries
                else:
                    gives_up, strikes = strikes >= self.retries, strikes + 1
                if gives_up:
                    if failures:
                        error.args = (f"{error} It failed {failures + 1} times; try again later.",)
                    raise
                if is_limited and failures == self.retries:
                    text = "A rate limit was met. A run waits for up to a minute for one to pass."
                    context.emit(Notice(text, warning=True))
                context.emit(Notice(f"{error} Trying again in {delay:.1f} s."))
            failures, waited = failures + 1, waited + delay
            await asyncio.sleep(delay)

    def _waits_out(self, error: ProviderExecutionError) -> bool:
        is_free_limit = error.status_code == 429 and not error.billable
        return is_free_limit and self.outlasts_rate_limits and self.retries > 0
