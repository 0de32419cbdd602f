"""Keeping the values of secrets out of whatever is sent, shown or stored.

A secret is found by its value, so it is hidden whichever way it reached a text. A variable of the
environment holds one if its value looks random, whatever its name, or if its name says so. In an
address or a connection string, only the secret part is hidden.
"""

import base64
import functools
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

HIDDEN = "[hidden]"
#: Anything shorter is too likely to occur in ordinary data.
_SHORTEST = 6
#: A secret shorter than this is hidden only as a whole word.
_UNMISTAKABLE = 12
#: This much of the start or the end of a random secret is hidden, as libraries cut long values.
_FRAGMENT = 20
_MOST_NOTED = 200

# These patterns are compiled on use. Each variable is judged only once.
_SAYS_PASSWORD = r"(secret|pass(word|wd|phrase)?|(?<!^)(?<!old)pwd|(^|_)pw)s?(_?(key|\d+))?$"
_SAYS_KEY = r"(key|token|secret|password|credential|auth|authorization|cookie)s?(_|\d|$)"
_SAYS_PUBLIC = (
    r"(^|_)(sha\d*|commit|(?<!api_)hash|digest|rev|revision|version|(host|user)?name|host|user|model"
    r"|bucket|region|file|path|dir|type|method|mode|prefix|column|field|(?<!app_)(?<!key_)(?<!secret_)id)$"
)
#: These keys find data. One holds a secret only if it looks random, as Azure's primary keys do.
_SAYS_DATA_KEY = (
    r"(^|_)(primary|foreign|sort|join|merge|group|partition|index|row|lookup|cache)_?keys?$"
    r"|keys?_(date|time|columns|fields)$"
)
_PATH = r"(~|\.{1,2})[/\\]|[A-Za-z]:[/\\]|/[\w.@ -]+([/:]|$)"
_PLAIN_WORDS = r"[A-Za-z][a-z]*([_ ]?[A-Z]?[a-z]+){0,2}|[A-Z_]+|[\d.,-]+"
_MAY_NAME_SOMETHING = r"(?<!api)(?<!access)(?<!secret)_key$|credentials$"
_IDENTIFIER = r"[a-z]{1,12}([_.]([a-z]{1,12}|\d{1,4})){1,4}"
_PASSWORD_IN_ADDRESS = r"://[^/\s:@]*:([^\s/]+)@"
_SETTING = r"""(?<![\w-])([\w-]+)(?:=|": *")([^\s;&,"']+)"""
#: Default passwords and short numbers also occur in data, so they are hidden only as passwords.
_EVERYDAY = (
    r"(?i)password|secret|postgres|mariadb|airflow|example|default|(en|dis)abled|required|\d{,9}"
)
_TOKEN = r"(?a)[\w+~-]{16,}"
_CHANGE_OF_KIND = r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])"


class _Secret(NamedTuple):
    value: str
    #: Letters and digits that no escaping changes, so that most texts need only a quick search.
    core: str
    #: Its first group is text before the secret, which stays.
    pattern: re.Pattern[str]
    #: Its forms in base64, as in a header for basic authentication.
    encoded: tuple[str, ...]
    is_random: bool

    @property
    def traces(self) -> tuple[str, ...]:
        """Any text that it would be hidden in has one of these, also when it is written as JSON."""
        ends = (self.value[:_FRAGMENT], self.value[-_FRAGMENT:]) if self.is_random else ()
        return self.core, *self.encoded, *ends


_noted: dict[tuple[str, str], None] = {}
_known: tuple[dict[Any, Any] | None, list[_Secret]] = None, []


def hide_secrets(text: str) -> str:
    """`text` with `[hidden]` in place of each secret, also where it is escaped or URL-encoded.

    Call it before cutting a text, since half of a secret may not be recognised.
    """
    return text if len(text) < _SHORTEST else _without(_secrets(), text)


