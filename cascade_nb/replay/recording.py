"""A store's entries as a text file, which can be committed beside a notebook."""

import json
import os
import secrets
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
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
    """Add the store's entries to the recording at `path`. What that holds already is kept."""
    entries = [entry for entry in store.entries() if not only_used or entry.key in store.used]
    merged = {entry.key: entry for entry in [*(_read(path) if path.exists() else ()), *entries]}
    header = {"format": _FORMAT, "version": FORMAT_VERSION}
    _replace(path, [header, *(entry._asdict() for entry in merged.values())])
    return len(entries)


def _replace(path: Path, lines: Iterable[object]) -> None:
    """Write beside the file and then rename, so that a kill or a full disk leaves it as it was."""
    target = path.resolve()  # A link stays a link.
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("x", encoding="utf-8", newline="\n") as file:
            file.writelines(json.dumps(line) + "\n" for line in lines)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise ReplayStoreError(
            f"{path} cannot be written ({error.strerror}), and was left as it was."
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()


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
