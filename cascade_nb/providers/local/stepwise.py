"""How SmolLM3 is made to run a tool loop: at each step it makes calls, or it answers."""

from dataclasses import replace

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Reply
from cascade_nb.core.text import one_line
from cascade_nb.providers.local import facts, formats, grounding, second_opinion, written_calls
from cascade_nb.providers.local.attempt import Draft
from cascade_nb.providers.local.chain_steps import ChainSteps, lack_of
from cascade_nb.providers.local.known_tools import DATA_TOOLS, NOTHING_PRINTED, PYTHON_TOOL
from cascade_nb.providers.local.mentions import (
    asks_by_name,
    described_flags,
    mentions,
    names_the_tools,
    shares_a_word,
    speaks_of,
    unmentioned_choices,
    words,
)
from cascade_nb.providers.local.steps import DRAWINGS, LONGEST_CALL, PART_ONLY
from cascade_nb.providers.local.stepwise_prompt import (
    ANSWER,
    CALL,
    GENERAL,
    HAVE,
    IMPOSSIBLE,
    NEED,
)
from cascade_nb.values.quote import SEARCH_TOOL

_REFUSAL_CHANCE_ON_TOPIC = 0.1
#: After a note, a call needs this share of the chances of calling and of refusing. Once a turn has
#: calls, the model refuses too soon.
_FIRST_CALL_SHARE, _LATER_CALL_SHARE = 0.6, 0.15
#: The share of a further call against an answer, and the same once a chain has begun.
_GO_ON_SHARE, _GO_ON_SHARE_IN_A_CHAIN = 0.2, 0.06
_SURE_OF_CALL = 0.5
#: From this chance of a call or a note, a second opinion is worth its time.
_LEAST_DOUBT = 0.3
#: The second opinion leans to a call.
_WOULD_CALL = 0.6
_LONGEST_FLAG = 100
_WRONG_CALL = f"{HAVE}: an error, so the tool or an argument was wrong."
_SEARCHING = f"{NEED}: what the documents say."


