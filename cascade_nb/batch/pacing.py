"""How a batch meets failures: telling one bad row from an outage, and pausing for the latter."""

import asyncio
import math
import time
from collections import Counter
from typing import Literal

from cascade_nb.batch.stage import Index
from cascade_nb.exceptions import ProviderAccessError, ProviderExecutionError
from cascade_nb.layers.retry import delay_after

#: How long a batch waits for a service that answers nobody.
PATIENCE_SECONDS = 300.0
#: How long it waits when only failing rows are left, since those rows may be the cause.
LAST_ROWS_SECONDS = 60.0
#: The batch ends if this many rows are refused in the same words before any is accepted.
SAME_REFUSALS = 10
#: A 403 can be about the key, or about one row's text. This many in a row end the batch.
FORBIDDEN_IN_A_ROW = 3
_SERVICE_STATUSES = (408, 429, 502, 503, 504, 529)


class Pacer:
    def __init__(self, retries: int) -> None:
        self._retries = retries
        self._successes = 0
        self._any_accepted = False
        self._resume_at = 0.0
        self._pauses = 0
        self._failing_since: float | None = None
        self._failing_rows: set[Index] = set()
        self._strikes: Counter[Index] = Counter()
        self._successes_at_failure: dict[Index, int] = {}
        self._refusals: dict[str, int] = {}
        self._forbidden = 0
        self._failures_since_replay = math.inf

    @property
    def is_replaying(self) -> bool:
        """The next new row is probably stored, and need not wait for the service."""
        return self._failures_since_replay < 2

    @property
    def pause_left(self) -> float:
        return max(0.0, self._resume_at - time.monotonic())

    @property
    def failing_for(self) -> float:
        """The seconds since the service last answered anybody, once it has begun to fail."""
        return time.monotonic() - self._failing_since if self._failing_since else 0.0

    async def wait(self, deadline: float | None) -> None:
        while (left := min(self._resume_at, deadline or math.inf) - time.monotonic()) > 0:
            await asyncio.sleep(left)

    def succeeded(self, live: bool) -> None:
        self._any_accepted, self._forbidden = True, 0
        self._failures_since_replay = math.inf if live else 0
        if not live:  # A stored reply says nothing of the service.
            return
        self._successes += 1
        self._pauses, self._failing_since = 0, None
        self._failing_rows.clear()

    def failed(
        self, row: Index, error: ProviderExecutionError, rows_untried: bool
    ) -> Literal["retry", "fail row", "end batch"]:
        if not error.retryable:
            return "end batch" if self._is_general(error) else "fail row"

        self._failures_since_replay += 1
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        self._failing_rows.add(row)
        never_connected = error.status_code is None and not error.billable
        is_service = never_connected or error.status_code in _SERVICE_STATUSES
        others_succeed = self._successes_at_failure.get(row) not in (None, self._successes)
        self._successes_at_failure[row] = self._successes
        # The row is to blame if others get through meanwhile, or if nothing else can tell.
        if error.status_code != 429 and (others_succeed or not (is_service or rows_untried)):
            self._strikes[row] += 1
            if self._strikes[row] >= max(self._retries, 1) + (not others_succeed):
                return "fail row"
        delay = delay_after(error, self._pauses)
        waited = now + delay - self._failing_since
        only_these_fail = self._any_accepted and not rows_untried and error.status_code != 429
        if only_these_fail and not never_connected and waited > LAST_ROWS_SECONDS:
            return "fail row"
        if waited > PATIENCE_SECONDS:
            return "end batch"
        if is_service or len(self._failing_rows) > 1 or not rows_untried:
            self._pauses += not self.pause_left
            self._resume_at = max(self._resume_at, now + delay)
        return "retry"

    def _is_general(self, refusal: ProviderExecutionError) -> bool:
        if isinstance(refusal, ProviderAccessError):
            self._forbidden += 1
            return refusal.status_code != 403 or self._forbidden >= FORBIDDEN_IN_A_ROW
        if self._any_accepted or type(refusal) is not ProviderExecutionError:
            return False
        count = self._refusals[str(refusal)] = self._refusals.get(str(refusal), 0) + 1
        return count >= SAME_REFUSALS
