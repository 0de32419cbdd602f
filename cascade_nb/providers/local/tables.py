"""A tool's result with its highest and lowest rows spelt out.

Asked for the largest of anything, a small model names a table's first row.
"""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Message
from cascade_nb.core.text import one_line
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, QUERY_TOOL

_FRAME = re.compile(r"\w+: [\d,]+ rows? x [\d,]+ columns?(?P<cut>[^\n]*)\ndtypes: [^\n]*\n")
_COMPARISON = re.compile(r"""(?i)(?:"([^"]+)"|\b(\w+))\)?\s*(?:=|\bIN\s*\(|\bI?LIKE)\s*'([^']*)""")
_LONG_DECIMAL = re.compile(r"(?<![\w.:])\d+\.\d{8,}(?![\w:])")
_MISSING = ("NA", "", "None")
_MOST_COLUMNS = 6
_MOST_TIES = 3
_LONGEST_PURPOSE = 120


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Measure(NamedTuple):
    """A column of numbers that differ, each with the name of its row."""

    name: str
    cells: list[tuple[str, str]]


def purpose(call: ToolCall, tools: Sequence[ToolSpec]) -> str:
    """The first sentence of a tool's description, which says what its result is, in what unit."""
    if call.name in (QUERY_TOOL, DESCRIBE_TOOL):
        return ""
    description = next((tool.description for tool in tools if tool.name == call.name), "")
    return one_line(re.split(r"\.\s|\n\n", description)[0].rstrip("."), _LONGEST_PURPOSE)


def explained(result: str) -> str:
    """Only a whole table is explained, since the extremes of a part would mislead."""
    table = whole_table(result)
    if table is None:
        return result
    frame = _FRAME.match(result)
    if frame and not table.rows:
        return "no rows."  # Under a bare header, it makes some up.
    body = result[frame.end() :] if frame else result
    return shortened("\n".join([body, *map(_extremes, measures(table))]))


def shortened(text: str) -> str:
    return _LONG_DECIMAL.sub(_rounded, text)


def _rounded(number: re.Match[str]) -> str:
    """The model reads a digit at a time, and repeats them all in its answer."""
    value = float(number[0])
    return f"{value:.2f}" if value >= 1000 else f"{value:.6g}"


def unmatched_values(call: ToolCall, result: Message) -> list[tuple[str, str]]:
    """Each column and text that a query compared, if it gave what a miss gives."""
    table = whole_table(result.content) if call.name == QUERY_TOOL else None
    if table is None or any(cell not in (*_MISSING, "0") for row in table.rows for cell in row):
        return []
    found = _COMPARISON.findall(str(call.arguments.get("sql")))
    return [(quoted or bare, value) for quoted, bare, value in found]


def whole_table(result: str) -> Table | None:
    try:
        if frame := _FRAME.match(result):
            header, *rows = csv.reader(io.StringIO(result[frame.end() :]))
            is_whole = not frame["cut"] and not header[0].startswith("cut: ")
            return Table(header, rows) if is_whole and _is_even(header, rows) else None
        return _from_json(json.loads(result))
    except (ValueError, IndexError, RecursionError, csv.Error):
        return None


def _is_even(header: list[str], rows: list[list[str]]) -> bool:
    return all(len(row) == len(header) for row in rows)


def _from_json(value: Any) -> Table | None:
    if isinstance(value, dict) and value:
        if all(isinstance(item, dict) for item in value.values()):
            return _from_json([{"": key} | item for key, item in value.items()])
        if all(type(item) in (int, float) for item in value.values()):
            return Table(["", ""], [[key, str(item)] for key, item in value.items()])
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        header = list(value[0])
        return Table(header, [[str(item.get(key)) for key in header] for item in value])
    return None


def measures(table: Table) -> Iterator[Measure]:
    if len(table.rows) < 2:
        return
    columns = list(zip(*table.rows, strict=True))
    numeric = [i for i, cells in enumerate(columns) if all(map(_is_number_or_missing, cells))]
    naming = [i for i in range(len(columns)) if i not in numeric][:2] or [0]
    names = [" ".join(row[i][:40] for i in naming) for row in table.rows]
    for index in [i for i in numeric if i not in naming][:_MOST_COLUMNS]:
        cells = [(n, c) for n, c in zip(names, columns[index], strict=True) if c not in _MISSING]
        if len({float(cell) for _, cell in cells}) > 1:
            yield Measure(table.header[index], cells)


def _extremes(measure: Measure) -> str:
    title, cells = f"Highest {measure.name}".rstrip(), measure.cells
    return f"{title}: {_holders(cells, max)}. Lowest: {_holders(cells, min)}."


def _holders(cells: list[tuple[str, str]], extreme: Any) -> str:
    value = extreme((cell for _, cell in cells), key=float)
    names = [name for name, cell in cells if float(cell) == float(value)]
    if len(names) > _MOST_TIES:
        return f"{len(names)} rows ({value})"
    return f"{' and '.join(names)} ({value})"


def _is_number_or_missing(cell: str) -> bool:
    try:
        return cell in _MISSING or math.isfinite(float(cell))
    except ValueError:
        return False
