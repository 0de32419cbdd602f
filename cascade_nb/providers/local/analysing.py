"""How SmolLM3 answers when Python on frames is its only tool: it goes on with a sheet."""

from typing import ClassVar

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Reply
from cascade_nb.providers.local import sheet
from cascade_nb.providers.local.mentions import names_the_tools
from cascade_nb.providers.local.program_steps import ProgramSteps
from cascade_nb.providers.local.sheet import FENCE
from cascade_nb.providers.local.steps import PART_ONLY, Layout
from cascade_nb.providers.local.stepwise_prompt import GENERAL, IMPOSSIBLE

#: The chance of code from which some is written, and the same if a question names the data.
_CODE_CHANCE, _CODE_CHANCE_ON_TOPIC = 0.5, 0.25


class Analysing(ProgramSteps):
    layout: ClassVar[Layout] = sheet.FOR_PANDAS
    beyond_the_end = (*sheet.BEYOND_THE_END, f"\n{FENCE}", "\nResult:")
    counts_for_itself = False

    async def _begin(self) -> Reply:
        chances = await self.peek(self.prompt)
        coding = chances.get(FENCE, 0)
        if chances.get(IMPOSSIBLE, 0) > max(coding, chances.get(GENERAL, 0)):
            return await self._decline()
        is_on_topic = names_the_tools(self.turn.question, self.request.tools)
        if coding < (_CODE_CHANCE_ON_TOPIC if is_on_topic else _CODE_CHANCE):
            return await self._from_memory(coding)
        return await self._look() or await self._after_the_look()

    async def _after_the_look(self) -> Reply:
        return await self._first_program() or await self._give_up()

    async def _mend(self, failed: ToolCall, error: str) -> Reply | None:
        return await self._after_an_error()

    async def _go_on(self) -> Reply:
        if call := await self._after_a_result():
            return call
        draft = await self._report()
        is_partial = len(self._programs) == 1 and draft.is_unfounded and not draft.is_shown
        return (is_partial and await self._next_program(PART_ONLY)) or await self._stand_by(draft)
