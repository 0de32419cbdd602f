"""Images and PDFs in a request's body.

A body is built, measured and cached with a short mark for each file. The bytes go in as it leaves.
"""

import base64
import re
import secrets
from collections.abc import Iterable

from cascade_nb.core.content import File
from cascade_nb.core.messages import Message
from cascade_nb.core.pdf import without_encryption
from cascade_nb.exceptions import ProviderExecutionError, WorkflowConfigurationError
from cascade_nb.models.profiles import Profile
from cascade_nb.runtime.clock import blocking

#: A page is billed as a picture too. This is Letter or A4 at 200 dots an inch.
PAGE_PIXELS = 1700, 2340
#: A file's own name is no part of its key, so the model must not see it.
PDF_NAME = "document.pdf"
_MOST_KEPT_BYTES = 32 * 2**20
_SECRET = secrets.token_hex(8)  # So that no text can pose as a mark.
_MARK = re.compile(rb"%s-(type|data)-(\w{16})" % _SECRET.encode())


def media_type(file: File) -> str:
    return f"{_SECRET}-type-{file.digest[:16]}"


def base64_data(file: File) -> str:
    return f"{_SECRET}-data-{file.digest[:16]}"


def data_url(file: File) -> str:
    return f"data:{media_type(file)};base64,{base64_data(file)}"


def tokens_of(file: File, profile: Profile) -> int:
    if file.is_pdf:
        return file.text_bytes + file.pages * profile.image_cost(*PAGE_PIXELS)
    return profile.image_cost(*file.size_within())


class Attachments:
    """Puts files in place of their marks. It keeps the latest, since each step sends them again."""

    def __init__(self) -> None:
        self._kept: dict[bytes, dict[bytes, bytes]] = {}

    def filled(self, body: bytes, messages: Iterable[Message]) -> bytes:
        files = {f.digest[:16].encode(): f for m in messages if m.parts for f in m.files}
        if not files:
            return body
        ready = {id: self._kept.pop(id, {}) or _encoded(file) for id, file in files.items()}
        while sum(len(one[b"data"]) for one in self._kept.values()) > _MOST_KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        self._kept |= ready
        return _MARK.sub(lambda mark: ready[mark[2]][mark[1]], body)


def _encoded(file: File) -> dict[bytes, bytes]:
    try:
        with blocking():
            if file.is_pdf:  # Providers refuse an encrypted PDF, even one that needs no password.
                kind, data = file.media_type, without_encryption(file.data)
            else:
                kind, data = file.scaled()[:2]
    except WorkflowConfigurationError as error:  # As this kind, it frees the money reserved.
        raise ProviderExecutionError(str(error)) from None
    return {b"type": kind.encode(), b"data": base64.b64encode(data)}
