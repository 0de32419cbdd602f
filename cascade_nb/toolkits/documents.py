"""`read_document`: the text of files under one folder."""

import functools
import io
import json
import logging
import os
from pathlib import Path

from cascade_nb.core.text import cut_middle, one_line, suggestion
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.paging import PART_PARAMETER, part_of
from cascade_nb.tools.definition import Tool, ToolConfig

MAX_FILE_BYTES = 20_000_000
MAX_CELL_OUTPUT_CHARS = 2_000
_SAVE_AS_UTF8 = "If it is text, save it as UTF-8 (in Excel, 'CSV UTF-8')."
_EXPORT_AS = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet", ".feather"), "CSV"),
    **dict.fromkeys((".docx", ".doc", ".odt", ".pptx", ".ppt"), "PDF"),
}


def document_tool(root: str | os.PathLike[str]) -> Tool:
    folder = Path(root).expanduser().resolve()
    if not folder.is_dir():
        raise ToolConfigurationError(f"root={os.fspath(root)!r} is not a folder. Name one.")

    def read_document(path: str, part: int = 1) -> str:
        try:
            return part_of(_read(_locate(folder, path), path), part)
        except OSError as error:  # Its own text would hold the absolute path.
            raise ValueError(f"{one_line(path, 200)!r} cannot be read: {error.strerror}.") from None

    return ToolConfig(
        "read_document",
        "Read a text, CSV, PDF or notebook file, or list a folder ('.' is the top one).",
        {"path": {"type": "string", "description": "Relative path"}, "part": PART_PARAMETER},
        read_document,
    )


def _locate(root: Path, path: str) -> Path:
    shown = repr(one_line(path, 200))
    if "\0" in path:
        raise ValueError(f"{shown} is not a path.")
    target = Path(os.path.realpath(root / path))
    if not target.is_relative_to(root):
        raise ValueError(f"{shown} is outside the folder that may be read. List it with '.'.")
    if any(name.startswith(".") for name in target.relative_to(root).parts):
        raise ValueError(f"{shown} is hidden. Names that start with a dot are not read.")
    # realpath gives up at a loop of links and leaves later links unresolved.
    if Path(os.path.realpath(target)) != target:
        raise ValueError(f"{shown} leads through a loop of links.")
    try:
        target.stat()
    except (FileNotFoundError, NotADirectoryError):
        nearby = _visible(target.parent) if target.parent.is_dir() else []
        hint = suggestion(target.name, nearby) or " List the files with '.'."
        raise ValueError(f"{shown} does not exist.{hint}") from None
    return target


def _visible(folder: Path) -> list[str]:
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return sorted(entry.name + "/" * entry.is_dir() for entry in entries)


def _read(file: Path, name: str) -> str:
    if file.is_dir():
        return "\n".join(_visible(file)) or "The folder is empty."
    if not file.is_file():  # Opening a pipe or a device could block for ever.
        raise ValueError(f"{name!r} is not a regular file.")
    if (size := file.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(
            f"{name!r} is {size:,} bytes, over the limit of {MAX_FILE_BYTES // 10**6} MB. "
            "Split it, or load a table with pandas and use data_tools."
        )
    suffix = file.suffix.lower()
    if suffix in _EXPORT_AS:
        raise ValueError(f"{suffix} files are not read. Export {name!r} as {_EXPORT_AS[suffix]}.")
    if suffix == ".pdf":
        return _pdf_text(file.read_bytes(), name)
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{name!r} is not UTF-8 text. {_SAVE_AS_UTF8}") from None
    if "\0" in text:
        raise ValueError(
            f"{name!r} holds NUL bytes, as binary and UTF-16 files do. {_SAVE_AS_UTF8}"
        )
    return (_notebook_text(text, name) if suffix == ".ipynb" else text) or "The file is empty."


@functools.lru_cache(maxsize=1)  # A long PDF is asked for once a part.
def _pdf_text(data: bytes, name: str) -> str:
    import pypdf

    # Without a handler, pypdf's notes on each repair would be printed.
    if not (log := logging.getLogger("pypdf")).handlers:
        log.addHandler(logging.NullHandler())
    try:
        pages = [page.extract_text().strip() for page in pypdf.PdfReader(io.BytesIO(data)).pages]
    except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError):
        raise ValueError(f"{name!r} is encrypted. Save a copy with no password.") from None
    except Exception as error:  # A damaged file raises errors of every type.
        raise ValueError(f"{name!r} is not a readable PDF ({one_line(str(error), 100)}).") from None
    if not any(pages):
        raise ValueError(f"{name!r} holds no text. If it is a scan, run OCR on it first.")
    return "\n\n".join(
        f"[Page {number}]\n{text or '(no text)'}" for number, text in enumerate(pages, 1)
    )


def _notebook_text(text: str, name: str) -> str:
    blocks = []
    try:
        for number, cell in enumerate(json.loads(text)["cells"], 1):
            blocks.append(f"[Cell {number}, {cell['cell_type']}]\n{''.join(cell['source'])}")
            for output in cell.get("outputs", ()):
                if "ename" in output:
                    shown = f"{output['ename']}: {output['evalue']}"
                else:
                    shown = output.get("text") or output.get("data", {}).get("text/plain", "")
                if shown := "".join(shown).rstrip():
                    blocks.append(f"[Output]\n{cut_middle(shown, MAX_CELL_OUTPUT_CHARS)}")
    except json.JSONDecodeError as error:
        raise ValueError(f"{name!r} is damaged: it is not valid JSON ({error}).") from None
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError(
            f"{name!r} is not a notebook of format 4. Open and save it in Jupyter."
        ) from None
    return "\n\n".join(blocks)
