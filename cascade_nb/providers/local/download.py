"""Files from the Hugging Face Hub. Its own client starts an interrupted download again."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import huggingface_hub as hub
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

T = TypeVar("T")
_SILENT_SECONDS, _REPORT_SECONDS = 60, 0.2
#: The waits between attempts. They start again whenever an attempt gets further than the last.
_WAITS = (0, 1, 2, 4, 8, 15)


class DamagedDownload(Exception):
    """The bytes that arrived are not those that the Hub lists."""


@dataclass(frozen=True)
class Download:
    url: str
    size: int
    etag: str
    target: Path

    @classmethod
    def of(cls, repository: str, name: str, revision: str | None, folder: Path) -> "Download":
        url = hub.hf_hub_url(repository, name, revision=revision)
        # With no network at all, the first request should fail soon.
        about = _retrying(lambda: hub.get_hf_file_metadata(url, timeout=_SILENT_SECONDS), 3)
        return cls(url, about.size or 0, about.etag or "", folder / Path(name).name)

    @property
    def _partial(self) -> Path:
        """Named by its content, so that the rest of another version is never added to it."""
        version = hashlib.sha256(self.etag.encode()).hexdigest()[:8]
        return self.target.with_name(f"{self.target.name}.{version}.partial")

    @property
    def received(self) -> int:
        return next((p.stat().st_size for p in (self.target, self._partial) if p.exists()), 0)

    def finish(self, on_bytes: Callable[[], None]) -> None:
        if self.target.exists():
            return
        if not 0 < self.size <= self.received:
            _retrying(lambda: self._receive(on_bytes), len(_WAITS), lambda: self.received)
        if not self._is_intact():
            self._partial.unlink()
            raise DamagedDownload
        self._partial.replace(self.target)

    def _receive(self, on_bytes: Callable[[], None]) -> None:
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        if self.received:
            headers["Range"] = f"bytes={self.received}-"
        with hub.get_session().stream(
            "GET", self.url, headers=headers, follow_redirects=True, timeout=_SILENT_SECONDS
        ) as response:
            response.raise_for_status()
            # A server that ignores the range sends the whole file.
            with self._partial.open("ab" if response.status_code == 206 else "wb") as file:
                reported = 0.0
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    # A report looks at every file on disk, which is slow on Windows.
                    if time.monotonic() - reported > _REPORT_SECONDS:
                        on_bytes()
                        reported = time.monotonic()
        if self.received < self.size:
            raise EOFError

    def _is_intact(self) -> bool:
        """The tag of a large file is its SHA-256."""
        with self._partial.open("rb") as file:
            return (
                len(self.etag) != 64 or hashlib.file_digest(file, "sha256").hexdigest() == self.etag
            )


def _retrying(attempt: Callable[[], T], most: int, progress: Callable[[], int] = int) -> T:
    """Repeat `attempt` until it succeeds, or has been repeated `most` times with no progress."""
    failures, furthest = 0, progress()
    while True:
        try:
            return attempt()
        except Exception as error:
            if progress() > furthest:
                failures, furthest = 0, progress()
            if failures == most or not _is_temporary(error):
                raise
        time.sleep(_WAITS[failures])
        failures += 1


def _is_temporary(error: Exception) -> bool:
    if (response := getattr(error, "response", None)) is not None:
        return bool(response.status_code in (408, 429) or response.status_code >= 500)
    # The Hub's client is httpx or its fork, by version, and both use this name.
    is_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_transport or isinstance(error, EOFError)
