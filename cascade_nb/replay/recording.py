"""A store's entries as a text file, which can be committed beside a notebook."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from cascade_nb.core import keys
from cascade_nb.core.messages import Message
from cascade_nb.core.secrets import hide_secrets_in
from cascade_nb.core.text import digest
from cascade_nb.exceptions import ReplayStoreError
from cascade_nb.replay import tool_values
from cascade_nb.replay.disk import replace_file
from cascade_nb.replay.outline import Outline
from cascade_nb.replay.records import Record
from cascade_nb.replay.store import FORMAT_VERSION, Entry, Store, StoreUnavailable

_FORMAT = "cascade-nb recording"
#: Other entries, such as approvals, speak of one machine, and are neither exported nor imported.
_SHARED_KINDS = ("reply", "tool", "refusal", "escalation", "certified")


class Exported(NamedTuple):
    #: All that the file holds now.
    entries: list[Entry]
    #: How many of those were in the file before, and did not come from the store.
    kept: int
    #: How many entries were lost in a damaged store.
    unreadable: int


class Imported(NamedTuple):
    added: int
    #: Entries whose keys the store already had.
    known: int


def export_recording(
    store: Store, path: Path, only_used: bool = False, overwrite: bool = False
) -> Exported:
    """Add the store's entries to the recording at `path`, or with `overwrite` replace it.

    With nothing to write, an existing file is left as it is.
    """
    earlier = _read(path) if path.exists() and path.stat().st_size else []
    found, unreadable = store.salvage(set(store.used) if only_used else None)
    new = {}
    for entry in (one for one in found if one.kind in _SHARED_KINDS):
        try:
            new[entry.key] = _shareable(entry, store)
        except (KeyError, TypeError, ValueError):
            unreadable += 1
    if earlier and not new:
        return Exported(earlier, len(earlier), unreadable)
    merged = {} if overwrite else {entry.key: _shareable(entry, store) for entry in earlier}
    entries = list((merged | new).values())
    lines = [{"format": _FORMAT, "version": FORMAT_VERSION}, *(one._asdict() for one in entries)]
    try:
        replace_file(path, map(json.dumps, lines))
    except OSError as error:
        raise ReplayStoreError(
            f"{path} cannot be written ({error.strerror}), so nothing was changed."
        ) from None
    return Exported(entries, len(entries) - len(new), unreadable)


def _shareable(entry: Entry, store: Store) -> Entry:
    """The entry without a model's reasoning, and without what the model did not see."""
    value = entry.value
    if entry.kind == "tool":
        value = tool_values.as_the_model_saw_it(value)
    elif entry.kind == "reply":
        reply = Record.from_entry(entry).reply
        if reply.native and reply.native.origin != keys.WITHHELD:
            turn = Message("assistant", reply.content, reply.tool_calls, native=reply.native)
            # A run may have given the calls other ids, and the later keys rest on those.
            stand_ins = keys.stand_in_for(turn) | store.stand_ins.get(digest(reply.native), {})
            value = value | {"native": [keys.WITHHELD, stand_ins]}
    return entry._replace(value=hide_secrets_in(value))


def import_recording(store: Store, path: Path, overwrite: bool = False) -> Imported:
    entries = _read(path)
    added = store.add(entries, overwrite)
    return Imported(added, len(entries) - added)


def _read(path: Path) -> list[Entry]:
    import pydantic

    try:
        header, *lines = filter(str.strip, path.read_text(encoding="utf-8-sig").split("\n"))
        about = json.loads(header)
        if about["format"] != _FORMAT:
            raise ValueError
        if about["version"] > FORMAT_VERSION:
            raise ReplayStoreError(f"{path} is from a newer release. Upgrade cascade-nb.")
        entries = list(map(pydantic.TypeAdapter(Entry).validate_python, map(json.loads, lines)))
        check_outline = pydantic.TypeAdapter[Outline | None](Outline | None).validate_python
        for entry in entries:  # Once in the store, an entry that cannot be read would damage it.
            if entry.kind == "reply":
                check_outline(Record.from_entry(entry).outline)
            elif entry.kind == "tool":
                tool_values.as_the_model_saw_it(entry.value)
                entry.value.pop("table", None)  # No export has one, and this may be anyone's.
    except OSError as error:
        raise ReplayStoreError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ReplayStoreError(
            f"{path} is not an intact UTF-8 recording. `%cascade replay export FILE` makes one."
        ) from None
    now = time.time()  # An entry dated in the future would outlast --fresh.
    return [
        entry._replace(created=min(entry.created, now))
        for entry in entries
        if entry.kind in _SHARED_KINDS
    ]


def is_recording(path: Path) -> bool:
    """Whether `replay=` names a recording. The content decides, or the name if there is none."""
    try:
        with path.open("rb") as file:
            start = file.read(200)
    except OSError:
        start = b""
    is_named_so = path.suffix == ".jsonl" and not start.startswith(b"SQLite")
    return is_named_so or _FORMAT.encode() in start


class RecordedStore(Store):
    """A recording in the place of a store. It is read into memory, and never written."""

    def __init__(self, path: Path, entries: Iterable[Entry]) -> None:
        super().__init__(path)
        self._memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._check_format(self._memory)
        self.add(entries, overwrite=True)

    def _connect(self) -> sqlite3.Connection:
        return self._memory

    async def put(self, key: str, kind: str, value: Any, *_: Any) -> Entry | None:
        if kind == "refusal":  # Nothing was paid for it.
            return None
        raise StoreUnavailable(
            f"{self.path.name} lacks some of this run, and a recording is only read, so the new "
            "part is not kept. Export it again, or set CASCADE_REPLAY=only to make this an error."
        )


_recorded: dict[tuple[int, Path], tuple[object, RecordedStore]] = {}
_recorded_lock = threading.Lock()


def recorded_store(path: Path) -> Store:
    """This process's store for a recording, which is read again whenever the file changes."""
    try:
        about = path.stat()
    except OSError as error:
        raise ReplayStoreError(
            f"The recording {path} cannot be read: {error.strerror}. Make it with "
            "`%cascade replay export`, or name a .sqlite file to store new replies."
        ) from None
    key, version = (os.getpid(), path), (about.st_ino, about.st_mtime_ns, about.st_size)
    with _recorded_lock:
        if key not in _recorded or _recorded[key][0] != version:
            _recorded[key] = version, RecordedStore(path, _read(path))
        return _recorded[key][1]
