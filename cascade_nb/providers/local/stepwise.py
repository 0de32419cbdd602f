"""How SmolLM3 is made to run a tool loop: at each step it makes calls, or it answers.

Each line that it writes starts with a word that says what follows. The recipe reads the chances
of those words to choose one, and starts a line for it where `grounding` finds something made up.
"""

from dataclasses import replace

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Reply, Request
from cascade_nb.providers.local import categories, formats, grounding, written_calls
from cascade_nb.providers.local.attempt import COULD_NOT, Draft
from cascade_nb.providers.local.catalogue import Bundled
from cascade_nb.providers.local.known_tools import PYTHON_TOOL
from cascade_nb.providers.local.mentions import names_the_tools
from cascade_nb.providers.local.openings import load_opening
from cascade_nb.providers.local.query_plans import columns_of
from cascade_nb.providers.local.steps import LONGEST_CALL
from cascade_nb.providers.local.stepwise_prompt import (
    ANSWER,
    CALL,
    GENERAL,
    HAVE,
    IMPOSSIBLE,
    NEED,
    opening,
    prompt,
    results_of,
)
from cascade_nb.providers.local.table_steps import TableSteps
from cascade_nb.providers.local.turns import turns_of
from cascade_nb.values.printed import Printed
from cascade_nb.values.quote import SEARCH_TOOL

#: The chance of a query above which one is made, and the same for a question that names the data.
_QUERY_CHANCE, _QUERY_CHANCE_ON_TOPIC = 0.45, 0.15
_REFUSAL_CHANCE_ON_TOPIC = 0.1
#: The share of a further call against an answer, and the same once a chain has begun.
_GO_ON_SHARE, _GO_ON_SHARE_IN_A_CHAIN = 0.35, 0.06
_SURE_OF_CALL = 0.5
_MOST_FAILURES = 4
_NOTHING_PRINTED = Printed("", None).rendered(1000).text
_WRONG_CALL = f"{HAVE}: an error, so the tool or an argument was wrong."
_SEARCHING = f"{NEED}: what the documents say."
_PART_ONLY = f"{HAVE}: only part of what was asked."
#: Stands for the words that the recipe may start the first line with.
_LONGEST_START = " " * 200


