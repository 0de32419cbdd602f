"""The steps of SmolLM3 on a table: a look at its values, and a check of spelling."""

import re

from cascade_nb.core.messages import Reply
from cascade_nb.providers.local import categories, frames
from cascade_nb.providers.local.call_grammar import one_of
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, PYTHON_TOOL, QUERY_TOOL
from cascade_nb.providers.local.steps import Steps
from cascade_nb.providers.local.stepwise_prompt import ANSWER, CALL, HAVE, NEED
from cascade_nb.providers.local.tables import unmatched_values
from cascade_nb.providers.local.turns import Round, turns_of


class TableSteps(Steps):
    @property
    def _rounds(self) -> list[Round]:
        return [one for turn in turns_of(self.request.messages) for one in turn.finished_rounds]

    async def _look(self) -> Reply | None:
        """The recipe's own call for the values of the text columns, once in a conversation."""
        tools = self.request.tools
        if any(round.remark == categories.LOOKING for round in self._rounds):
            return None
        if self._has(DESCRIBE_TOOL) and (columns := categories.worth_a_look(tools)):
            return await self._call_for_it(categories.LOOKING, DESCRIBE_TOOL, columns=columns)
        if (code := frames.code_to_look(tools, self.turn.question)) and await self._wants_python():
            return await self._call_for_it(categories.LOOKING, PYTHON_TOOL, code=code)
        return None

    async def _wants_python(self) -> bool:
        if len(self.request.tools) == 1:
            return True
        starts = (f" {tool.name}(" for tool in self.request.tools if tool.name != PYTHON_TOOL)
        grammar = f"root ::= {one_of([*starts, f' {PYTHON_TOOL}'])}"
        return (await self._line(f"{CALL}:", grammar=grammar)).endswith(PYTHON_TOOL)

    async def _respelt(self, code: str) -> str:
        """Python whose filters use the table's own spelling, as 'female' in the place of 'F'."""
        seen = {column.name: column for column in categories.seen_in(self._rounds)}
        for name, value, is_lowered, span in frames.comparisons(code):
            column = seen.get(name)
            spelling = column and (column.in_its_case(value) or await self._meant_by(value, column))
            if spelling and (meant := spelling.lower() if is_lowered else spelling) != value:
                code = code[: span.start] + repr(meant) + code[span.stop :]
        return code

    async def _check_spelling(self) -> Reply | None:
        """The model cannot know whether a table has 'F' or 'female', so a miss is looked into."""
        outcomes = self.turn.outcomes
        queries = [outcome for outcome in outcomes if outcome[0].name != DESCRIBE_TOOL]
        misses = unmatched_values(*queries[-1]) if queries else []
        seen = {column.name.casefold(): column for column in categories.seen_in(self._rounds)}
        unseen = [name for name in dict(misses) if name.casefold() not in seen]
        if unseen and self._has(DESCRIBE_TOOL) and len(queries) == len(outcomes):
            remark = f"{HAVE}: no match.\n{NEED}: how the table spells its values."
            return await self._call_for_it(remark, DESCRIBE_TOOL, columns=unseen)
        sql = typed = str(queries[-1][0].arguments["sql"]) if misses else ""
        for name, value in misses:
            if (column := seen.get(name.casefold())) and column.values:
                spelling = column.in_its_case(value) or await self._meant_by(value, column)
                if spelling is None:
                    have = f"{HAVE}: no match. The {name} is one of {column.listing}."
                    start = f"I found no {value!r}. The {name} is one of"
                    return await self._unable(f"{have}\n{ANSWER}:", start)
                sql = sql.replace(f"'{value}'", categories.quoted(spelling))
        remark = f"{HAVE}: the table's spelling.\n{NEED}: the same query with it."
        return await self._call_for_it(remark, QUERY_TOOL, sql=sql) if sql != typed else None

    async def _meant_by(self, value: str, column: categories.Column) -> str | None:
        """The table's word for a value that it lacks, if it has one."""
        if column.has_others:
            return value
        alike = column.spelt_like(value)
        is_the_users = value.casefold() in re.findall(r"\w+", self.turn.question.casefold())
        if len(value) == len(alike) == 1 and not is_the_users:
            return alike[0]  # The model shortened a word itself, as 'female' to 'F'.
        choices = {f" {categories.quoted(one)}": one for one in alike}
        opening = (
            f"{HAVE}: no row has {value!r}. The {column.name} is one of {column.listing}. "
            f"The one that means {value!r}, or else none, is"
        )
        grammar = f"root ::= {one_of([*choices, ' none'])}"
        return choices.get((await self._line(opening, grammar=grammar)).removeprefix(opening))
