"""SmolLM3's prompt when all of its tools are for tables: a sheet of questions with their code.

The model goes on with the sheet inside one message. An example then takes half the tokens that it
takes as a turn of a chat, no tool has to be described, and the model keeps closer to the examples.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import WRAP_UP_NOTE, Request
from cascade_nb.providers.local import categories, frames
from cascade_nb.providers.local.known_tools import PYTHON_TOOL, tables_of
from cascade_nb.providers.local.lessons.analyses import ANALYSES
from cascade_nb.providers.local.lessons.parts import Lesson
from cascade_nb.providers.local.lessons.sql import SQL
from cascade_nb.providers.local.second_try import with_one_program
from cascade_nb.providers.local.stepwise_prompt import HAVE, answer_line, results_of
from cascade_nb.providers.local.turns import NO_THOUGHTS, Turn, inert, turns_of

#: Unlike an example, a later question of a conversation may build on those before it.
QUESTION, FOLLOW_UP = "Question", "Follow-up"
FENCE = "```"
#: What the model would write if it went on past an answer or its code.
BEYOND_THE_END = ("\n\nTable:", f"\n{FOLLOW_UP}:")

# These types are plain from a column's name, and the model takes them for a part of it.
_PLAIN_TYPE = re.compile(r" (?:text|int|double|timestamp)(?=[,)])")


@dataclass(frozen=True)
class Sheet:
    language: str
    lessons: Sequence[Lesson]

    def prompt(self, request: Request) -> str:
        turns, tools = [*map(with_one_program, turns_of(request.messages))], request.tools
        lines = [*_tables(tools), request.system]
        lines += _lines(turns, tools, request.may_call_tools, FOLLOW_UP)
        if request.wrap_up:
            lines.append(f"{HAVE}: {WRAP_UP_NOTE}")
        return self._opening + _joined(lines)

    def opening(self, request: Request) -> str:
        return self._opening

    @cached_property
    def _opening(self) -> str:
        task = f"<|im_start|>user\nWrite {self.language} for each question.<|im_end|>\n"
        examples = (
            _joined([*_tables(tools), *_lines(turns, tools, True, QUESTION)]) + "\n"
            for tools, turns in self.lessons
        )
        return f"{task}<|im_start|>assistant\n{NO_THOUGHTS}{''.join(examples)}"


FOR_SQL, FOR_PANDAS = Sheet("SQL", [SQL]), Sheet("pandas code", ANALYSES)


def _joined(lines: Sequence[str]) -> str:
    return "".join(f"{inert(line)}\n" for line in lines if line)


def _tables(tools: Sequence[ToolSpec]) -> list[str]:
    in_python = [f"Table: {name} with {its}" for name, its in frames.described(tools).items()]
    return in_python or [f"Table: {_PLAIN_TYPE.sub('', tables_of(tools))}"]


def _lines(
    turns: Sequence[Turn], tools: Sequence[ToolSpec], may_call: bool, later_label: str
) -> Iterator[str]:
    with_a_purpose = [tool for tool in tools if tool.name != PYTHON_TOOL]
    for turn, question, rounds in categories.past_the_look(turns, may_call):
        yield f"{QUESTION if turn is turns[0] else later_label}: {question}"
        for round in rounds:
            yield round.remark
            yield from (_code(call) for call, _ in round.outcomes)
            if round.has_results:
                yield from results_of(round, with_a_purpose)
        if turn.answer:
            yield answer_line(turn)


def _code(call: ToolCall) -> str:
    if code := call.arguments.get("code"):
        return f"{FENCE}python\n{code}\n{FENCE}"
    return f"{sql};" if (sql := call.arguments.get("sql")) else ""
