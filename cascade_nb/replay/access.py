"""The access of one run or batch to the replay store, in the mode that the user chose."""

import math
import os
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from cascade_nb.budget.session import ledgers_of, under_all_sessions
from cascade_nb.core.context import current_context
from cascade_nb.core.events import Emit, Notice
from cascade_nb.exceptions import ReplayStoreError, WorkflowConfigurationError
from cascade_nb.replay.records import BatchFunds
from cascade_nb.replay.settings import Replay, live_requests_are_forbidden, mode_of_process
from cascade_nb.replay.store import Entry, Store, StoreUnavailable, store_at

MODES = ("auto", "fresh", "only", "off")
T = TypeVar("T")


def _store_or_recording(path: str | os.PathLike[str]) -> Store:
    from cascade_nb.replay.recording import is_recording, recorded_store

    store = store_at(path)
    return recorded_store(store.path) if not store.is_open and is_recording(store.path) else store


@dataclass(frozen=True)
class StoreAccess:
    store: Store
    mode: str
    #: Entries made before this Unix time are passed over.
    oldest_accepted: float
    #: The user asked for new replies, and `CASCADE_REPLAY=only` went before that.
    fresh_was_overruled: bool = False
    funds: BatchFunds | None = None
    #: Equal for a batch and its re-runs, so that a ledger knows what it has counted for it.
    batch: Hashable = None
    #: The keys of the replies that were handed out, by which a shared one is known.
    delivered: set[str] = field(default_factory=set)

    @classmethod
    def open(cls, replay: Literal[True] | str | os.PathLike[str] | Replay) -> "StoreAccess | None":
        if not isinstance(replay, Replay):
            replay = Replay() if replay is True else Replay(replay)
        mode = replay.mode or mode_of_process()
        if mode not in MODES:
            raise WorkflowConfigurationError(
                f"The replay mode (CASCADE_REPLAY) is {mode!r}. Use one of: {', '.join(MODES)}."
            )
        if mode == "off":
            return None
        store, oldest = (
            _store_or_recording(replay.path),
            math.inf if mode == "fresh" else replay.since,
        )
        if live_requests_are_forbidden():
            return cls(store, "only", 0, fresh_was_overruled=bool(oldest))
        return cls(store, mode, oldest)

    @property
    def replay_only(self) -> bool:
        """A request that has no stored reply is an error."""
        return self.mode == "only"

    def afresh(self) -> "StoreAccess":
        """A copy that asks again for whatever was stored before now, if it may ask at all."""
        if self.replay_only:
            return self
        return replace(self, oldest_accepted=max(self.oldest_accepted, time.time()))

    def for_batch(self, rows: int, identity: Hashable = None) -> "StoreAccess":
        """A copy for a batch that begins now, under the budgets of the current context.

        Its funds include what its earlier runs used, so that all its runs measure the same thing.
        """
        batch, ledgers = (
            (rows, identity),
            ledgers_of(under_all_sessions(current_context()).sessions),
        )
        money = [one.left + one.by_batch[batch] for one in ledgers if not one.is_named]
        return replace(self, funds=BatchFunds(rows, min(money)) if money else None, batch=batch)

    async def recall(self, keys: Sequence[str], read: Callable[[Entry], T], emit: Emit) -> T | None:
        """The entry under the first of these keys that has one."""
        # The store is read even when no entry would be accepted, to find damage before paying.
        found = await self._accepted(self.store.get(keys), emit)
        if not found:
            return None
        self.store.used.add(found[0].key)
        return self._read(found[0], read)

    async def peek(self, keys: Sequence[str], read: Callable[[Entry], T], emit: Emit) -> list[T]:
        """The entries under these keys, which do not count as used."""
        found = await self._accepted(self.store.get(keys), emit)
        return [self._read(entry, read) for entry in found]

    async def recall_or_near(
        self, keys: Sequence[str], step: str, read: Callable[[Entry], T], emit: Emit
    ) -> tuple[T | None, list[T]]:
        """As `recall`; and if that finds nothing, the latest replies to one step of a question."""
        reading = self.store.get_or_at_step(keys, step, self.oldest_accepted)
        found = await self._accepted(reading, emit)
        if found and found[0].key in keys:
            self.store.used.add(found[0].key)
            return self._read(found[0], read), []
        return None, [self._read(entry, read) for entry in found]

    async def keep(
        self,
        key: str,
        kind: str,
        value: Any,
        emit: Emit,
        stands: Callable[[Entry], bool] | None = None,
    ) -> Entry | None:
        """As `Store.put`, but a failure is only a warning."""
        try:
            return await self.store.put(key, kind, value, stands)
        except ReplayStoreError as error:  # What was paid for must still reach the user.
            emit(Notice(str(error), warning=True))
            return None

    async def _accepted(self, reading: Awaitable[list[Entry]], emit: Emit) -> list[Entry]:
        try:
            return [entry for entry in await reading if entry.created >= self.oldest_accepted]
        except StoreUnavailable as error:
            emit(Notice(str(error), warning=True))
            return []

    def _read(self, entry: Entry, read: Callable[[Entry], T]) -> T:
        try:
            return read(entry)
        except (KeyError, TypeError, ValueError) as error:
            raise self.store.damaged(f"an entry cannot be read: {error!r}") from None