class Stepwise(ChainSteps):
    async def _step(self) -> Reply:
        reply = await super()._step()
        calls = [await self._in_the_tables_words(call) for call in reply.tool_calls]
        return replace(reply, tool_calls=tuple(calls))

    async def _in_the_tables_words(self, call: ToolCall) -> ToolCall:
        code = call.arguments.get("code")
        if call.name != PYTHON_TOOL or not isinstance(code, str):
            return call
        return self.call_of({"name": call.name, "arguments": {"code": await self._respelt(code)}})

    async def _begin(self) -> Reply:
        if not self._has(PYTHON_TOOL):
            # If it is asked later, the server may lose the prompt that it has to put aside.
            await self.chance_of_an_act()
        chances = await self.peek(self.prompt)
        calling, noting = chances.get(CALL, 0), chances.get(NEED, 0)
        general, refusing = chances.get(GENERAL, 0), chances.get(IMPOSSIBLE, 0)
        # The model also starts a note when it is about to refuse, so a note counts for less.
        wants_call = calling + noting / 3 > general + refusing
        # It refuses "the current weather" by habit, but not once it has said what it needs.
        is_named = asks_by_name(self.turn.question, self.request.tools)
        wants_call = wants_call or (is_named and calling + noting > general)
        if call := await self._first_calls(chances, wants_call):
            return call
        if wants_call:  # An answer from memory would then be a guess.
            refusing += calling + noting
        if self._has(SEARCH_TOOL):
            # It cannot know what the documents cover, and would answer from memory.
            return await self._call_for_it(_SEARCHING, SEARCH_TOOL, query=self.turn.question)
        is_on_topic = names_the_tools(self.turn.question, self.request.tools)
        if refusing > (_REFUSAL_CHANCE_ON_TOPIC if is_on_topic else general):
            return await self._decline()
        return await self._from_memory(calling + noting, f"{GENERAL}:" * is_on_topic)

    async def _first_calls(self, chances: dict[str, float], wants_call: bool) -> Reply | None:
        """A second opinion settles a doubt. It cannot plan a chain, so it only bars a lone tool."""
        calling = chances.get(CALL, 0)
        is_in_doubt = calling <= _SURE_OF_CALL and calling + chances.get(NEED, 0) > _LEAST_DOUBT
        asking = second_opinion.prompt(self.request) if is_in_doubt else None
        is_alone = len(self.request.tools) == 1
        if asking and is_alone and not await self._would_call(asking):
            return None
        if wants_call and (reply := await self._look() or await self._next_calls(chances)):
            return reply
        if not asking or not (is_alone or await self._would_call(asking)):
            return None
        # The calls that it is talked into are often wrong, so none may change anything.
        reply = await self._call_after(await self._line(f"{NEED}:"))
        acts = [await self.may_change_something(call) for call in reply.tool_calls] if reply else []
        return None if any(acts) else reply

    async def _would_call(self, prompt: str) -> bool:
        return (await self.peek(prompt)).get(second_opinion.CALLING, 0) > _WOULD_CALL

    async def _after_the_look(self) -> Reply:
        return await self._call_after("") or await self._decline()

    async def _next_calls(self, chances: dict[str, float]) -> Reply | None:
        """A note comes first only if the model is in doubt, since each word takes time."""
        is_sure = chances.get(CALL, 0) > _SURE_OF_CALL
        return await (self._call_after("") if is_sure else self._call())

    async def _call(self, have: str = "", *, is_retry: bool = False) -> Reply | None:
        """Calls after a line on what is needed. None if the model has no new call to make."""
        remark = await self._line(f"{have}\n{NEED}:".lstrip() + " first" * is_retry)
        chances = await self.peek(f"{self.prompt}{remark}\n")
        calling = chances.get(CALL, 0)
        refusing = chances.get(IMPOSSIBLE, 0) + chances.get(GENERAL, 0)
        share = _LATER_CALL_SHARE if self.turn.rounds else _FIRST_CALL_SHARE
        if calling < share * (calling + refusing):
            return None
        return await self._call_after(remark, is_retry=is_retry)

    async def _call_after(self, remark: str, *, is_retry: bool = False) -> Reply | None:
        """A model that lacks an argument is asked, once, to get that first. It never guesses."""
        if self._is_on_the_sheet and not self._programs and await self._wants_python():
            return await self._first_program()
        text = self.prompt + (remark and f"{remark}\n")
        first = await self._written_call(text, insists=is_retry)
        if first.lacking:
            have = lack_of(first.lacking[0])
            may_get_it = not is_retry and len(self.request.tools) > 1
            return await self._call(have, is_retry=True) if may_get_it else None
        if not first.call:
            return None
        may_misfit = self._is_new(first.call) and not is_retry
        if may_misfit and (other := await self._for_a_misfit(first.call)):
            return other
        # It may list a call that it has made, and then those that it had left out.
        calls = [call for call in await self._with_the_rest(text, first) if self._is_new(call)]
        return self._calling(remark, calls, first.sureness) if calls else None

    def _is_new(self, call: ToolCall) -> bool:
        """Unsure of a result, it tries the tool's other options, and then mixes up the results."""
        return super()._is_new(call) and not any(
            grounding.only_varies(call, made, tool, self.turn)
            for made, tool in self._users_calls
            if made.name == call.name
        )

    @property
    def _users_calls(self) -> list[tuple[ToolCall, ToolSpec]]:
        """Each call that succeeded, with its tool, unless that is one of the data tools."""
        tools = {tool.name: tool for tool in self.request.tools if tool.name not in DATA_TOOLS}
        return [(call, tools[call.name]) for call, _ in self.turn.succeeded if call.name in tools]

    async def _go_on(self) -> Reply:
        if self._is_on_the_sheet and (call := await self._after_a_result()):
            return call
        results = [result.content for _, result in self.turn.succeeded]
        is_silent = results[-1:] == [NOTHING_PRINTED] and NOTHING_PRINTED not in results[:-1]
        if is_silent and (call := await self._more_code(f"{NEED}: to print the result.")):
            return call
        chances = await self.peek(self.prompt)
        # A refusal at this point is often premature, so the model first says what it needs.
        calling = sum(chances.get(word, 0) for word in (NEED, CALL, IMPOSSIBLE))
        is_chain = any(f"{NEED}: first" in one.remark for one in self.turn.rounds[-2:])
        share = _GO_ON_SHARE_IN_A_CHAIN if is_chain else _GO_ON_SHARE
        wants_call = calling > share * (calling + chances.get(ANSWER, 0))
        if wants_call and (call := await self._next_calls(chances)):
            return call
        # It may be sure that it can answer, and then make up what a tool that is named would give.
        asked_for = self._named_in(self.turn.question)
        if call := await self._next_in_the_chain(asked_for):
            return call
        is_in_doubt = chances.get(IMPOSSIBLE, 0) > _REFUSAL_CHANCE_ON_TOPIC
        taken = ", ".join(self._unasked_choices) if is_in_doubt else ""
        draft = await self._report(taken and f"{HAVE}: only the result for the {taken}.")
        names_a_call = grounding.quotes_a_new_call(draft.text, self.request.tools, self.turn)
        has_begun_a_note = not draft.text or draft.completion.stop or names_a_call
        is_partial = not draft.is_shown and (has_begun_a_note or draft.is_unfounded)
        call = await self._call(PART_ONLY) if is_partial and not wants_call else None
        if call and (has_begun_a_note or self._follows_on(call.tool_calls[0])):
            return call
        if draft.is_shown:
            return await self._stand_by(draft)
        if names_a_call:
            return await self._next_in_the_chain(self._unused_tools) or await self._give_up()
        spoken_of = [tool for tool in self._named_in(draft.text) if tool not in asked_for]
        return await self._next_in_the_chain(spoken_of) or await self._stand_by(draft)

    def _named_in(self, text: str) -> list[ToolSpec]:
        return [tool for tool in self._unused_tools if mentions(text, tool.name)]

    def _follows_on(self, call: ToolCall) -> bool:
        """Told that it has only a part, it would try any other tool on the question's values."""
        used = {made.name for made, _ in self.turn.outcomes}
        own_words = " ".join(words(call.name) - words(" ".join(used)))
        is_asked = call.name in used or shares_a_word(self.turn.question, own_words)
        return is_asked or not call.arguments or grounding.takes_from_a_result(call, self.turn)

    async def _stand_by(self, draft: Draft) -> Reply:
        """Whatever it is told, it may rename a choice that it took, or miss a "not" by a flag."""
        if unnamed := [one for one in self._unasked_choices if not speaks_of(draft.text, one)]:
            draft = self.with_fact(draft, facts.source("choice", unnamed))
        flags = {
            f"{name}: {one_line(about, _LONGEST_FLAG).rstrip('.')}": None
            for call, tool in self._users_calls
            for name, about in described_flags(self.turn.question, tool).items()
            if call.arguments.get(name) is True
        }
        if flags:
            draft = self.with_fact(draft, facts.source("option", list(flags)))
        return await super()._stand_by(draft)

    @property
    def _unasked_choices(self) -> list[str]:
        taken = {
            choice: None
            for call, tool in self._users_calls
            for _, choice in unmentioned_choices(call, tool, self.turn.question)
        }
        return list(taken)

    async def _mend(self, failed: ToolCall, error: str) -> Reply | None:
        if self._is_on_the_sheet:
            return await self._after_an_error()
        if failed.name in written_calls.IN_A_BLOCK:
            return await self._more_code(f"{await self._to_correct('code')}.", failed.name)
        call = await self._from_another_supplier(failed)
        call = call or await self._for_a_misfit(failed, has_failed=True)
        return call or await self._call(_WRONG_CALL) or await self._reformat(failed, error)

    async def _more_code(self, remark: str, name: str = PYTHON_TOOL) -> Reply | None:
        start = written_calls.block_opening(name, self.request.tools)
        text = f"{self.prompt}{remark}\n{CALL}: {start}"
        for drawing in DRAWINGS:
            code = await self.write(text, None, n_predict=LONGEST_CALL, stop=["\n```"], **drawing)
            item = written_calls.read(f"{start}{code.text}\n```", self.request.tools)
            call = self.call_of(item) if item and code.text.strip() and not code.cut else None
            if call and self._is_new(call):
                return Reply(remark, (call,))
        return None

    async def _reformat(self, failed: ToolCall, error: str) -> Reply | None:
        """The same call with its values written differently. Other values would be a guess."""
        remark = f"{HAVE}: an error.\n{NEED}: the same call, in the format that it asks for."
        start = f"{failed.name}("
        text = f"{self.prompt}{remark}\n{CALL}: {start}"
        grammar = formats.grammar_for(failed, error)
        written = await self.write(text, n_predict=LONGEST_CALL, stop=["\n"], grammar=grammar)
        item = written_calls.read(start + written.text, self.request.tools)
        call = item and self.call_of(item)
        if not call or self.turn.results_of(call) or not grounding.restates(call, failed):
            return None
        return None if grounding.rounded_arguments(call, self.request) else Reply(remark, (call,))
