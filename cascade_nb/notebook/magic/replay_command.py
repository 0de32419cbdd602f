"""`%cascade replay`."""

from pathlib import Path

from cascade_nb.core.text import counted
from cascade_nb.notebook.magic.subcommands import usage_error
from cascade_nb.replay import why
from cascade_nb.replay.recording import export_recording, import_recording
from cascade_nb.replay.store import store_at


def replay_command(store_path: Path, words: list[str]) -> str:
    store = store_at(store_path)
    flags = {word for word in words if word.startswith("--")}
    match [word for word in words if word not in flags]:
        case [] if not flags:
            counts = store.counts() if store.path.exists() else {}
            replies, results = counts.get("reply", 0), counted(counts.get("tool", 0), "tool result")
            return f"{store.path}: {replies:,} repl{'y' if replies == 1 else 'ies'}, {results}."
        case ["why"] if not flags:
            return _why()
        case ["clear"] if not flags:
            store.clear()
            why.last_miss = None
            return "The replay store is empty."
        case ["export", file] if flags <= {"--used"}:
            written = export_recording(store, Path(file).expanduser(), only_used=bool(flags))
            return f"Wrote {_entries(written)} to {file}."
        case ["import", file] if flags <= {"--overwrite"}:
            added, known = import_recording(store, Path(file).expanduser(), overwrite=bool(flags))
            verb = "overwrote" if flags else "kept"
            return f"Added {_entries(added)} from {file}, and {verb} {known:,} that the store had."
    raise usage_error("replay")


def _why() -> str:
    if (miss := why.last_miss) is None:
        return "No run that uses the replay store has missed it yet."
    return f"Not replayed from {miss.outline.model}: {miss.in_full()}."


def _entries(count: int) -> str:
    return f"{count:,} entr{'y' if count == 1 else 'ies'}"