class Stepwise(TableSteps):
    @staticmethod
    def first_prompts(model: Bundled, request: Request) -> list[str]:
        return [prompt(request) + _LONGEST_START]

    @staticmethod
    def reworded(request: Request) -> dict[str, str]:
        turn = turns_of(request.messages)[-1]
        last = turn.rounds[-1]
        texts = list(results_of(last, request.tools))
        if last.remark == categories.LOOKING:
            asked = categories.with_mentions(turn.question, categories.seen_in([last]))
            texts = [f"(Of these values, it got only those that the question mentions.)\n{asked}"]
        return {call.id: text for (call, _), text in zip(last.outcomes, texts, strict=False)}

    async def reply(self) -> Reply:
        reply = await self._step()
        calls = [await self._respelt(call) for call in reply.tool_calls]
        return replace(reply, tool_calls=tuple(calls), usage=self.usage)

    async def _step(self) -> Reply:
        if not self.request.tools:
            return self.deliver(await self.draft(prompt(self.request)))
        await load_opening(self.server, opening(self.request), self.emit)
        if not self.request.may_call_tools or self.turn.was_denied:
            return await self._conclude()
        if not self.turn.finished_rounds:
            return await self._begin()
        if self._has_only_looked:
            return await self._planned_query() or await self._decline()
        if failures := [one for one in self.turn.rounds[-1].outcomes if one[1].is_error]:
            return await self._mend(failures[-1][0], failures[-1][1].content)
        return await self._check_spelling() or await self._go_on()

    async def _begin(self) -> Reply:
        chances = await self.peek(prompt(self.request))
        calling = chances.get(NEED, 0) + chances.get(CALL, 0)
        general, refusing = chances.get(GENERAL, 0), chances.get(IMPOSSIBLE, 0)
        is_on_topic = names_the_tools(self.turn.question, self.request.tools)
        if columns_of(self.request.tools):
            wants_call = calling > (_QUERY_CHANCE_ON_TOPIC if is_on_topic else _QUERY_CHANCE)
            may_be_general = not is_on_topic or general > calling
            if wants_call and not (may_be_general and await self._is_not_in_the_table()):
                return await self._look() or await self._planned_query() or await self._decline()
        # The model also starts a note when it is about to refuse, so a note counts for less.
        elif chances.get(CALL, 0) + chances.get(NEED, 0) / 3 > general + refusing:
            if call := await self._look() or await self._next_calls(chances):
                return call
            refusing += calling  # It wanted the tools, so an answer from memory would be a guess.
        if any(tool.name == SEARCH_TOOL for tool in self.request.tools):
            # It cannot know what the documents cover, and would answer from memory.
            return await self._call_for_it(_SEARCHING, SEARCH_TOOL, query=self.turn.question)
        if refusing > (_REFUSAL_CHANCE_ON_TOPIC if is_on_topic else general):
            return await self._decline()
        if is_on_topic:
            return await self._stand_by(await self._answer(f"{GENERAL}:"))
        # Beside the tools, it would say that they do not cover the question.
        draft = await self.draft(prompt(replace(self.request, tools=())))
        return await self._stand_by(draft)

    async def _next_calls(self, chances: dict[str, float]) -> Reply | None:
        """A note comes first only if the model is in doubt, since each word takes time."""
        is_sure = chances.get(CALL, 0) > _SURE_OF_CALL
        return await (self._call_after("") if is_sure else self._call())

    async def _go_on(self) -> Reply:
        results = [result.content for _, result in self.turn.succeeded]
        is_silent = results[-1:] == [_NOTHING_PRINTED] and _NOTHING_PRINTED not in results[:-1]
        if is_silent and (call := await self._more_code(f"{NEED}: to print the result.")):
            return call
        chances = await self.peek(prompt(self.request))
        # A refusal at this point is often premature, so the model first says what it needs.
        calling = sum(chances.get(word, 0) for word in (NEED, CALL, IMPOSSIBLE))
        is_chain = any(f"{NEED}: first" in one.remark for one in self.turn.rounds[-2:])
        share = (
            _GO_ON_SHARE_IN_A_CHAIN
            if is_chain and not columns_of(self.request.tools)
            else _GO_ON_SHARE
        )
        wants_call = calling > share * (calling + chances.get(ANSWER, 0))
        if wants_call and (call := await self._next_calls(chances)):
            return call
        if call := await self._with_a_named_tool(_PART_ONLY):
            return call
        draft = await self._answer(f"{ANSWER}:")
        names_a_call = grounding.quotes_a_new_call(draft.text, self.request.tools, self.turn)
        has_begun_a_note = not draft.text or draft.completion.stop or names_a_call
        is_partial = not draft.is_shown and (has_begun_a_note or draft.is_unfounded)
        if is_partial and not wants_call and (call := await self._call(_PART_ONLY)):
            return call
        return await self._stand_by(draft)

    async def _stand_by(self, draft: Draft) -> Reply:
        if not draft.text and not draft.completion.cut:
            return await self._give_up()
        # The plan of a query has already said whether an act is wanted.
        is_planned = self.turn.rounds and columns_of(self.request.tools)
        return self.deliver(draft if is_planned else await self.with_undone_act(draft))

    async def _mend(self, failed: ToolCall, error: str) -> Reply:
        rounds = [one for one in self.turn.rounds if any(r.is_error for _, r in one.outcomes)]
        if len(rounds) >= _MOST_FAILURES:
            call = None
        elif failed.name in written_calls.IN_A_BLOCK:
            cause = await self._line(f"{HAVE}: an error, because")
            call = await self._more_code(f"{cause}\n{NEED}: the code, corrected.", failed.name)
        else:
            call = await self._from_another_supplier(failed)
            call = call or await self._for_a_misfit(failed, has_failed=True)
            call = call or await self._call(_WRONG_CALL) or await self._reformat(failed, error)
        return call or await self._conclude()

    async def _more_code(self, remark: str, name: str = PYTHON_TOOL) -> Reply | None:
        """Greedy decoding tends to copy the code that failed, so later tries are drawn."""
        start = written_calls.block_opening(name, self.request.tools)
        text = f"{prompt(self.request)}{remark}\n{CALL}: {start}"
        for drawing in ({}, {"temperature": 0.8, "seed": 1}):
            code = await self.write(text, None, n_predict=LONGEST_CALL, stop=["\n```"], **drawing)
            item = written_calls.read(f"{start}{code.text}\n```", self.request.tools)
            call = self.call_of(item) if item and code.text.strip() and not code.cut else None
            if call and self._is_new(call):
                return Reply(remark, (call,), usage=self.usage)
        return None

    async def _reformat(self, failed: ToolCall, error: str) -> Reply | None:
        """The same call with its values written differently. Other values would be a guess."""
        remark = f"{HAVE}: an error.\n{NEED}: the same call, in the format that it asks for."
        start = f"{failed.name}("
        text = f"{prompt(self.request)}{remark}\n{CALL}: {start}"
        grammar = formats.grammar_for(failed, error)
        written = await self.write(text, n_predict=LONGEST_CALL, stop=["\n"], grammar=grammar)
        item = written_calls.read(start + written.text, self.request.tools)
        call = item and self.call_of(item)
        if not call or self.turn.results_of(call) or not grounding.restates(call, failed):
            return None
        return Reply(remark, (call,), usage=self.usage)

    async def _conclude(self) -> Reply:
        """The answer when no more calls are to be made."""
        results = [result for one in self.turn.rounds[-1:] for _, result in one.outcomes]
        has_failed = results and all(one.is_error and not one.unfinished for one in results)
        if has_failed or self._has_only_looked:
            return self.deliver(await self._answer(f"{ANSWER}:", COULD_NOT))
        draft = await self._answer(f"{ANSWER}:")
        return await (self._give_up() if draft.is_unfounded else self._stand_by(draft))

    async def _give_up(self) -> Reply:
        return self.deliver(await self._answer(f"{_PART_ONLY}\n{ANSWER}:", COULD_NOT))

    async def _decline(self) -> Reply:
        return self.deliver(await self._answer(f"{IMPOSSIBLE}:", "I cannot"))
