"""The numbers of a prompt or a result, each with the column or key that it stands under."""

import csv
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from cascade_nb.quantities.reading import values
from cascade_nb.quantities.sources import EXACT

SECONDS_IN = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_DEEPEST = 20
_TABLE_SIZE = re.compile(r"\w+: (.{1,40}) rows? x ([\d,]+) columns?(.*)")
_PLAIN = re.compile(r"-?\d+(?:\.\d+)?")
_YEAR = re.compile(r"(?<![\d.])(?:1[5-9]|20)\d\d(?!\d)")
#: A clock time that follows a date is no duration.
_DURATION = re.compile(
    r"(?<![\d:T+])(?<!\d[-/]\d\d )(?:(\d{1,9}) days?,? )?(\d{1,9}):(\d\d)(?::(\d\d(?:\.\d{1,9})?))?"
    r"|\bP(?=T?\d)(?:(\d{1,9})D)?(?:T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d{1,9})?)S)?)?"
)


class Field(NamedTuple):
    #: "column", "key", "size" for a table's heading, or "" for plain text.
    kind: str = ""
    name: str = ""


class Given(NamedTuple):
    value: Decimal
    text: str
    field: Field
    #: A part of a date or a duration stands only for a number of this unit.
    unit: str = ""


def numbers_in(text: str) -> Iterator[Given]:
    for field, piece in _pieces(text, Field(), 0):
        if _PLAIN.fullmatch(piece):  # Most cells are, and the general reading is slow.
            yield Given(Decimal(piece), piece, field)
            continue
        yield from (Given(value, written, field) for value, written in values(piece))
        yield from (Given(Decimal(year), year, field, "year") for year in _YEAR.findall(piece))
        for match in _DURATION.finditer(piece):
            groups = match.groups()[:4] if match[2] else match.groups()[4:]
            parts = dict(zip(SECONDS_IN, (Decimal(one or 0) for one in groups), strict=True))
            seconds = Decimal(0)
            for unit, part in parts.items():
                seconds = EXACT.fma(part, SECONDS_IN[unit], seconds)
            for unit, part in parts.items():
                whole = EXACT.divide(seconds, SECONDS_IN[unit])
                yield from (Given(value, match[0], field, unit) for value in {part, whole} if value)


def _pieces(text: str, field: Field, depth: int) -> Iterator[tuple[Field, str]]:
    if text[:1] in ("{", "[") and depth < _DEEPEST:
        try:
            data = json.loads(text, parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            pass
        else:
            yield from _leaves(data, field, depth)
            return
    lines, at = text.split("\n"), 0
    while at < len(lines):
        pieces, at = (
            _table(lines, at) or _printed_table(lines, at) or ([(field, lines[at])], at + 1)
        )
        yield from pieces


def _leaves(data: Any, field: Field, depth: int) -> Iterator[tuple[Field, str]]:
    if depth >= _DEEPEST:
        yield field, str(data)
    elif isinstance(data, dict):
        for key, value in data.items():
            yield field, key
            # The keys of `df.to_dict()` that are row numbers say less than the column above them.
            is_row = key.isdigit() and field.name
            yield from _leaves(value, field if is_row else Field("key", key), depth + 1)
    elif isinstance(data, list):
        for value in data:
            yield from _leaves(value, field, depth + 1)
    elif isinstance(data, str):
        yield from _pieces(data, field, depth + 1)


_Table = tuple[list[tuple[Field, str]], int] | None


def _table(lines: list[str], at: int) -> _Table:
    """The cells of a frame as a model is shown it, or of other CSV, and the line after them."""
    pieces: list[tuple[Field, str]] = []
    size = _TABLE_SIZE.match(lines[at])
    if size and "".join(lines[at + 1 : at + 2]).startswith("dtypes:"):
        fields = Field("size", "rows"), Field("size", "columns"), Field()
        pieces, at = list(zip(fields, size.groups(), strict=True)), at + 2
    elif not re.fullmatch(r"[^\d\s,][^,]*(,[^\d\s,][^,]*)+", lines[at]):
        return None
    rows = csv.reader(lines[n] + "\n" for n in range(at, len(lines)))
    end = at
    try:
        header = next(rows, [])
        pieces += [(Field(), name) for name in header]
        end = at + rows.line_num
        for row in rows:
            if len(row) == len(header):
                pieces += zip((Field("column", name) for name in header), row, strict=True)
            elif row != ["..."]:
                break
            end = at + rows.line_num
    except csv.Error:  # The lines from here on are read as plain text.
        pass
    return (pieces, end) if pieces else None


def _printed_table(lines: list[str], at: int) -> _Table:
    """As pandas prints a frame: the index, and then each column ending where its name ends."""
    names = list(re.finditer(r"\S+(?: \S+)*", lines[at])) if lines[at].startswith("  ") else []
    pieces, end = [(Field(), lines[at])], at + 1
    while names and end < len(lines):
        line = lines[end].ljust(len(lines[at]))
        if len(line) > len(lines[at]) or any(line[n.end() : n.end() + 1].strip() for n in names):
            break
        index, _, first = line[: names[0].end()].partition("  ")
        cells = [line[a.end() : b.end()] for a, b in zip(names, names[1:], strict=False)]
        if line[0] == " ":
            break
        pieces.append((Field("column", "index"), index))
        pieces += zip((Field("column", name[0]) for name in names), [first, *cells], strict=True)
        end += 1
    return (pieces, end) if end > at + 1 else None
