"""`read_document`: the text of files under one folder."""

import functools
import json
import os
from pathlib import Path

from cascade_nb.core.pdf import LockedPdf, open_pdf, page_text
from cascade_nb.core.text import cut_middle, one_line
from cascade_nb.toolkits.documents.folder import existing_folder, locate, visible
from cascade_nb.toolkits.documents.pages import MAX_TEXT_BYTES, text_of
from cascade_nb.toolkits.paging import PART_PARAMETER, part_of
from cascade_nb.tools.definition import Tool, ToolConfig

MAX_CELL_OUTPUT_CHARS = 2_000
_EXPORT_AS = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet", ".feather"), "CSV"),
    **dict.fromkeys((".doc", ".odt", ".pptx", ".ppt"), "PDF"),
}


def document_tool(root: str | os.PathLike[str]) -> Tool:
    folder = existing_folder(root, "root")

    def read_document(path: str, part: int = 1) -> str:
        try:
            return part_of(_read(locate(folder, path), path), part)
        except OSError as error:  # Its own text would hold the absolute path.
            raise ValueError(f"{one_line(path, 200)!r} cannot be read: {error.strerror}.") from None

    return ToolConfig(
        "read_document",
        "Read a text, CSV, PDF or notebook file, or list a folder ('.' is the top one).",
        {"path": {"type": "string", "description": "Relative path"}, "part": PART_PARAMETER},
        read_document,
    )


def _read(file: Path, name: str) -> str:
    if file.is_dir():
        return "\n".join(visible(file)) or "The folder is empty."
    if not file.is_file():  # Opening a pipe or a device could block for ever.
        raise ValueError(f"{name!r} is not a regular file.")
    if (size := file.stat().st_size) > MAX_TEXT_BYTES:
        raise ValueError(
            f"{name!r} is {size:,} bytes, over the limit of {MAX_TEXT_BYTES // 10**6} MB. "
            "Split it, or load a table with pandas and use data_tools."
        )
    suffix = file.suffix.lower()
    if suffix in _EXPORT_AS:
        raise ValueError(f"{suffix} files are not read. Export {name!r} as {_EXPORT_AS[suffix]}.")
    if suffix == ".pdf":
        return _pdf_text(file.read_bytes(), name)
    try:
        text = text_of(file.read_bytes(), suffix)
    except ValueError as error:
        raise ValueError(f"{name!r} {error}.") from None
    return (_notebook_text(text, name) if suffix == ".ipynb" else text) or "The file is empty."


@functools.lru_cache(maxsize=1)  # A long PDF is asked for once a part.
def _pdf_text(data: bytes, name: str) -> str:
    try:
        pages = list(map(page_text, open_pdf(data).pages))
    except LockedPdf as error:
        raise ValueError(f"{name!r} {error}.") from None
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
