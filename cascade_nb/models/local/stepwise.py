"""How SmolLM3 is made to run a tool loop: at each step, what it has, what it needs, and one call.

Each line that it writes starts with a word that says what follows. The recipe reads the chances
of those words to choose one, and starts a line for it where `grounding` finds something made up.
"""

import math
from dataclasses import replace
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Reply, Request
from cascade_nb.models.local import categories, formats, grounding, query_plans, written_calls
from cascade_nb.models.local.attempt import COULD_NOT, Attempt, Draft
from cascade_nb.models.local.catalogue import Bundled
from cascade_nb.models.local.known_tools import DESCRIBE_TOOL, PYTHON_TOOL, QUERY_TOOL
from cascade_nb.models.local.openings import load_opening
from cascade_nb.models.local.schemas import arguments_schema
from cascade_nb.models.local.stepwise_prompt import (
    ANSWER,
    CALL,
    GENERAL,
    GIVEN,
    HAVE,
    IMPOSSIBLE,
    NEED,
    opening,
    prompt,
)
from cascade_nb.models.local.tables import unmatched_values
from cascade_nb.models.local.turns import Round, turns_of

_LONGEST_REMARK, _LONGEST_CALL = 50, 600
# The chance of a call above which one is made, and the same for a question in the tools' words.
_CALL_CHANCE, _CALL_CHANCE_ON_TOPIC = 0.45, 0.15
_REFUSAL_CHANCE_ON_TOPIC = 0.1
_ELSEWHERE_CHANCE = 0.25
_ANSWER_CHANCE = 0.5
_SURE_OF_CALL = 0.4
_MOST_FAILURES = 3
_WRONG_CALL = f"{HAVE}: an error, so the tool or an argument was wrong."
_NO_ARGUMENT = f"{HAVE}: no value for an argument yet."
_PART_ONLY = f"{HAVE}: only part of what was asked."
_SUBJECT = "Given the columns, what this question asks about is"
#: Stands for the words that the recipe may start the first line with.
_LONGEST_START = " " * 200


