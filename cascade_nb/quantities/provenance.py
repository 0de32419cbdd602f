"""Where each number of an answer stands in the prompts and results, and how much that shows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

from cascade_nb.core.history import describe_call
from cascade_nb.core.messages import Message
from cascade_nb.core.text import one_line
from cascade_nb.quantities.fields import Field, Given, numbers_in
from cascade_nb.quantities.reading import Quantity, face_value, quantities
from cascade_nb.quantities.sources import EXACT, Numbers, is_source

Verdict = Literal["found", "chance", "missing"]
PLACES_NAMED = 5
#: A match may be chance if this many of the ten numbers on each side would have matched too.
_CROWD, _NEIGHBOURS = 8, 10
_IDENTIFIER = re.compile(r"(?i:(^|[_ ])(ids?|index|idx)$)|[a-z]I[dD]s?$")
_UNITS = {"c": "column", "d": "day", "h": "hour", "m": "minute", "s": "second"}
_UNIT = re.compile(
    r"(?i)[\s-]?(columns?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\b"
)


class Trace(NamedTuple):
    start: int
    end: int
    verdict: Verdict
    #: What a reader is told on pointing at the number.
    note: str


class _Place(NamedTuple):
    #: The message's position in the history.
    order: int
    #: The call, or "" for a prompt.
    call: str
    field: Field

    def __str__(self) -> str:
        kind, name = self.field
        source = self.call or "the prompt"
        if kind == "size":
            return f"the number of {name} of the table from {source}"
        if kind:
            return f"the {kind} “{one_line(name, 40)}” of {source}"
        return f"the result of {source}" if self.call else source


class _Match(NamedTuple):
    """A place that holds a number. The least doubtful match sorts first."""

    doubt: int
    changes: tuple[str, ...]
    place: _Place
    distance: Decimal
    text: str


_DOUBTS = (
    "",
    "This may be chance: so small a number is easily matched.",
    "This may be chance: so many numbers stand there that most would match.",
    "This is chance, since an id or a table's size is no amount.",
)
_EASY, _CROWDED, _NO_AMOUNT = 1, 2, 3


def call_number(step: int, place: int, calls: int) -> str:
    """A call has its step's number. Those of a step with several are 2.1, 2.2 and so on."""
    return f"{step}.{place}" if calls > 1 else str(step)


