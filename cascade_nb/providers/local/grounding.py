"""Checks that what a small model wrote comes from the question or from a result."""

import re
from collections.abc import Iterator
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Request
from cascade_nb.providers.local.known_tools import PYTHON_TOOL
from cascade_nb.providers.local.schemas import simplified
from cascade_nb.providers.local.turns import dumps, turns_of

_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
# Stems of the verbs that change something.
_ACT = (
    r"(?:delet|remov|drop|eras|clear|clean|purg|updat|chang|modif|edit|replac|renam|reset|set\b|"
    r"fill|fix|add(?:s|ed)?\b|insert|append|creat|sav|stor(?:e|ed)\b|writ|export|upload|mov|"
    r"cancel|refund|send|sent\b|email|post|book|reserv|schedul|order(?:ed)\b|plac|pay\b|paid|"
    r"transfer|restart|clos|turn|switch)"
)
_CLAIM = re.compile(
    r"(?i)\b(?:(?:has|have)(?: now)? been|(?:is|are) (?:now|being)|was|were|will(?: now)? be|"
    r"I have|I've|I will|I'll|I)"
    rf"(?: now| successfully)? ({_ACT}\w*)"
)
_REQUEST = re.compile(rf"(?i)(?:^|[.,!?]\s+|\b(?:please|you|and|now|then)\s+){_ACT}")
_ENDING = re.compile(r"(?<=...)(?:ies|ie|y|es|e|s)$")
_EVERYDAY_WORDS = """
    the and for from with that this these those each every one two are was were has have had how
    what which who when where why does did can will not all any some such than then them they their
    there its into about out you your get give return use may only also first many much most more
    other given tell show say list name word answer question number string text int float true false
"""
_EVERYDAY = frozenset(_EVERYDAY_WORDS.split())


def sources(request: Request) -> str:
    """All that the model was given, as against what it wrote."""
    given = [m.content for m in request.messages if m.role != "assistant" and not m.is_error]
    return "\n".join([request.system, *(dumps(tool.as_json()) for tool in request.tools), *given])


def guessed_argument(call: ToolCall, request: Request, is_sure: bool) -> str | None:
    """The first argument that comes from nowhere, or is a name in the place of an id.

    A model that is sure of a new value has worked it out, as "USD" from "dollars".
    """
    known = sources(request)
    results = " ".join(m.content for m in request.messages if m.role == "tool" and not m.is_error)
    for name, value in call.arguments.items():
        is_id = re.search(r"(?i:(^|_)ids?$)|[a-z]Ids?$", name)
        for leaf in _leaves(value):
            is_name = isinstance(leaf, str) and not re.search(r"\d", leaf) and leaf not in results
            if (is_id and is_name) or ((is_id or not is_sure) and not _is_given(leaf, known)):
                return str(name)
    return None


def restates(call: ToolCall, earlier: ToolCall) -> bool:
    """Whether it has the earlier call's arguments, with no word or number that they lacked."""
    return (call.name, call.arguments.keys()) == (earlier.name, earlier.arguments.keys()) and all(
        set() < _pieces(value) <= _pieces(earlier.arguments[name])
        for name, value in call.arguments.items()
    )


def _pieces(value: Any) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|[1-9]\d*|0(?!\d)", str(value).casefold()))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _is_given(value: Any, known: str) -> bool:
    if isinstance(value, str):
        is_composed = len(value.split()) > 3 or re.search(r"[(=*+\n]|(?i:select )", value)
        return bool(is_composed) or value.casefold() in known.casefold()
    return isinstance(value, bool) or value is None or not unsupported_number(str(value), known)


def unsupported_number(text: str, known: str) -> str | None:
    """The first number in the text that is not a known one, exact or rounded.

    Whole numbers up to twelve pass, since they are so often written as words or counted.
    """
    values = {
        float(part.replace(",", ""))
        for found in _NUMBER.findall(known)
        for part in (found, *found.split(","))  # In a table, a comma may part two numbers.
    }
    for written in _NUMBER.findall(text):
        number = float(written.replace(",", ""))
        slack = 0.5001 * 10 ** -len(written.partition(".")[2])
        is_small = number <= 12 and number.is_integer()
        if not is_small and not any(
            abs(number - value * scale) <= slack for value in values for scale in (1, 100, 0.01)
        ):
            return str(written)
    return None


def claims_an_act(answer: str, request: Request) -> bool:
    """Whether it reports a change that the user asked for, though only look-ups succeeded."""
    turn = turns_of(request.messages)[-1]
    if not (_REQUEST.search(turn.question) and _CLAIM.search(answer)):
        return False
    about = {tool.name: tool.description.partition("\n")[0] for tool in request.tools}
    return not any(
        re.search(rf"(?i)(?<![a-z]){_ACT}", f"{call.name} {about.get(call.name)}")
        or _CLAIM.search(result.content)
        or call.name == PYTHON_TOOL
        for call, result in turn.succeeded
    )


def concerns_the_tools(request: Request) -> bool:
    """Whether the question speaks of the user's own things, or of what the tools speak of."""
    asked = stems(turns_of(request.messages)[-1].question)
    offered = stems(" ".join(text for tool in request.tools for text in _texts(tool)))
    return bool(asked & (offered | {"our", "my", "we"}))


def _texts(tool: ToolSpec) -> Iterator[str]:
    yield f"{tool.name} {tool.description}"
    for name, schema in simplified(tool.parameters).get("properties", {}).items():
        yield f"{name} {schema.get('enum', '')}"


def stems(text: str) -> set[str]:
    """Of the words that say what a text is about. A singular and its plural have one stem."""
    words = re.findall(r"[^\W\d_]+", text.casefold())
    kept = (w for w in words if (len(w) > 2 or w in ("my", "we")) and w not in _EVERYDAY)
    return {_ENDING.sub("", word) for word in kept if word.removesuffix("s") not in _EVERYDAY}
