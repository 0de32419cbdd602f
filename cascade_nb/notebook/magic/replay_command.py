"""`%cascade replay`."""

from pathlib import Path

from cascade_nb.core.text import counted
from cascade_nb.notebook.magic.subcommands import usage_error
from cascade_nb.replay.recording import export_recording, import_recording
from cascade_nb.replay.store import store_at


def replay_command(store_path: Path, words: list[str]) -> str:
    store = store_at(store_path)
    match words:
        case []:
            counts = store.counts() if store.path.exists() else {}
            replies, results = counts.get("reply", 0), counted(counts.get("tool", 0), "tool result")
            return f"{store.path}: {replies:,} repl{'y' if replies == 1 else 'ies'}, {results}."
        case ["clear"]:
            store.clear()
            return "The replay store is empty."
        case ["export", file]:
            return f"Wrote {export_recording(store, Path(file)):,} entries to {file}."
        case ["import", file]:
            import_recording(store, Path(file))
            return f"The replies recorded in {file} will be replayed."
    raise usage_error("replay")