class Provenance:
    """`listed` gathers the numbers that were traced, under each verdict."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._columns: dict[_Place, Numbers] = {}
        self._judged: dict[tuple[object, ...], tuple[Verdict, str]] = {}
        self.listed: dict[Verdict, list[str]] = {"found": [], "chance": [], "missing": []}

    def trace(self, text: str) -> Iterator[Trace]:
        for quantity in quantities(text, with_years=True):
            start, end, readings = quantity
            written, unit = text[start:end], _unit_of(text, quantity)
            if (key := (written, unit, *readings)) not in self._judged:
                self._judged[key] = _judge(sorted(self._matches(written, unit, quantity)))
            verdict, note = self._judged[key]
            self.listed[verdict].append(written)
            yield Trace(start, end, verdict, note)

    def missing_in_tex(self, tex: str) -> list[str]:
        """Small whole numbers are left alone, as they are mostly powers, indices and factors."""
        text = re.sub(r"\\[A-Za-z]+|[{}^_]", " ; ", re.sub(r"\{,\}|\\,(?=\d{3})", ",", tex))
        text = re.sub(r"(?<![\d.,])(\d\d?|100)(?![.,]?\d|\\%)", "", text).replace("\\%", "%")
        return [text[one.start : one.end] for one in self.trace(text) if one.verdict == "missing"]

    @cached_property
    def _given(self) -> dict[Decimal, dict[tuple[_Place, str], Given]]:
        given: dict[Decimal, dict[tuple[_Place, str], Given]] = defaultdict(dict)
        by_place: dict[_Place, list[Decimal]] = defaultdict(list)
        for order, (call, content) in enumerate(_sources(self._messages)):
            for one in numbers_in(content):
                place = _Place(order, call, one.field)
                given[one.value].setdefault((place, one.unit), one)
                by_place[place] += [] if one.unit else [one.value]
        self._columns = {place: Numbers(numbers) for place, numbers in by_place.items()}
        return given

    @cached_property
    def _numbers(self) -> Numbers:
        return Numbers(self._given)

    def _matches(self, written: str, unit: str, quantity: Quantity) -> Iterator[_Match]:
        for value, slack in quantity.readings:
            nearest: dict[tuple[_Place, str], tuple[Decimal, Given]] = {}
            numbers = self._numbers.near(value, slack)
            for distance, near in sorted((EXACT.subtract(n, value).copy_abs(), n) for n in numbers):
                for key, given in self._given[near].items():
                    nearest.setdefault(key, (distance, given))
            for (place, needs), (distance, given) in nearest.items():
                if needs and (needs != unit or (needs == "year" and distance)):
                    continue
                changes = _changes(written, given, is_rounded=bool(distance))
                is_crowded = not needs and self._is_crowded(place, value, slack)
                doubt = _doubt(written, unit, place.field, changes, is_crowded)
                yield _Match(doubt, changes, place, distance, given.text)

    def _is_crowded(self, place: _Place, value: Decimal, slack: Decimal) -> bool:
        steps = (n for n in range(-_NEIGHBOURS, _NEIGHBOURS + 1) if n)
        others = (EXACT.fma(slack, 2 * n, value) for n in steps)
        hits = filter(None, (self._columns[place].near(other, slack) for other in others))
        return len(self._columns[place]) >= _CROWD and len(list(islice(hits, _CROWD))) == _CROWD


def _sources(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """The text of each result with its call, numbered as the view does, and of each prompt."""
    questions = sum(message.role == "user" for message in messages)
    step, calls = 0, {}
    for message in messages:
        if message.role == "user":
            step, questions = 0, questions - 1
        step += bool(message.tool_calls)
        for place, call in enumerate(message.tool_calls, 1):
            number = call_number(step, place, len(message.tool_calls))
            text = " ".join(describe_call(call, limit=None).split())
            # Long queries often differ only at their ends.
            text = text if len(text) <= 100 else f"{text[:50]}…{text[-49:]}"
            calls[call.id] = f"call {number}{' of an earlier question' * bool(questions)}, {text}"
        if is_source(message):
            yield calls.get(message.call_id, "") if message.role == "tool" else "", message.content


def _unit_of(text: str, quantity: Quantity) -> str:
    written = text[quantity.start : quantity.end]
    # The "m" of "30m" was read as part of the number.
    if unit := _UNIT.match(text, quantity.end - written.endswith("m")):
        return _UNITS[unit[1][0].lower()]
    return "year" if len(written) == 4 and written.isdigit() else ""


def _changes(written: str, given: Given, is_rounded: bool) -> tuple[str, ...]:
    if given.unit:
        return ("rounded",) * is_rounded + ("converted",) * (given.unit != "year")
    sizes = sorted([face_value(written), face_value(given.text)])
    changes = {
        "rounded": is_rounded,
        "scaled": bool(sizes[0]) and sizes[1] > EXACT.multiply(sizes[0], 5),
        "stripped of its sign": given.value < 0 and written[0] not in "-−",
    }
    return tuple(change for change, is_made in changes.items() if is_made)


def _doubt(
    written: str, unit: str, field: Field, changes: tuple[str, ...], is_crowded: bool
) -> int:
    is_amount = re.search(r"[%$€£¥]|cent|\.\d+$", written)
    is_id = _IDENTIFIER.search(field.name)
    if is_amount and (field.kind == "size" or is_id):
        return _NO_AMOUNT
    if is_crowded and not (field.name.lower() == "year" and not changes):
        return _CROWDED
    if (is_id and len(written) <= 2) or (field == ("size", "columns") and unit != "column"):
        return _EASY
    return _EASY if len(written) == 1 and "rounded" in changes else 0


def _judge(matches: list[_Match]) -> tuple[Verdict, str]:
    if not matches:
        return "missing", "This number is in no tool result, nor in the prompt."
    doubt = matches[0].doubt
    has_exact = not matches[0].changes
    best: dict[_Place, _Match] = {}
    for match in sorted(matches, key=lambda one: (len(one.changes), one.distance)):
        if match.doubt == doubt and not (has_exact and "rounded" in match.changes):
            best.setdefault(match.place, match)
    in_order = sorted(best.values(), key=lambda one: (not one.place.call, one.place.order))
    lines = [_line(match) for match in in_order[:PLACES_NAMED]]
    lines += [f"There are {len(best) - PLACES_NAMED} more matches."] * (len(best) > PLACES_NAMED)
    verdict: Verdict = "missing" if doubt == _NO_AMOUNT else "chance" if doubt else "found"
    return verdict, "\n".join(filter(None, [*lines, _DOUBTS[doubt]]))


def _line(match: _Match) -> str:
    text = one_line(match.text, 40)
    if not match.changes:
        return f"{text} is in {match.place}"
    return f"{' and '.join(match.changes).capitalize()} from {text}, in {match.place}"
