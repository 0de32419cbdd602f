"""One run's access to the replay store, in the mode that the user chose."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from cascade_nb.core.events import Emit, Notice
from cascade_nb.exceptions import ReplayStoreError, WorkflowConfigurationError
from cascade_nb.replay.store import FILE_NAME, FOLDER_NAME, Entry, Store, StoreUnavailable, store_at

MODES = ("auto", "fresh", "only", "off")
T = TypeVar("T")


@dataclass(frozen=True)
class Replay:
    """Where replies are stored. `mode` overrides `CASCADE_REPLAY`.

    Entries made before `since`, a Unix time, are asked again and overwritten.
    """

    path: str | os.PathLike[str] = Path(FOLDER_NAME, FILE_NAME)
    mode: str | None = None
    since: float = 0


@dataclass(frozen=True)
class StoreAccess:
    store: Store
    mode: str
    since: float

    @classmethod
    def open(cls, replay: bool | str | os.PathLike[str] | Replay | None) -> "StoreAccess | None":
        if not replay:
            return None
        if not isinstance(replay, Replay):
            replay = Replay() if replay is True else Replay(replay)
        mode = replay.mode or os.environ.get("CASCADE_REPLAY", "").strip().lower() or "auto"
        if mode not in MODES:
            raise WorkflowConfigurationError(
                f"The replay mode (CASCADE_REPLAY) is {mode!r}. Use one of: {', '.join(MODES)}."
            )
        since = math.inf if mode == "fresh" else replay.since
        return None if mode == "off" else cls(store_at(replay.path), mode, since)

    async def recall(self, key: str, read: Callable[[Entry], T], emit: Emit) -> T | None:
        try:
            entry = await self.store.get(key)  # Also when fresh, to find damage before paying.
        except StoreUnavailable as error:
            emit(Notice(str(error), warning=True))
            return None
        try:
            return read(entry) if entry and entry.created >= self.since else None
        except (KeyError, TypeError, ValueError) as error:
            raise self.store.damaged(f"an entry cannot be read: {error!r}") from None

    async def keep(self, key: str, kind: str, value: Any, emit: Emit) -> None:
        try:
            await self.store.put(key, kind, value)
        except ReplayStoreError as error:  # What was paid for must still reach the user.
            emit(Notice(str(error), warning=True))