class Stepwise(Attempt):
    @staticmethod
    def first_prompts(model: Bundled, request: Request) -> list[str]:
        return [prompt(request) + _LONGEST_START]

    async def reply(self) -> Reply:
        if not self.request.tools:
            return self.deliver(await self.draft(prompt(self.request)))
        await load_opening(self.server, opening(self.request), self.emit)
        if not self.request.may_call_tools or self.turn.was_denied:
            return await self._conclude()
        if not self.turn.finished_rounds:
            return await self._begin()
        if self._has_only_looked:
            return await self._first_call() or await self._decline()
        if self.turn.outcomes[-1][1].is_error:
            return await self._mend()
        return await self._check_spelling() or await self._go_on()

    async def _begin(self) -> Reply:
        chances = await self.peek(prompt(self.request))
        calling = sum(chances.get(word, 0) for word in (GIVEN, HAVE, NEED, CALL))
        is_on_topic = grounding.concerns_the_tools(self.request)
        may_be_general = not is_on_topic or chances.get(GENERAL, 0) > calling
        wants_call = calling > (_CALL_CHANCE_ON_TOPIC if is_on_topic else _CALL_CHANCE)
        if wants_call and not (may_be_general and await self._is_not_in_the_table()):
            if call := await self._look() or await self._first_call():
                return call
            if calling > chances.get(GENERAL, 0):
                return await self._decline()
        refusing = chances.get(IMPOSSIBLE, 0)
        if refusing > (_REFUSAL_CHANCE_ON_TOPIC if is_on_topic else chances.get(GENERAL, 0)):
            return self.deliver(await self._answer(f"{IMPOSSIBLE}:"))
        if is_on_topic:
            return self.deliver(await self._answer(f"{GENERAL}:"))
        # Beside the tools, it would say that they do not cover the question.
        return self.deliver(await self.draft(prompt(replace(self.request, tools=()))))

    async def _is_not_in_the_table(self) -> bool:
        """After so many examples of queries, it would start one for any question."""
        # A follow-up such as "And in 2008?" has no subject of its own.
        if self._rounds or not query_plans.columns_of(self.request.tools):
            return False
        chances = await self.peek(prompt(self.request) + _SUBJECT)
        return chances.get(" not", 0) > _ELSEWHERE_CHANCE

    async def _look(self) -> Reply | None:
        columns = categories.worth_a_look(self.request.tools)
        if not columns or any(round.remark == categories.LOOKING for round in self._rounds):
            return None
        return await self._call_for_it(categories.LOOKING, DESCRIBE_TOOL, columns=columns)

    @property
    def _rounds(self) -> list[Round]:
        return [one for turn in turns_of(self.request.messages) for one in turn.finished_rounds]

    @property
    def _may_describe(self) -> bool:
        return any(tool.name == DESCRIBE_TOOL for tool in self.request.tools)

    @property
    def _has_only_looked(self) -> bool:
        return [round.remark for round in self.turn.finished_rounds] == [categories.LOOKING]

    async def _first_call(self) -> Reply | None:
        if grammar := query_plans.grammar_for(self.request.tools):
            plan = await self._line(f"{NEED}:", grammar=grammar)
            if plan == query_plans.DESCRIPTION and self._may_describe:
                return await self._call_for_it(plan, DESCRIBE_TOOL)
            return None if plan == query_plans.ACT else await self._call_after(plan)
        return await self._call(await self._line(f"{GIVEN}:"))

    async def _decline(self) -> Reply:
        return self.deliver(await self._answer(f"{IMPOSSIBLE}:", "I cannot"))

    async def _mend(self) -> Reply:
        if len(self.turn.outcomes) - len(self.turn.succeeded) >= _MOST_FAILURES:
            return await self._conclude()
        failed = self.turn.outcomes[-1][0]
        if failed.name == PYTHON_TOOL:
            call = await self._call(await self._line(f"{HAVE}: an error, because"))
        else:
            call = await self._call(_WRONG_CALL) or await self._reformat(failed)
        return call or await self._conclude()

    async def _reformat(self, failed: ToolCall) -> Reply | None:
        """The same call with its values written differently. Other values would be a guess."""
        remark = f"{HAVE}: an error.\n{NEED}: the same call, in the format that it asks for."
        start = f"{failed.name}("
        text = f"{prompt(self.request)}{remark}\n{CALL}: {start}"
        grammar = formats.grammar_for(failed, self.turn.outcomes[-1][1].content)
        written = await self.write(text, n_predict=_LONGEST_CALL, stop=["\n"], grammar=grammar)
        item = written_calls.read(start + written.text, self.request.tools)
        call = item and self.call_of(item)
        if not call or self.turn.results_of(call) or not grounding.restates(call, failed):
            return None
        return Reply(remark, (call,), usage=self.usage)

    async def _check_spelling(self) -> Reply | None:
        """The model cannot know whether a table has 'F' or 'female', so a miss is looked into."""
        outcomes = self.turn.outcomes
        queries = [outcome for outcome in outcomes if outcome[0].name != DESCRIBE_TOOL]
        misses = unmatched_values(*queries[-1]) if queries else []
        seen = {column.name.casefold(): column for column in categories.seen_in(self._rounds)}
        unseen = [name for name in dict(misses) if name.casefold() not in seen]
        if unseen and self._may_describe and len(queries) == len(outcomes):
            remark = f"{HAVE}: no match.\n{NEED}: how the table spells its values."
            return await self._call_for_it(remark, DESCRIBE_TOOL, columns=unseen)
        sql = typed = str(queries[-1][0].arguments["sql"]) if misses else ""
        for name, value in misses:
            if (column := seen.get(name.casefold())) and column.values:
                spelling = column.in_its_case(value) or await self._meant_by(value, column)
                if spelling is None:
                    have = f"{HAVE}: no match. The {name} is one of {column.listing}."
                    start = f"I found no {value!r}. The {name} is one of"
                    return self.deliver(await self._answer(f"{have}\n{ANSWER}:", start))
                sql = sql.replace(f"'{value}'", categories.quoted(spelling))
        remark = f"{HAVE}: the table's spelling.\n{NEED}: the same query with it."
        return await self._call_for_it(remark, QUERY_TOOL, sql=sql) if sql != typed else None

    async def _meant_by(self, value: str, column: categories.Column) -> str | None:
        """The table's word for a value that it lacks, if it has one."""
        if column.has_others:
            return value
        alike = column.spelt_like(value)
        if len(value) == len(alike) == 1:
            return alike[0]  # It wrote an initial, as 'F' for 'female'.
        choices = {f" {categories.quoted(one)}": one for one in alike}
        opening = (
            f"{HAVE}: no row has {value!r}. The {column.name} is one of {column.listing}. "
            f"The one that means {value!r}, or else none, is"
        )
        grammar = f"root ::= {query_plans.one_of([*choices, ' none'])}"
        return choices.get((await self._line(opening, grammar=grammar)).removeprefix(opening))

    async def _call_for_it(self, remark: str, name: str, **arguments: Any) -> Reply:
        await self.peek(prompt(self.request))  # So that this reply has a usage like any other.
        call = self.call_of({"name": name, "arguments": arguments})
        return Reply(remark, (call,), usage=self.usage)

    async def _go_on(self) -> Reply:
        have = await self._line(f"{HAVE}:")
        chances = await self.peek(f"{prompt(self.request)}{have}\n")
        is_enough = chances.get(ANSWER, 0) >= _ANSWER_CHANCE
        if not is_enough and (call := await self._call(have)):
            return call
        draft = await self._answer(f"{have}\n{ANSWER}:")
        if is_enough and self._has_made_up_number(draft) and (call := await self._call(_PART_ONLY)):
            return call
        return self.deliver(draft)

    async def _conclude(self) -> Reply:
        """The answer when no more calls are to be made."""
        outcomes = self.turn.outcomes
        has_failed = outcomes and outcomes[-1][1].is_error and not outcomes[-1][1].unfinished
        if has_failed or self._has_only_looked:
            return self.deliver(await self._answer(f"{ANSWER}:", COULD_NOT))
        draft = await self._answer(f"{await self._line(f'{HAVE}:')}\n{ANSWER}:")
        if self._has_made_up_number(draft):
            draft = await self._answer(f"{_PART_ONLY}\n{ANSWER}:", COULD_NOT)
        return self.deliver(draft)

    def _has_made_up_number(self, draft: Draft) -> bool:
        if draft.is_shown or self.request.output_schema:
            return False
        return bool(grounding.unsupported_number(draft.text, grounding.sources(self.request)))

    async def _call(self, have: str, *, may_refuse: bool = True) -> Reply | None:
        """None if the model has no new call to make. No tool is ever forced on it."""
        remark = await self._line(f"{have}\n{NEED}:" + ("" if may_refuse else " first"))
        return await self._call_after(remark, may_refuse=may_refuse)

    async def _call_after(self, remark: str, *, may_refuse: bool = True) -> Reply | None:
        text = f"{prompt(self.request)}{remark}\n{CALL}:"
        tools = {tool.name: tool for tool in self.request.tools}
        ends = [f"\n{CALL}:", "\nResult"] if tools.keys() & written_calls.IN_A_BLOCK else ["\n"]
        written = await self.write(text, n_predict=_LONGEST_CALL, n_probs=1, stop=ends)
        item = written_calls.read(written.text, self.request.tools)
        tool = tools.get(item["name"] if item else written.text.partition("(")[0].strip())
        if tool and (not item or _invents_a_parameter(item["arguments"], tool)):
            # With no call to read, it has most often written a placeholder for what it lacks.
            if (
                not item
                and may_refuse
                and (other := await self._call(_NO_ARGUMENT, may_refuse=False))
            ):
                return other
            written = await self.write(
                f"{text} {tool.name}(**",
                n_predict=_LONGEST_CALL,
                json_schema=arguments_schema(tool),
            )
            item = next(({"name": tool.name, "arguments": a} for a in written.objects), None)
        call = self.call_of(item) if item else None
        if call is None or any(not result.unfinished for result in self.turn.results_of(call)):
            return None
        sureness = math.exp(sum(logprob for _, logprob in written.scored_tokens))
        guess = may_refuse and grounding.guessed_argument(
            call, self.request, sureness > _SURE_OF_CALL
        )
        if guess and (other := await self._call(f"{HAVE}: no {guess} yet.", may_refuse=False)):
            return other
        confidence = sureness if self.request.logprobs else None
        return Reply(remark, (call,), usage=self.usage, confidence=confidence)

    async def _line(self, opening: str, **settings: Any) -> str:
        text = prompt(self.request) + opening
        written = await self.write(text, n_predict=_LONGEST_REMARK, stop=["\n"], **settings)
        return opening + written.text.rstrip()

    async def _answer(self, opening: str, start: str = "") -> Draft:
        return await self.draft(prompt(self.request) + opening, start, stop=[f"\n{CALL}:"])


def _invents_a_parameter(arguments: dict[str, Any], tool: ToolSpec) -> bool:
    known = tool.parameters.get("properties")
    return bool(known and arguments.keys() - known.keys())
