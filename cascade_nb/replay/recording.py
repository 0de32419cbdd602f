"""A store's entries as a text file, which can be committed beside a notebook."""

import json
from pathlib import Path

from cascade_nb.exceptions import ReplayStoreError
from cascade_nb.replay.store import FORMAT_VERSION, Entry, Store

_FORMAT = "cascade-nb recording"


def export_recording(store: Store, path: Path) -> int:
    entries = store.entries()
    lines = [{"format": _FORMAT, "version": FORMAT_VERSION}, *(e._asdict() for e in entries)]
    try:
        if path.exists():
            _read(path)  # Only a recording is ever overwritten.
        path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    except OSError as error:
        raise ReplayStoreError(f"{path} cannot be written: {error.strerror}.") from None
    return len(entries)


def import_recording(store: Store, path: Path) -> int:
    entries = _read(path)
    store.add(entries)
    return len(entries)


def _read(path: Path) -> list[Entry]:
    import pydantic

    try:
        header, *lines = filter(str.strip, path.read_text(encoding="utf-8-sig").split("\n"))
        about = json.loads(header)
        if about["format"] != _FORMAT:
            raise ValueError
        if about["version"] > FORMAT_VERSION:
            raise ReplayStoreError(f"{path} is from a newer release. Upgrade cascade-nb.")
        return list(map(pydantic.TypeAdapter(Entry).validate_python, map(json.loads, lines)))
    except OSError as error:
        raise ReplayStoreError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, KeyError):
        raise ReplayStoreError(
            f"{path} is not an intact UTF-8 recording. `%cascade replay export FILE` makes one."
        ) from None
