"""Whether a question names something, judged by spelling alone and so in any language."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.providers.local.known_tools import columns_of
from cascade_nb.providers.local.schemas import Schema, is_flag, simplified

# A word of under three letters matches by chance.
_WORD = re.compile(r"[^\W\d_]{3,}")


def words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _is_form_of(typed: str, word: str) -> bool:
    """A long word may change its ending, as "comedy" does in "comedies". "The" is no "Theo"."""
    short, long = sorted((typed, word), key=len)
    if len(short) == 3:
        return long in (short, f"{short}s")
    if len(short) == 4:
        return long.startswith(short) and len(long) - len(short) <= 1
    return long.startswith(short[:-1]) and len(long) - len(short) <= 2


def _found(name: str, text: str) -> list[bool]:
    typed = words(text)
    return [any(_is_form_of(one, word) for one in typed) for word in words(name)]


def mentions(text: str, name: str) -> bool:
    """Whether the text has every word of the name."""
    return all(_found(name, text) or [False])


def shares_a_word(text: str, name: str) -> bool:
    return any(_found(name, text))


def speaks_of(text: str, name: str) -> bool:
    """Whether the text has a word of the name, or all of a name as short as km."""
    return shares_a_word(text, name) or name.casefold() in re.findall(r"\w+", text.casefold())


def names_the_tools(question: str, tools: tuple[ToolSpec, ...]) -> bool:
    """Whether the question has a word from the names of the tools, or of what they work on."""
    return shares_a_word(question, " ".join(_names(tools)))


def asks_by_name(question: str, tools: Iterable[ToolSpec]) -> bool:
    """Whether the question has two words of one tool's name, which is seldom by chance."""
    return any(sum(_found(tool.name, question)) > 1 for tool in tools)


def _names(tools: tuple[ToolSpec, ...]) -> Iterator[str]:
    yield from (name for name, _ in columns_of(tools))
    for tool in tools:
        yield tool.name
        yield from re.findall(r"(?m)^(\w+)[(:]", tool.description)  # A table or a variable.
        for name, schema in simplified(tool.parameters).get("properties", {}).items():
            yield from (name, *_choices(schema))


def mentions_a_choice(question: str, schema: Schema) -> bool:
    return any(mentions(question, one) for one in _choices(schema))


def described_flags(question: str, tool: ToolSpec) -> dict[str, str]:
    """The text of each true-or-false parameter, if the question has two words in a row from it."""
    asked = _pairs(question) - _pairs(tool.description)
    return {
        name: schema["description"]
        for name, schema in simplified(tool.parameters).get("properties", {}).items()
        if is_flag(schema)
        and not schema.get("default")
        and asked & _pairs(schema.get("description", ""))
    }


def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(_WORD.findall(text.casefold())))


def unmentioned_choices(call: ToolCall, tool: ToolSpec, question: str) -> list[tuple[str, str]]:
    """Each parameter and choice that the call has, and the question does not mention."""
    schemas = simplified(tool.parameters).get("properties", {})
    return [
        (name, choice)
        for name, value in call.arguments.items()
        for choice in _choices(schemas.get(name, {}))
        if choice in (value if isinstance(value, list) else [value])
        and not (choice.casefold() in question.casefold() or shares_a_word(question, choice))
    ]


def _choices(schema: Schema) -> Iterator[str]:
    yield from (one for one in schema.get("enum", ()) if isinstance(one, str))
    for inner in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from _choices(inner)


def suppliers(parameter: str, tools: Iterable[ToolSpec]) -> list[ToolSpec]:
    """The tools that may give a value for this parameter: they speak of it, but do not take it."""
    return [
        tool
        for tool in tools
        if mentions(f"{tool.name} {tool.description}", parameter)
        and parameter not in tool.parameters.get("properties", ())
    ]
