"""The forms of one request under which its reply may be stored.

A reply is stored under the exact text that was sent, with the tools in order of name. The other
forms are only ever looked up.
"""

import functools
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace

from cascade_nb.core.messages import Message, Request

# The line under a table's heading. The line break is escaped where the table is in a list or dict.
_DTYPES = re.compile(
    r"( x [\d,]+ columns?(?: \(cut to [^)]*\))?(?:\n|\\n)dtypes: )(.*?)(?=\n|\\n|$)"
)


def with_tools_in_order(request: Request, names: Iterable[str]) -> Request:
    by_name = {tool.name: tool for tool in request.tools}
    names = list(names)
    if names == list(by_name):
        return request
    return replace(request, tools=tuple(by_name[name] for name in names))


def holds_table(text: str) -> bool:
    return "dtypes: " in text


def pandas_in_use() -> int:
    """2 or 3, by the names that pandas gives to column types here. 0 if it is not loaded."""
    if (pandas := sys.modules.get("pandas")) is None:
        return 0
    return 2 if pandas.Index([""]).dtype == object else 3


def under_other_pandas(request: Request) -> list[Request]:
    """The request with the column types of its tables as pandas 3 and pandas 2 name them.

    Release 0.2 stored every reply under the first of these.
    """
    return [
        replace(
            request,
            system=_renamed(request.system, rename),
            messages=tuple(_renamed_message(message, rename) for message in request.messages),
        )
        for rename in (_as_pandas_3, _as_pandas_2)
    ]


def _as_pandas_3(dtypes: str) -> str:
    return re.sub(r"(?<=64\[)[mn]?s(?=[],])", "us", re.sub(r" object(?=,|$)", " str", dtypes))


def _as_pandas_2(dtypes: str) -> str:
    return re.sub(r"(?<=64\[)[mu]?s(?=[],])", "ns", re.sub(r" str(?=,|$)", " object", dtypes))


@functools.lru_cache(maxsize=64)  # Every step of a run has the messages of the steps before it.
def _renamed(text: str, rename: Callable[[str], str]) -> str:
    return _DTYPES.sub(lambda found: found[1] + rename(found[2]), text)


def _renamed_message(message: Message, rename: Callable[[str], str]) -> Message:
    if message.role == "assistant" or not holds_table(message.content):
        return message
    if (content := _renamed(message.content, rename)) == message.content:
        return message
    parts = (_renamed(part, rename) if isinstance(part, str) else part for part in message.parts)
    return replace(message, content=content, parts=tuple(parts))
