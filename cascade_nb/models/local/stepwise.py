"""How SmolLM3 is made to run a tool loop: at each step, what it has, what it needs, and one call.

Each line that it writes starts with a word that says what follows. The recipe reads the chances
of those words to choose one, and starts a line for it where `grounding` finds something made up.
"""

import math
from dataclasses import replace
from typing import Any

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.models.local import grounding, written_calls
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
from cascade_nb.models.local.tables import respelt, unmatched_values

_LONGEST_REMARK, _LONGEST_CALL = 50, 600
# The chance of a call above which one is made, and the same for a question in the tools' words.
_CALL_CHANCE, _CALL_CHANCE_ON_TOPIC = 0.45, 0.15
_REFUSAL_CHANCE_ON_TOPIC = 0.1
_ANSWER_CHANCE = 0.5
_SURE_OF_CALL = 0.4
_MOST_FAILURES = 3
_NO_ARGUMENT = f"{HAVE}: no value for an argument yet."
#: How `describe_data` says that it lists only some of a column's values.
_SOME_VALUES = "distinct, commonest"
_PART_ONLY = f"{HAVE}: only part of what was asked."
#: Stands for the words that the recipe may start the first line with.
_LONGEST_START = " " * 200


class Stepwise(Attempt):
    @staticmethod
    def first_prompts(model: Bundled, request: Request) -> list[str]:
        return [prompt(request) + _LONGEST_START]

    async def reply(self) -> Reply:
        if not self.request.tools:
            return self.deliver(await self.draft(prompt(self.request)))
        await load_opening(self.server, opening(self.request))
        if not self.request.may_call_tools or self.turn.was_denied:
            return await self._conclude()
        if not self.turn.finished_rounds:
            return await self._begin()
        if self.turn.outcomes[-1][1].is_error:
            return await self._mend()
        return await self._check_spelling() or await self._go_on()

    async def _begin(self) -> Reply:
        chances = await self.peek(prompt(self.request))
        calling = sum(chances.get(word, 0) for word in (GIVEN, HAVE, NEED, CALL))
        is_on_topic = grounding.concerns_the_tools(self.request)
        if calling > (_CALL_CHANCE_ON_TOPIC if is_on_topic else _CALL_CHANCE):
            if call := await self._call(await self._line(f"{GIVEN}:")):
                return call
            if calling > chances.get(GENERAL, 0):
                return self.deliver(await self._answer(f"{IMPOSSIBLE}:", "I cannot"))
        refusing = chances.get(IMPOSSIBLE, 0)
        if refusing > (_REFUSAL_CHANCE_ON_TOPIC if is_on_topic else chances.get(GENERAL, 0)):
            return self.deliver(await self._answer(f"{IMPOSSIBLE}:"))
        if is_on_topic:
            return self.deliver(await self._answer(f"{GENERAL}:"))
        # Beside the tools, it would say that they do not cover the question.
        return self.deliver(await self.draft(prompt(replace(self.request, tools=()))))

    async def _mend(self) -> Reply:
        may_try = len(self.turn.outcomes) - len(self.turn.succeeded) < _MOST_FAILURES
        have = f"{HAVE}: an error, so the tool or an argument was wrong."
        if may_try and self.turn.outcomes[-1][0].name == PYTHON_TOOL:
            have = await self._line(f"{HAVE}: an error, because")
        return (may_try and await self._call(have)) or await self._conclude()

    async def _check_spelling(self) -> Reply | None:
        """The model cannot know whether a table has 'F' or 'female', so a miss is looked into."""
        *earlier, (call, result) = self.turn.outcomes
        if call.name == DESCRIBE_TOOL and earlier:
            return await self._respell(*earlier[-1], result.content)
        columns = list(dict(unmatched_values(call, result)))
        may_look = any(tool.name == DESCRIBE_TOOL for tool in self.request.tools)
        if not columns or not may_look or any(made.name == DESCRIBE_TOOL for made, _ in earlier):
            return None
        remark = f"{HAVE}: no match.\n{NEED}: how the table spells its values."
        return await self._call_for_it(remark, DESCRIBE_TOOL, columns=columns)

    async def _respell(self, query: ToolCall, miss: Message, description: str) -> Reply | None:
        if sql := respelt(query, miss, description):
            remark = f"{HAVE}: the table's spelling.\n{NEED}: the same query with it."
            return await self._call_for_it(remark, QUERY_TOOL, sql=sql)
        sought = (repr(value) for _, value in unmatched_values(query, miss))
        absent = next((value for value in sought if value not in description), None)
        if not absent or _SOME_VALUES in description:
            return None
        have = await self._line(f"{HAVE}: {absent} is not in the table. Its spelling there is")
        if (reply := await self._call(have)) and reply.tool_calls[0].name != DESCRIBE_TOOL:
            return reply
        return self.deliver(await self._answer(f"{ANSWER}:", f"I found no {absent}"))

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
        if outcomes and outcomes[-1][1].is_error and not outcomes[-1][1].unfinished:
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
        text = f"{prompt(self.request)}{remark}\n{CALL}:"
        tools = {tool.name: tool for tool in self.request.tools}
        ends = [f"\n{CALL}:", "\nResult"] if PYTHON_TOOL in tools else ["\n"]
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

    async def _line(self, opening: str) -> str:
        text = prompt(self.request) + opening
        return (
            opening + (await self.write(text, n_predict=_LONGEST_REMARK, stop=["\n"])).text.rstrip()
        )

    async def _answer(self, opening: str, start: str = "") -> Draft:
        return await self.draft(prompt(self.request) + opening, start, stop=[f"\n{CALL}:"])


def _invents_a_parameter(arguments: dict[str, Any], tool: ToolSpec) -> bool:
    known = tool.parameters.get("properties")
    return bool(known and arguments.keys() - known.keys())