def _without(secrets: list[_Secret], text: str) -> str:
    given = text
    for secret in secrets:
        if secret.core in text:
            text = secret.pattern.sub(rf"\g<1>{HIDDEN}", text)
    for secret in secrets:
        for form in secret.encoded:
            text = text.replace(form, HIDDEN) if form in text else text
        if secret.is_random and len(secret.value) > _FRAGMENT:
            text = _without_start(text, secret.value)
            if secret.value[-_FRAGMENT:] in text:
                text = _without_start(text[::-1], secret.value[::-1], HIDDEN[::-1])[::-1]
    # A plain copy of a filled prompt would forget the values that quotes are checked against.
    return given if text == given else text


def hide_secrets_in(value: Any) -> Any:
    """A copy of JSON-like data with the secrets hidden in all of its text."""
    return _all_without(_secrets(), value)


def _all_without(secrets: list[_Secret], value: Any) -> Any:
    if isinstance(value, str):
        return _without(secrets, value) if secrets and len(value) >= _SHORTEST else value
    if isinstance(value, dict):
        return {_all_without(secrets, k): _all_without(secrets, v) for k, v in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_all_without(secrets, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def json_without_secrets(value: Any) -> str:
    """The JSON of `hide_secrets_in(value)`. Most values hold none, which one search shows."""
    text, secrets = json.dumps(value), _secrets()
    if any(trace in text for secret in secrets for trace in secret.traces):
        return json.dumps(_all_without(secrets, value))
    return text


def hide_secrets_in_error(error: BaseException) -> None:
    """Change the messages of an error and of its causes, which a traceback would print."""
    chain = [error]
    for one in chain:
        hidden = tuple(hide_secrets(arg) if isinstance(arg, str) else arg for arg in one.args)
        if any(new is not old for new, old in zip(hidden, one.args, strict=True)):
            one.args = hidden
        causes = (cause for cause in (one.__cause__, one.__context__) if cause is not None)
        chain += [cause for cause in causes if all(cause is not seen for seen in chain)]


@contextmanager
def errors_without_secrets() -> Iterator[None]:
    """For code whose errors quote what the user gave, which may be a key in the wrong place."""
    try:
        yield
    except Exception as error:
        hide_secrets_in_error(error)
        raise


def note_secrets(variables: Mapping[str, str | None]) -> None:
    """Treat these as variables of the environment: a `.env` file, or `{"api_key": key}`."""
    global _known
    for name, value in variables.items():
        if value and (name, value) not in _noted:
            _noted[name, value] = None
            if len(_noted) > _MOST_NOTED:  # A function may give a new token for each request.
                del _noted[next(iter(_noted))]
            _known = None, []


def secrets_in(name: str, value: str) -> tuple[str, ...]:
    """The parts of `value` that would be hidden if it were the variable `name`."""
    return _secrets_of(name, value)


def _secrets() -> list[_Secret]:
    """The secrets as they are now, the longest first."""
    global _known
    # Comparing the undecoded variables is fifty times quicker than reading `os.environ`.
    environment = getattr(os.environ, "_data", os.environ)
    seen, secrets = _known
    if seen != environment:
        seen, variables = dict(environment), [*os.environ.copy().items(), *_noted.copy()]
        values = {one for name, value in variables for one in _secrets_of(name, value)}
        secrets = [_secret(value) for value in sorted(values, key=lambda one: (-len(one), one))]
        _known = seen, secrets
    return secrets


@functools.lru_cache(maxsize=2048)
def _secrets_of(name: str, value: str) -> tuple[str, ...]:
    found = _candidates(name.lower().replace("-", "_"), value.strip().strip("\"'"))
    return tuple(one for one in found if len(one) >= _SHORTEST and one not in HIDDEN)


def _candidates(name: str, value: str) -> Iterator[str]:
    for password in re.findall(_PASSWORD_IN_ADDRESS, value):
        yield unquote(password)
    for inner_name, inner_value in re.findall(_SETTING, value):
        inner_name = "password" if inner_name.lower() == "pwd" else inner_name
        yield from _secrets_of(inner_name, unquote(inner_value))
    says_secret = re.search(_SAYS_KEY, name) or re.search(_SAYS_PASSWORD, name)
    # A key in base64 may begin with a slash.
    may_be_key = value.startswith("/") and (says_secret or _looks_random(value))
    is_path = re.match(_PATH, value) and (not may_be_key or os.path.exists(value))
    if is_path or re.search(_SAYS_PUBLIC, name):
        return
    if "://" in value:  # The host is no secret, but a user's name or a webhook's path may be.
        yield from filter(
            _looks_random, re.findall(_TOKEN, re.sub(r"(://|@)[^/@]*(/|$)", " ", value))
        )
        return
    is_plain = len(value) < 16 and re.fullmatch(_PLAIN_WORDS, value)
    # A bare "key" may be a column to sort by, and "credentials" may name their file.
    is_plain = is_plain or (
        re.search(_MAY_NAME_SOMETHING, name) and re.fullmatch(_IDENTIFIER, value)
    )
    is_plain = is_plain or re.search(_SAYS_DATA_KEY, name)
    if re.search(_SAYS_PASSWORD, name) or (re.search(_SAYS_KEY, name) and not is_plain):
        yield value
        yield re.sub(r"(?i)^(bearer|basic|token) +", "", value)
    elif re.search(r"\s", value) and not value.startswith(("{", "-----BEGIN", "Bearer ")):
        return  # Prose and command lines may quote any hash.
    random = list(filter(_looks_random, re.findall(_TOKEN, value)))
    yield from random
    if not re.search(r"\s", value) and (random or _looks_random(value)):
        yield value


def _looks_random(text: str) -> bool:
    """Names and versions have short parts, and seldom switch so often between kinds of letter."""
    if not (re.fullmatch(r"[\w+/~=-]{16,}", text, re.ASCII) and re.search(r"[^\W_]{10}", text)):
        return False
    return len(re.findall(_CHANGE_OF_KIND, text)) >= max(5, min(12, len(text) // 5))


@functools.lru_cache(maxsize=512)
def _secret(value: str) -> _Secret:
    pattern = "".join(map(_spellings, value))
    if re.fullmatch(_EVERYDAY, value):
        place = rf"""(:(?={value}@)|(?i:pass(?:word)?|pwd|secret)["']? ?[=:] ?["']?)"""
        return _Secret(value, value, re.compile(rf"{place}{value}\b"), (), False)
    if len(value) < _UNMISTAKABLE and value[0].isalnum():
        pattern = rf"(?:(?<![^\W_])|(?<=%\w\w)|(?<=\\[nt])){pattern}"
    if len(value) < _UNMISTAKABLE and value[-1].isalnum():
        pattern += r"(?![^\W_])"
    core = max(re.split(r"[^A-Za-z0-9]", value), key=len)
    data, encoded = value.encode(errors="replace"), []
    for start in range(3) if len(value) >= _UNMISTAKABLE else ():
        whole_groups = data[start : start + (len(data) - start) // 3 * 3]
        encoded.append(base64.b64encode(whole_groups).decode())
    return _Secret(value, core, re.compile(f"(){pattern}"), tuple(encoded), _looks_random(value))


def _spellings(character: str) -> str:
    """A pattern for the character as itself, and in a URL, JSON, a `repr`, HTML or CSV."""
    if character.isascii() and character.isalnum():
        return character
    import html

    forms = {character, json.dumps(character)[1:-1], ascii(character)[1:-1], html.escape(character)}
    forms |= {" ": {"+"}, '"': {'""'}, "'": {r"\'"}, "/": {r"\/"}}.get(character, set())
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode(errors="replace"))
    escaped = map(re.escape, sorted(forms, key=lambda form: (-len(form), form)))
    return f"(?:(?i:{in_url})|{'|'.join(escaped)})"


def _without_start(text: str, secret: str, mark: str = HIDDEN) -> str:
    if (start := secret[:_FRAGMENT]) not in text:
        return text
    first, *others = text.split(start)
    rests = (one[len(os.path.commonprefix([one, secret[_FRAGMENT:]])) :] for one in others)
    return mark.join([first, *rests])
