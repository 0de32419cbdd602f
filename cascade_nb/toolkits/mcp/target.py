"""Where an MCP server is, and how to speak of it without giving away a secret."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from cascade_nb.core.secrets import hide_secrets, note_secrets
from cascade_nb.core.text import counted
from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.words import split_words

Given = str | Sequence[str | os.PathLike[str]]
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_SECRET_FLAG = re.compile(r"key|token|secret|pass|auth|header", re.IGNORECASE)
_SHORTEST_SECRET = 6


class McpTarget:
    """A URL with its headers, or a command with its environment."""

    def __init__(
        self,
        given: Given,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.words = _words(given)
        self.env, self.headers = _text_values("env", env), _text_values("headers", headers)
        note_secrets(self.env | self.headers)
        self.url = self.words[0] if _URL.match(self.words[0]) else None
        if self.url is None:
            if self.headers:
                raise ToolConfigurationError("headers= is for a URL. Give a command env= instead.")
            # A command mistyped as `TOKEN=... server`, or as one word, must not show its rest.
            self.label = Path(re.split(r"=| -", self.words[0])[0]).name
            if len(self.words) > 1:
                self.label += f" ({counted(len(self.words) - 1, 'argument')})"
        elif self.env or len(self.words) > 1:
            raise ToolConfigurationError("A URL takes no arguments and no env=. Use headers=.")
        else:
            self.label = _origin(self.url)

    def command(self) -> list[str]:
        """The command to start, under the guard where the SDK has no job object to do its work."""
        # A kernel's own environment is often not on its PATH.
        folders = [
            self.env.get("PATH", os.environ.get("PATH", "")),
            os.path.dirname(sys.executable),
        ]
        program = shutil.which(os.path.expanduser(self.words[0]), path=os.pathsep.join(folders))
        if program is None:
            raise ToolConfigurationError(
                f"The MCP server's command {self.label} was not found. Install it or give its "
                "full path. A URL must start with http:// or https://."
            )
        guard = [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py"))]
        return ([*guard, str(os.getpid())] if os.name == "posix" else []) + [
            program,
            *self.words[1:],
        ]

    def redact(self, text: str) -> str:
        """A server's or a library's words, less what may be a secret of this target."""
        secrets = {*self.env.values(), *self.headers.values()}
        for before, word in zip(["", *self.words], self.words, strict=False):
            if before.startswith("-") and _SECRET_FLAG.search(before):
                secrets.add(word)
            secrets.add(word.partition("=")[2])
            if _URL.match(word):
                secrets.update(re.split(r"[/:@?&=#]", word.partition("://")[2].partition("/")[2]))
                secrets.update(re.findall(r"://[^/:@]*:([^/@]*)@", word))
                secrets.update(value for _, value in parse_qsl(word.partition("?")[2]))
        secrets |= {secret.rpartition(" ")[2] for secret in secrets}  # "Bearer TOKEN"
        for secret in sorted(secrets, key=lambda secret: (-len(secret), secret)):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return hide_secrets(text)


def _words(given: Given) -> list[str]:
    try:
        if isinstance(given, str):
            words = [given.strip()] if _URL.match(given.strip()) else split_words(given)
        else:
            words = [os.fspath(word) for word in given]
    except (TypeError, ValueError):
        words = []
    if not words or not words[0]:
        raise ToolConfigurationError(
            "An MCP server is a URL, or a command as a list of strings: ['mcp-server-time']."
        )
    return words


def _text_values(option: str, given: Mapping[str, str] | None) -> dict[str, str]:
    values = dict(given or {})
    for name, value in values.items():
        if not isinstance(value, str):
            raise ToolConfigurationError(
                f"{option}[{name!r}] must be a string, not {type(value).__name__}."
            )
        if option == "headers" and not (value.isascii() and value.isprintable()):
            raise ToolConfigurationError(f"headers[{name!r}] must be one line of ASCII text.")
    return values


def _origin(url: str) -> str:
    # Hosted servers put keys in the path as well as in the query.
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    except ValueError:
        pass
    raise ToolConfigurationError("An MCP server's URL must look like https://host:port/path.")
