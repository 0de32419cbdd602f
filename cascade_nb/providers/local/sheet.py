"""SmolLM3's prompt when all of its tools are for SQL: a sheet of questions with their queries.

The model goes on with the sheet inside one message. An example then takes half the tokens that it
takes as a turn of a chat, and no tool has to be described.
"""

import re
from collections.abc import Iterator, Sequence

from cascade_nb.core.calls import ToolSpec
from cascade_nb.core.messages import WRAP_UP_NOTE, Request
from cascade_nb.providers.local import categories
from cascade_nb.providers.local.known_tools import tables_of
from cascade_nb.providers.local.lessons.sql import SQL
from cascade_nb.providers.local.stepwise_prompt import HAVE, NO_THOUGHTS, answer_line, results_of
from cascade_nb.providers.local.turns import Turn, inert, turns_of

#: Unlike an example, a later question of a conversation may build on those before it.
QUESTION, FOLLOW_UP = "Question", "Follow-up"
#: What the model would write if it went on past an answer or a query.
BEYOND_THE_END = ("\n\nTable:", "\nSELECT ", f"\n{FOLLOW_UP}:")

_START = "<|im_start|>user\nWrite SQL for each question.<|im_end|>\n<|im_start|>assistant\n"
# These types are plain from a column's name, and the model takes them for a part of it.
_PLAIN_TYPE = re.compile(r" (?:text|int|double|timestamp)(?=[,)])")


def prompt(request: Request) -> str:
    lines = [_tables(request.tools), request.system]
    lines += _lines(turns_of(request.messages), request.tools, request.may_call_tools, FOLLOW_UP)
    if request.wrap_up:
        lines.append(f"{HAVE}: {WRAP_UP_NOTE}")
    return opening(request) + _joined(lines)


def opening(request: Request) -> str:
    lines = [_tables(SQL.tools), *_lines(SQL.turns, SQL.tools, True, QUESTION)]
    return f"{_START}{NO_THOUGHTS}{_joined(lines)}\n"


def _joined(lines: Sequence[str]) -> str:
    return "".join(f"{inert(line)}\n" for line in lines if line)


def _tables(tools: Sequence[ToolSpec]) -> str:
    return f"Table: {_PLAIN_TYPE.sub('', tables_of(tools))}"


def _lines(
    turns: Sequence[Turn], tools: Sequence[ToolSpec], may_call: bool, later_label: str
) -> Iterator[str]:
    for turn, question, rounds in categories.past_the_look(turns, may_call):
        yield f"{QUESTION if turn is turns[0] else later_label}: {question}"
        for round in rounds:
            yield round.remark
            queries = (call.arguments.get("sql") for call, _ in round.outcomes)
            yield from (f"{sql};" for sql in queries if sql)
            if round.has_results:
                yield from results_of(round, tools)
        if turn.answer:
            yield answer_line(turn)
