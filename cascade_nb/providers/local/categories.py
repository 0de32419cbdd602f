"""The values of a table's text columns, which the model looks up before its first query.

From the columns' names alone it cannot tell that "opera" is a filter, or how the table spells it.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cascade_nb.core.calls import ToolSpec
from cascade_nb.providers.local import frames
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, PYTHON_TOOL, columns_of
from cascade_nb.providers.local.mentions import mentions, shares_a_word
from cascade_nb.providers.local.tables import whole_table
from cascade_nb.providers.local.turns import Round, Turn

#: What the model is made to say as it looks.
LOOKING = "Need: first the values of the text columns."

_COUNTED_VALUE = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*") \(\d+\)""")


class Column(NamedTuple):
    name: str
    values: list[str]
    has_others: bool

    @property
    def listing(self) -> str:
        return ", ".join(map(quoted, self.values))

    def mentioned_in(self, question: str) -> list[str]:
        return [value for value in self.values if mentions(question, value)]

    def in_its_case(self, value: str) -> str | None:
        alike = [one for one in self.values if one.casefold() == value.casefold()]
        return value if value in alike else alike[0] if len(alike) == 1 else None

    def spelt_like(self, value: str) -> list[str]:
        """The values that resemble this one, as 'N' and 'Night shift' resemble 'night'.

        Given the whole list of values, the model picks one even when none matches.
        """
        typed = value.casefold()
        return [
            one
            for one in filter(None, self.values)
            if typed.startswith(one.casefold())
            or one.casefold().startswith(typed)
            or shares_a_word(value, one)
        ]


def worth_a_look(tools: Sequence[ToolSpec]) -> list[str]:
    names = [name for name, kind in columns_of(tools) if kind == "text"]
    return list(dict.fromkeys(names)) if len(names) <= frames.MOST_COLUMNS else []


def seen_in(rounds: Sequence[Round]) -> list[Column]:
    """What `describe_data`, or the look in Python, last said of each column."""
    results = (r for one in rounds for call, r in one.outcomes if call.name == DESCRIBE_TOOL)
    tables = filter(None, (whole_table(result.content) for result in results))
    latest = {tuple(row[:2]): row[-1] for table in tables for row in table.rows if len(row) > 2}
    columns = [
        Column(
            name, [*map(ast.literal_eval, _COUNTED_VALUE.findall(text))], text.startswith("over")
        )
        for (_, name), text in latest.items()
    ]
    looks = (one.outcomes[0] for one in rounds if one.remark == LOOKING)
    return columns + [
        Column(name, values, len(values) == frames.MOST_VALUES)
        for call, result in looks
        if call.name == PYTHON_TOOL
        for name, values in frames.values_in(result.content).items()
    ]


def quoted(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def with_mentions(question: str, columns: Sequence[Column]) -> str:
    """The question, and a filter for each column whose values it mentions."""
    named = []
    for column in columns:
        if values := [*map(quoted, column.mentioned_in(question))]:
            listed = f"IN ({', '.join(values)})" if values[1:] else f"= {values[0]}"
            named.append(f"{column.name} {listed}")
    return f"{question} ({', '.join(named)})" if named else question


def compared_in(question: str, columns: Sequence[Column]) -> str | None:
    """The column of which the question mentions several values, if there is just one."""
    names = [column.name for column in columns if len(column.mentioned_in(question)) > 1]
    return names[0] if len(names) == 1 else None


def past_the_look(turns: Sequence[Turn], may_call: bool) -> Iterator[tuple[Turn, str, list[Round]]]:
    """Each turn, with its question and its rounds as the model is shown them.

    Any value that it is shown may become a filter, so it sees only those that are asked about.
    """
    columns: list[Column] = []
    for turn in turns:
        rounds = turn.finished_rounds if may_call else turn.rounds
        if rounds and rounds[0].remark == LOOKING:
            columns, rounds = seen_in(rounds[:1]), rounds[1:]
        yield turn, with_mentions(turn.question, columns), rounds
