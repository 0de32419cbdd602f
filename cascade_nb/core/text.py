"""Small text helpers that every part shares."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from cascade_nb.core.secrets import hide_secrets

MAX_PROBLEMS_SHOWN = 5
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_sorted_json = json.JSONEncoder(sort_keys=True).encode


def json_bytes(value: Any) -> bytes:
    # A lone surrogate, as in a badly decoded file name, cannot be sent as UTF-8.
    return compact_json(value).encode(errors="replace")


def digest(value: Any) -> str:
    return hashlib.sha256(_sorted_json(value).encode()).hexdigest()


def cut_middle(text: str, limit: int) -> str:
    """Keep the head and the tail of `text` within `limit` characters, saying what was cut."""
    # A secret that was cut in two would no longer be recognised.
    if len(text) <= limit or len(text := hide_secrets(text)) <= limit:
        return text
    marker = "\n[... {:,} characters cut ...]\n"
    keep = max(0, limit - len(marker.format(len(text))))
    tail = keep // 3
    shortened = text[: keep - tail] + marker.format(len(text) - keep) + text[len(text) - tail :]
    return shortened if len(shortened) < len(text) else text


def one_line(text: str, limit: int) -> str:
    line = " ".join(hide_secrets(text[: limit * 4]).split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, with a leading space, or nothing."""
    import difflib

    nearest = difflib.get_close_matches(word[:100], list(choices))
    # difflib ranks a missing letter above two swapped ones, which are the likelier slip.
    nearest.sort(key=lambda choice: sorted(choice) != sorted(word[:100]))
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def fence_for(code: str, least: int = 3) -> str:
    """More backticks than `code` has in a row, so that nothing in it can close the fence."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])


def unfenced(text: str) -> str:
    """The inside of a Markdown code fence, which models like to put around JSON."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        return text[3:-3].removeprefix("json").removeprefix("JSON").strip()
    return text


def describe_errors(error: Exception) -> str:
    """pydantic's validation errors, or any other error, in one line that a model can act on."""
    problems: Any = (
        error.errors() if hasattr(error, "errors") else [{"loc": (), "msg": repr(error)}]
    )
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'value'}: {one_line(problem['msg'], 300)}"
        for problem in problems[:MAX_PROBLEMS_SHOWN]
    )


def printable(text: str) -> str:
    """Text that is safe to show: no secrets, terminal escapes, overrides or lone surrogates."""
    return _UNPRINTABLE.sub("\ufffd", hide_secrets(text).replace("\r\n", "\n"))
