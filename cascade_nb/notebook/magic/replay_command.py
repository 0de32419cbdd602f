"""`%cascade replay`."""

from collections import Counter
from pathlib import Path

from cascade_nb.core.text import counted, printable
from cascade_nb.notebook.magic.subcommands import usage_error
from cascade_nb.replay import why
from cascade_nb.replay.recording import Exported, export_recording, import_recording
from cascade_nb.replay.store import Entry, store_at


def replay_command(store_path: Path, words: list[str]) -> str:
    store = store_at(store_path)
    flags = {word for word in words if word.startswith("--")}
    match [word for word in words if word not in flags]:
        case [] if not flags:
            counts = store.counts() if store.path.exists() else {}
            replies, results = counts.get("reply", 0), counted(counts.get("tool", 0), "tool result")
            return f"{store.path}: {_replies(replies)}, {results}."
        case ["why"] if not flags:
            return _why()
        case ["clear"] if not flags:
            store.clear()
            why.last_miss = None
            return "The replay store is empty."
        case ["export", file] if flags <= {"--used", "--overwrite"} or flags <= {
            "--all",
            "--overwrite",
        }:
            path, only_used = Path(file).expanduser(), "--all" not in flags
            exported = export_recording(store, path, only_used, "--overwrite" in flags)
            return _about_export(exported, file, only_used)
        case ["import", file] if flags <= {"--overwrite"}:
            added, known = import_recording(store, Path(file).expanduser(), overwrite=bool(flags))
            verb = "overwrote" if flags else "kept"
            return f"Added {_entries(added)} from {file}, and {verb} {known:,} that the store had."
    raise usage_error("replay")


def _about_export(exported: Exported, file: str, only_used: bool) -> str:
    entries, kept, unreadable = exported
    if written := len(entries) - kept:
        source = (
            "what this kernel has used" if only_used else "the whole store, from every notebook"
        )
        lines = [f"Wrote {_entries(written)} to {file}: {source}."]
    elif only_used:
        lines = [f"Nothing was added to {file}, since this kernel has used no replies yet."]
        lines.append("Run the cells first, or export the whole store with --all.")
    else:
        lines = [f"Nothing was added to {file}, since the store has nothing to export."]
    if kept:
        remedy = " --overwrite drops them." if written else ""
        lines.append(f"It keeps {_entries(kept)} from before.{remedy}")
    if written:
        lines.append(f"It holds {_contents(entries)}.")
        lines.append("It holds no prompts or reasoning, but a reply may quote your data.")
    if unreadable:
        lines.append(f"The store is damaged, and {_entries(unreadable)} could not be read.")
    return "\n".join(lines)


def _contents(entries: list[Entry]) -> str:
    kinds = Counter(entry.kind for entry in entries)
    models = sorted({str(entry.value["model"]) for entry in entries if entry.kind == "reply"})
    replies, results = kinds.pop("reply", 0), kinds.pop("tool", 0)
    is_certified = kinds.pop("certified", 0)
    parts = [
        replies and f"{_replies(replies)} from {printable(', '.join(models))}",
        results and f"{counted(results, 'cached tool result')}, as the model saw them",
        is_certified and "the labels and audits of --agree",
        kinds and f"{counted(kinds.total(), 'note')} of a failed or refused request",
    ]
    return "; ".join(str(part) for part in parts if part)


def _replies(count: int) -> str:
    return f"{count:,} repl{'y' if count == 1 else 'ies'}"


def _why() -> str:
    if (miss := why.last_miss) is None:
        return "No run that uses the replay store has missed it yet."
    return f"Not replayed from {miss.outline.model}: {miss.in_full()}."


def _entries(count: int) -> str:
    return f"{count:,} entr{'y' if count == 1 else 'ies'}"
