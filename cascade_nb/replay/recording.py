"""A store's entries as a text file, which can be committed beside a notebook."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from cascade_nb.exceptions import ReplayStoreError
from cascade_nb.replay.outline import Outline
from cascade_nb.replay.records import Record
from cascade_nb.replay.store import FORMAT_VERSION, Entry, Store

_FORMAT = "cascade-nb recording"


class Imported(NamedTuple):
    added: int
    #: Entries whose keys the store already had.
    known: int


def export_recording(store: Store, path: Path, only_used: bool = False) -> int:
    entries = [entry for entry in store.entries() if not only_used or entry.key in store.used]
    lines = [{"format": _FORMAT, "version": FORMAT_VERSION}, *(e._asdict() for e in entries)]
    try:
        if path.exists():
            _read(path)  # Only a recording is ever overwritten.
        path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    except OSError as error:
        raise ReplayStoreError(f"{path} cannot be written: {error.strerror}.") from None
    return len(entries)


def import_recording(store: Store, path: Path, overwrite: bool = False) -> Imported:
    now = time.time()  # An entry dated in the future would outlast --fresh.
    entries = [entry._replace(created=min(entry.created, now)) for entry in _read(path)]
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
        return entries
    except OSError as error:
        raise ReplayStoreError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, KeyError):
        raise ReplayStoreError(
            f"{path} is not an intact UTF-8 recording. `%cascade replay export FILE` makes one."
        ) from None
