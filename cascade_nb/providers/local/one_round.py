"""How SmolLM2 is made to run a tool loop.

It is good at turning a question into calls, and at answering from results in a prompt that
mentions no tools. Shown a result beside the tools, it repeats the call or invents one. So a
question gets one round of calls, and another only to mend a failure.
"""

from dataclasses import replace

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import ResultReworded
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.providers.local import one_round_prompts as prompts
from cascade_nb.providers.local.attempt import COULD_NOT, Attempt, Draft
from cascade_nb.providers.local.catalogue import Bundled
from cascade_nb.providers.local.known_tools import QUERY_TOOL
from cascade_nb.providers.local.mentions import names_the_tools
from cascade_nb.providers.local.ranking import Ranking
from cascade_nb.providers.local.schemas import calls_schema
from cascade_nb.providers.local.turns import turns_of

# Each prompt has its own slot, so that an answer does not evict the tools' prefix.
TOOL_SLOT, ANSWER_SLOT = range(2)
# The model leans to the tools listed first, so even this chance of the decoy means "no tool".
_DECOY_CHANCE = 0.1
# Given more tries, it changes the question until a call succeeds.
_ROUNDS = 2
_MOST_CALLS = 6


def may_pick_tools(request: Request) -> bool:
    if not request.may_call_tools or request.messages[-1].role != "tool":
        return request.may_call_tools
    turn = turns_of(request.messages)[-1]
    failed = any(_mendable(result) for _, result in turn.rounds[-1].outcomes)
    return failed and len(turn.finished_rounds) < _ROUNDS


def _mendable(result: Message) -> bool:
    # Whoever denied a call should not be asked again.
    return result.is_error and result.state != "denied"


class OneRound(Attempt):
    slots = 2

    @classmethod
    def first_prompts(cls, model: Bundled, request: Request) -> list[str]:
        texts = [f"{prompts.answer_prompt(request)} {COULD_NOT}"]
        if may_pick_tools(request):
            texts.append(
                prompts.tool_prompt(request, model.trained_on_tools) + prompts.NAME_OPENING
            )
        return texts

    @staticmethod
    def reworded(request: Request) -> dict[str, str]:
        outcomes = turns_of(request.messages)[-1].rounds[-1].outcomes
        return {one[0].id: prompts.result_text(*one, request.tools) for one in outcomes}

    async def reply(self) -> Reply:
        if may_pick_tools(self.request) and (
            reply := await self._without_tools() or await self._pick_tools()
        ):
            return reply
        return await self._checked(await self._answer())

    async def _checked(self, draft: Draft) -> Reply:
        # The two smallest models cannot tell a change from a look-up.
        has_failed = self.turn.outcomes and not self.turn.succeeded
        if self.model.trained_on_tools and self.request.tools and not has_failed:
            draft = await self.with_acts(draft, id_slot=ANSWER_SLOT)
        return self.deliver(draft)

    async def _answer(self) -> Draft:
        # Left to itself, it draws conclusions about the data from an error.
        has_failed = self.turn.outcomes and not self.turn.succeeded
        prompt, start = prompts.answer_prompt(await self._ranked()), COULD_NOT if has_failed else ""
        return await self.draft(prompt, start, id_slot=ANSWER_SLOT)

    async def _ranked(self) -> Request:
        """The request, with a last table that starts at the end which the question is about."""
        *earlier, last = self.request.messages
        is_able = self.model.trained_on_tools and last.role == "tool"
        if not is_able or not (ranking := Ranking.asked_for(self.turn.question, last.content)):
            return self.request
        verdict = await self.send(
            ranking.prompt, n_predict=12, grammar=ranking.grammar, id_slot=ANSWER_SLOT
        )
        ranked = replace(last, content=ranking.table(verdict.text) or last.content)
        request = replace(self.request, messages=(*earlier, ranked))
        self.emit(ResultReworded(last.call_id, self.reworded(request)[last.call_id]))
        return request

    async def _pick_tools(self) -> Reply | None:
        trained = self.model.trained_on_tools
        prompt = prompts.tool_prompt(self.request, trained)
        schema = calls_schema(self.request.tools, _MOST_CALLS if trained else 1)
        written = await self.write(prompt, id_slot=TOOL_SLOT, json_schema=schema)
        calls: list[ToolCall] = []
        for call in map(self.call_of, written.objects):
            if all(map(_mendable, self.turn.results_of(call))) and call not in calls:
                calls.append(call)
        return self.finished(written, calls=calls) if calls or written.cut else None

    async def _without_tools(self) -> Reply | None:
        """The answer to a general question. Beside a table, a figure of its own is suspect."""
        tools = self.request.tools
        is_on_topic = names_the_tools(self.turn.question, tools)
        if not self.model.trained_on_tools or self.turn.rounds or is_on_topic:
            return None
        prompt = prompts.tool_prompt(self.request, True) + prompts.NAME_OPENING
        chances = await self.peek(prompt, id_slot=TOOL_SLOT)
        if chances.get(prompts.decoy_word(tools), 0) <= _DECOY_CHANCE:
            return None
        draft = await self._answer()
        has_table = any(tool.name == QUERY_TOOL for tool in tools)
        return None if has_table and draft.is_unfounded else await self._checked(draft)
