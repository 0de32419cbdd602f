"""`read_documents`: files as a frame with a row for each page."""

import glob
import itertools
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from cascade_nb.core.text import counted, one_line
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.toolkits.documents.folder import Found, files_under, is_clutter
from cascade_nb.toolkits.documents.pages import Page, read_pages
from cascade_nb.toolkits.extras import require

if TYPE_CHECKING:
    import pandas as pd

_FILES_NAMED = 5


def read_documents(path: str | os.PathLike[str]) -> "pd.DataFrame":
    """Read PDF, Word, HTML, Markdown and text files into a frame that is ready for `map`.

    Text that has no pages comes in parts of up to 4,000 characters, which are numbered as pages.
    A file or a page that cannot be read is a row with an `error`, and a warning names its file.

    Args:
        path: A file, a folder, which is read at any depth, or a glob such as `papers/**/*.pdf`.

    Returns:
        A pandas frame of `file`, `page`, `text` and `error`, in the order of the files' names.

    Example:
        ```python
        import tempfile
        from pathlib import Path

        from cascade_nb import read_documents

        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "lease.txt").write_text("The rent is 900.")
            pages = read_documents(folder)
        assert pages.values.tolist() == [["lease.txt", 1, "The rent is 900.", None]]
        ```
    """
    require("read_documents", "documents", "pandas")
    import pandas as pd

    rows = [
        (file.name, *page)
        for file in sorted(set(_find(path)))
        for page in ([Page(None, None, file.error)] if file.error else read_pages(Path(file.path)))
    ]
    if not rows:
        raise WorkflowConfigurationError(
            f"No file was found at {os.fspath(path)!r}. Name a file, a folder or a glob; "
            f"a relative path starts from {Path.cwd()}."
        )
    frame = pd.DataFrame(rows, columns=["file", "page", "text", "error"], dtype=object)
    if failed := [name for name, _, _, error in rows if error]:
        names = [one_line(name, 80) for name in dict.fromkeys(failed)]
        listed = ", ".join(names[:_FILES_NAMED]) + ", …" * (len(names) > _FILES_NAMED)
        warnings.warn(
            f"{len(failed):,} of {counted(len(rows), 'row')} could not be read in full ({listed}). "
            "The column `error` says why.",
            RuntimeWarning,
            stacklevel=2,
        )
    return frame.astype({"file": str, "page": "Int64"})


def _find(given: str | os.PathLike[str]) -> list[Found]:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given):
        raise WorkflowConfigurationError(
            f"read_documents takes one path to a file, a folder or a glob, not {given!r:.80}."
        )
    path = Path(given).expanduser()
    if os.path.isdir(path):
        return list(files_under(path, confined=False))
    if os.path.lexists(path):
        return [Found(path.name, str(path))]
    # The folders that exist are taken as written, since a name may hold brackets.
    top = next(itertools.chain(filter(os.path.isdir, path.parents), [Path()]))
    found = []
    for name in map(Path, glob.glob(str(path.relative_to(top)), root_dir=top, recursive=True)):
        if (top / name).is_dir():
            inside = files_under(top / name, confined=False)
            found += [one._replace(name=f"{name.as_posix()}/{one.name}") for one in inside]
        elif not is_clutter(name.name):
            found.append(Found(name.as_posix(), str(top / name)))
    return found
