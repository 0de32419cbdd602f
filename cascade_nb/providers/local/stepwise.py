"""How SmolLM3 is made to run a tool loop: at each step, what it has, what it needs, and one call.

Each line that it writes starts with a word that says what follows. The recipe reads the chances
of those words to choose one, and starts a line for it where `grounding` finds something made up.
"""

from dataclasses import replace

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Reply, Request
from cascade_nb.providers.local import formats, grounding, written_calls
from cascade_nb.providers.local.attempt import COULD_NOT
from cascade_nb.providers.local.catalogue import Bundled
from cascade_nb.providers.local.known_tools import PYTHON_TOOL
from cascade_nb.providers.local.openings import load_opening
from cascade_nb.providers.local.steps import LONGEST_CALL
from cascade_nb.providers.local.stepwise_prompt import (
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
from cascade_nb.providers.local.table_steps import TableSteps

# The chance of a call above which one is made, and the same for a question in the tools' words.
_CALL_CHANCE, _CALL_CHANCE_ON_TOPIC = 0.45, 0.15
_REFUSAL_CHANCE_ON_TOPIC = 0.1
_ANSWER_CHANCE = 0.5
_MOST_FAILURES = 3
_WRONG_CALL = f"{HAVE}: an error, so the tool or an argument was wrong."
_PART_ONLY = f"{HAVE}: only part of what was asked."
#: Stands for the words that the recipe may start the first line with.
_LONGEST_START = " " * 200


class Stepwise(TableSteps):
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
        written = await self.write(text, n_predict=LONGEST_CALL, stop=["\n"], grammar=grammar)
        item = written_calls.read(start + written.text, self.request.tools)
        call = item and self.call_of(item)
        if not call or self.turn.results_of(call) or not grounding.restates(call, failed):
            return None
        return Reply(remark, (call,), usage=self.usage)

    async def _go_on(self) -> Reply:
        have = await self._line(f"{HAVE}:")
        chances = await self.peek(f"{prompt(self.request)}{have}\n")
        is_enough = chances.get(ANSWER, 0) >= _ANSWER_CHANCE
        if not is_enough and (call := await self._call(have)):
            return call
        draft = await self._answer(f"{have}\n{ANSWER}:")
        if is_enough and self.has_made_up_number(draft) and (call := await self._call(_PART_ONLY)):
            return call
        return self.deliver(draft)

    async def _conclude(self) -> Reply:
        """The answer when no more calls are to be made."""
        outcomes = self.turn.outcomes
        has_failed = outcomes and outcomes[-1][1].is_error and not outcomes[-1][1].unfinished
        if has_failed or self._has_only_looked:
            return self.deliver(await self._answer(f"{ANSWER}:", COULD_NOT))
        draft = await self._answer(f"{await self._line(f'{HAVE}:')}\n{ANSWER}:")
        if self.has_made_up_number(draft):
            draft = await self._answer(f"{_PART_ONLY}\n{ANSWER}:", COULD_NOT)
        return self.deliver(draft)
