"""Writing files so that a kill or a full disk loses nothing, and keeping a store out of git."""

import os
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_HEADING = "# Stored replies can be private.\n"


def replace_file(path: Path, lines: Iterable[str]) -> None:
    """Write beside the file and then rename, so that it is always the old one or the new one."""
    target = path.resolve()  # A link stays a link.
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("x", encoding="utf-8", newline="\n") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode & 0o7777)
            file.writelines(f"{line}\n" for line in lines)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()


def make_folder_for(store: Path, is_ours: bool) -> None:
    """A folder that is new or ours gets a `.gitignore`, which also holds after a `git init`."""
    folder, is_new = store.parent, not store.parent.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if is_ours:
        _add_rules(folder / ".gitignore", ["*"])
    elif is_new:
        _add_rules(folder / ".gitignore", _rules_for(store.name))


def hide_from_git(store: Path) -> None:
    """Add the store to its repository's local exclusions, which change no file of the user's."""
    root = next((folder for folder in store.parents if (folder / ".git").exists()), None)
    if root is None:
        return
    with suppress(OSError):  # A repository that cannot be written takes no commit either.
        git = root / ".git"
        if git.is_file():  # In a worktree or a submodule, it names the real folder.
            git = root / git.read_text("utf-8").removeprefix("gitdir:").strip()
        if (git / "commondir").exists():
            git /= (git / "commondir").read_text("utf-8").strip()
        own = store.parent / ".gitignore"
        if not (own.exists() and {"*", _rules_for(store.name)[0]} & _lines(own)):
            (git / "info").mkdir(exist_ok=True)
            _add_rules(git / "info" / "exclude", _rules_for(store.relative_to(root).as_posix()))


def _rules_for(name: str) -> list[str]:
    escaped = re.sub(r"[][*?\\ ]", r"\\\g<0>", name)
    return [f"/{escaped}{ending}" for ending in ("", "-journal", "-waiting/")]


def _lines(file: Path) -> set[str]:
    return set(file.read_text("utf-8", errors="replace").splitlines())


def _add_rules(file: Path, rules: list[str]) -> None:
    if not (is_there := file.exists()) or rules[0] not in _lines(file):
        with file.open("a", encoding="utf-8") as opened:
            opened.write("\n" * is_there + _HEADING + "".join(f"{rule}\n" for rule in rules))
