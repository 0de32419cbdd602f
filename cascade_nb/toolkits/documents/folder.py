"""Finding the documents in a folder, and keeping a tool inside it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from cascade_nb.core.text import one_line, suggestion
from cascade_nb.exceptions import ToolConfigurationError


class Found(NamedTuple):
    #: The path from the top folder, with forward slashes.
    name: str
    path: str
    #: Why it is not to be read.
    error: str | None = None


def existing_folder(given: str | os.PathLike[str], argument: str) -> Path:
    folder = Path(given).expanduser().resolve()
    if not folder.is_dir():
        raise ToolConfigurationError(f"{argument}={os.fspath(given)!r} is not a folder. Name one.")
    return folder


def is_clutter(name: str) -> bool:
    """Whether it is hidden, or one of the files that Word and Windows leave beside documents."""
    return name.startswith((".", "~$")) or name.lower() in ("thumbs.db", "desktop.ini")


def files_under(root: Path, confined: bool) -> Iterator[Found]:
    """Every file at any depth. If `confined`, a link must lead where a tool may read."""
    pending, visited = [("", str(root))], {os.path.realpath(root)}
    while pending:
        prefix, folder = pending.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            yield Found(prefix or ".", folder, f"The folder cannot be read: {error.strerror}.")
            continue
        for entry in (entry for entry in entries if not is_clutter(entry.name)):
            # A name that is not valid Unicode cannot be held in a frame or sent to a model.
            name = prefix + entry.name.encode(errors="replace").decode()
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(entry) if is_link else entry.is_dir()
            try:
                if confined and (is_link or is_folder):  # Windows' junctions pass for folders.
                    locate(root, os.path.relpath(entry.path, root))
            except (ValueError, OSError):
                yield Found(name, entry.path, "The link leads to no visible file in the folder.")
                continue
            if not is_folder:
                yield Found(name, entry.path)
            elif (real := os.path.realpath(entry)) not in visited:
                visited.add(real)
                pending.append((f"{name}/", entry.path))


def locate(root: Path, path: str, can_list: bool = True) -> Path:
    """The real file that a model named, if it is a visible one inside the folder."""
    shown = repr(one_line(path, 200))
    if "\0" in path:
        raise ValueError(f"{shown} is not a path.")
    target = Path(os.path.realpath(root / path))
    if not target.is_relative_to(root):
        advice = " List it with '.'." * can_list
        raise ValueError(f"{shown} is outside the folder that may be read.{advice}")
    if any(name.startswith(".") for name in target.relative_to(root).parts):
        raise ValueError(f"{shown} is hidden. Names that start with a dot are not read.")
    # realpath gives up at a loop of links and leaves later links unresolved.
    if Path(os.path.realpath(target)) != target:
        raise ValueError(f"{shown} leads through a loop of links.")
    try:
        target.stat()
    except (FileNotFoundError, NotADirectoryError):
        nearby = visible(target.parent) if target.parent.is_dir() else []
        # A Mac may save é as two characters, which a model cannot tell from one.
        same = (one for one in nearby if normalize("NFC", one) == normalize("NFC", target.name))
        if (name := next(same, target.name)) != target.name:
            return locate(root, str(target.with_name(name)), can_list)
        hint = suggestion(target.name, nearby) or " List the files with '.'." * can_list
        raise ValueError(f"{shown} does not exist.{hint}") from None
    return target


def visible(folder: Path) -> list[str]:
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return sorted(entry.name + "/" * entry.is_dir() for entry in entries)
