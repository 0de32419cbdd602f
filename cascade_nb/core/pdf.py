"""What every reader of PDFs shares: opening one, and the values that were typed into its form."""

import io
import logging
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

_MOST_PARENTS = 20


class LockedPdf(ValueError):
    """Its text completes a sentence that begins with the file's name."""


def open_pdf(data: bytes) -> "PdfReader":
    """A PDF that only restricts printing or copying is encrypted with the empty password."""
    import pypdf

    # Without a handler, pypdf's notes on each repair would be printed.
    if not (log := logging.getLogger("pypdf")).handlers:
        log.addHandler(logging.NullHandler())
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        len(reader.pages)
    except pypdf.errors.FileNotDecryptedError:
        raise LockedPdf("is encrypted. Save a copy with no password") from None
    except pypdf.errors.DependencyError:
        raise LockedPdf("is encrypted with AES. Run: pip install cryptography") from None
    return reader


def without_encryption(data: bytes) -> bytes:
    import pypdf

    if not (reader := open_pdf(data)).is_encrypted:
        return data
    pypdf.PdfWriter(clone_from=reader).write(copy := io.BytesIO())
    return copy.getvalue()


def page_text(page: "PageObject") -> str:
    """The page's text, followed by a line for each value that was filled in on it."""
    notes = (note.get_object() for note in entry(page, "/Annots") or ())
    lines = dict.fromkeys(line for note in notes if (line := _filled_in(note)))
    return "\n".join([page.extract_text().strip(), *lines]).strip()


def _filled_in(note: Any) -> str | None:
    kind = entry(note, "/Subtype")
    if kind == "/FreeText":  # A form with no fields is filled in by typing on top of it.
        return (typed := entry(note, "/Contents")) and f"[Typed on the page] {typed}"
    if kind != "/Widget":
        return None
    # A field inherits its type and its value, and its name is the path from the top.
    fields = [note]
    while len(fields) < _MOST_PARENTS and (parent := entry(fields[-1], "/Parent")):
        fields.append(parent)

    def inherited(key: str) -> Any:
        return next((value for field in fields if (value := entry(field, key))), None)

    if inherited("/FT") == "/Sig" or not (value := inherited("/V")):
        return None
    name = ".".join(str(part) for field in fields[::-1] if (part := entry(field, "/T")))
    values = [_text_of(one.get_object()) for one in (value if isinstance(value, list) else [value])]
    if inherited("/FT") == "/Btn":
        values = [one.removeprefix("/") for one in values]
    else:  # A list stores a code for each choice that it shows.
        options = (option.get_object() for option in inherited("/Opt") or ())
        shown = {str(pair[0]): str(pair[-1]) for pair in options if isinstance(pair, list) and pair}
        values = [shown.get(one, one) for one in values]
    return f"[Form field] {inherited('/TU') or name}: {', '.join(values)}"


def entry(dictionary: Any, key: str) -> Any:
    """A dictionary's entry, or None. Unlike pypdf's `get`, it follows a reference."""
    from pypdf.generic import NullObject

    value = dictionary[key] if isinstance(dictionary, dict) and key in dictionary else None
    return None if isinstance(value, NullObject) else value


def _text_of(value: Any) -> str:
    from pypdf.generic import StreamObject, create_string_object

    return str(create_string_object(value.get_data()) if isinstance(value, StreamObject) else value)
