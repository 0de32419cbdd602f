"""The hosts that `http_fetch` may reach."""

import re
from collections.abc import Iterable

import httpx2

from cascade_nb.core.text import one_line
from cascade_nb.exceptions import ToolConfigurationError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_ENTRY = re.compile(r"(\*\.)?([\w.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?")


class AllowedHosts:
    """Entries are `host`, `*.host` for its subdomains, and either with `:port`."""

    def __init__(self, entries: str | Iterable[str]) -> None:
        given = [entries] if isinstance(entries, str) else entries
        self.entries = sorted({str(entry).strip().lower() for entry in given})
        self._rules = [_rule(entry) for entry in self.entries]

    def check(self, url: httpx2.URL) -> None:
        """Judges the very URL object that is sent, so two parsers cannot disagree."""
        if url.scheme not in _DEFAULT_PORTS or not url.raw_host:
            raise ValueError("The URL must start with http:// or https:// and name a host.")
        if url.userinfo:
            raise ValueError("A URL with a user name or password is not fetched.")
        host, port = url.raw_host.rstrip(b"."), url.port or _DEFAULT_PORTS[url.scheme]
        if not any(
            (host.endswith(b"." + name) if subdomains else host == name) and only in (None, port)
            for subdomains, name, only in self._rules
        ):
            raise PermissionError(
                f"The host {one_line(url.netloc.decode(), 100)!r} is not allowed. Allowed: "
                f"{', '.join(self.entries) or 'none'}. The user can add it to allow_hosts."
            )


def _rule(entry: str) -> tuple[bool, bytes, int | None]:
    problem = ToolConfigurationError(
        "allow_hosts takes host names with no scheme or path, such as 'example.com', "
        f"'*.example.com' or 'localhost:8000', not {one_line(entry.rpartition('@')[2], 60)!r}."
    )
    if not (match := _ENTRY.fullmatch(entry)):
        raise problem
    subdomains, name, port = match.groups()
    try:
        host = httpx2.URL(f"http://{name}").raw_host.rstrip(b".")
    except httpx2.InvalidURL:
        raise problem from None
    return bool(subdomains), host, int(port) if port else None
