"""Checks that what a small model wrote comes from the question or from a result."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Message, Request
from cascade_nb.providers.local.mentions import (
    described_flags,
    mentions,
    speaks_of,
    unmentioned_choices,
)
from cascade_nb.providers.local.turns import Turn, dumps, turns_of
from cascade_nb.quantities.sources import Tracer

_ID = re.compile(r"(?i:(^|_)ids?$)|[a-z]Ids?$")
#: Other commas may part the items of a list. This one would make a zero seem to be given.
_THOUSANDS = re.compile(r"(?<=\d),(?=000\b)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def _given(request: Request) -> list[Message]:
    """All that the model was given, as against what it wrote."""
    setting = "\n".join([request.system, *(dumps(tool.as_json()) for tool in request.tools)])
    said = (m for m in request.messages if m.role != "assistant" and not m.is_error)
    return [Message("user", setting), *said]


def guessed_arguments(
    call: ToolCall, request: Request, is_sure_of: Callable[[str, str], bool]
) -> Iterator[str]:
    """Each argument that comes from nowhere.

    `is_sure_of` takes an argument's name and the text of a value. A model that is sure of a new
    value has worked it out, as "USD" from "dollars".
    """
    given = "\n".join(message.content for message in _given(request))
    tracer = Tracer(_given(request))

    def is_guess(name: str, value: Any) -> bool:
        text = dumps(value).strip('"')
        if isinstance(value, bool) or value is None:
            return False
        if text.startswith(tuple(f"{tool.name}(" for tool in request.tools)):
            return True  # It stands for the result of another call.
        if len(request.tools) > 1 and _ID.search(name):  # Another tool may give the id.
            return text.casefold() not in given.casefold()
        if value in ([], {}):
            is_given = any(call.arguments.values())
        elif isinstance(value, str):  # It may be reworded, or be a text of the model's own.
            pieces = _pieces(value)
            is_given = len(value.split()) > 3 or 0 < len(pieces) <= 2 * len(pieces & _pieces(given))
        else:
            is_given = all(source for _, _, source in tracer.trace(text))
        return not is_given and not is_sure_of(name, text)

    for name, value in call.arguments.items():
        if any(is_guess(name, leaf) for leaf in _leaves(value)):
            yield name


def is_stated(value: Any, question: str) -> bool:
    """Whether the question has every word and number of the value."""
    return all(
        set() < _pieces(leaf) <= _pieces(question)
        or (str(leaf).isalpha() and mentions(question, leaf))
        for leaf in map(str, _leaves(value))
    )


def has_no_new_word(text: str, request: Request) -> bool:
    return _pieces(text) <= _pieces(" ".join(message.content for message in _given(request)))


def is_unused(value: Any, earlier: Sequence[ToolCall]) -> bool:
    """Whether the value, or an item of it, is in none of these calls."""
    used = [leaf for call in earlier for leaf in _leaves(call.arguments)]
    return any(leaf not in used for leaf in _leaves(value))


def names_as_ids(call: ToolCall, request: Request) -> list[str]:
    """Each id whose value has no digit and is from no result, as in customer_id="Ada"."""
    results = " ".join(m.content for m in request.messages if m.role == "tool" and not m.is_error)
    ids = {name: map(str, _leaves(v)) for name, v in call.arguments.items() if _ID.search(name)}
    return [
        name
        for name, values in ids.items()
        if any(not re.search(r"\d", value) and value not in results for value in values)
    ]


def takes_from_a_result(call: ToolCall, turn: Turn) -> bool:
    """Whether one of its values is in a result of this turn, and not in the question."""
    results = _pieces(" ".join(result.content for _, result in turn.succeeded))
    values = (_pieces(leaf) for leaf in _leaves(call.arguments))
    return any(one and one <= results and not one <= _pieces(turn.question) for one in values)


def quotes_a_new_call(text: str, tools: Sequence[ToolSpec], turn: Turn) -> bool:
    """Whether the text has a call that was not made. One that was must not be made again."""
    return any(
        not any(
            made.name == tool.name and _pieces(inside) <= _pieces(made.arguments)
            for made, _ in turn.succeeded
        )
        for tool in tools
        for inside in re.findall(rf"{re.escape(tool.name)}\(([^)]*)", text)
    )


def restates(call: ToolCall, earlier: ToolCall) -> bool:
    """Whether it has the earlier call's arguments, with no word or number that they lacked."""
    return (call.name, call.arguments.keys()) == (earlier.name, earlier.arguments.keys()) and all(
        set() < _pieces(value) <= _pieces(earlier.arguments[name])
        for name, value in call.arguments.items()
    )


def rounded_arguments(call: ToolCall, request: Request) -> list[str]:
    """The argument that has a whole number in the place of the user's own fraction, if one does.

    If the call has two numbers that are new, either may have been worked out from the fraction.
    """
    said = _numbers(turns_of(request.messages)[-1].question)
    given = _numbers(" ".join(one.content for one in _given(request)[1:]))
    numbers = {name: one for name, one in call.arguments.items() if type(one) in (int, float)}
    new = {name: number for name, number in numbers.items() if number not in given}
    unused = {one for one in said if one % 1} - _numbers(dumps(call.arguments))
    return [
        name
        for name, number in new.items()
        if len(new) == 1 and number % 1 == 0 and any(abs(number - one) < 1 for one in unused)
    ]


def _numbers(text: str) -> set[float]:
    return set(map(float, _NUMBER.findall(text)))


def only_varies(call: ToolCall, earlier: ToolCall, tool: ToolSpec, turn: Turn) -> bool:
    """Whether it is the earlier call, but for options and choices that nothing asks for.

    A question that implied the first choice without naming it may imply a second.
    """
    given = " ".join([turn.question, *(result.content for _, result in turn.succeeded)])
    implied = dict(unmentioned_choices(earlier, tool, turn.question))
    unasked = dict(unmentioned_choices(call, tool, given)).keys() - implied.keys()

    def is_asked_for(name: str, value: Any) -> bool:
        before = earlier.arguments.get(name)
        if str(value).casefold() == str(before).casefold():
            return value != before and {value, before} <= set(re.findall(r"\w+", turn.question))
        if name in unasked:
            return False
        if name in tool.parameters.get("required", ()):
            return True
        if isinstance(value, bool):
            return value and (speaks_of(given, name) or name in described_flags(given, tool))
        return is_stated(value, given)

    is_wider = any(
        value is not True for name, value in earlier.arguments.items() if name not in call.arguments
    )
    return not is_wider and not any(is_asked_for(*item) for item in call.arguments.items())


def _pieces(value: Any) -> set[str]:
    text = _THOUSANDS.sub("", str(value).casefold())
    return set(re.findall(r"[^\W\d_]+|[1-9]\d*|0(?!\d)", text))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list) and value:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def unsupported(
    text: str, request: Request, *, but_for_small_ones: bool = True
) -> list[tuple[int, int]]:
    """The start and end of each number in the text that the model was not given."""
    return [
        (start, end)
        for start, end, source in Tracer(_given(request)).trace(text)
        if not source and not (but_for_small_ones and re.fullmatch(r"\d|1[0-2]", text[start:end]))
    ]
