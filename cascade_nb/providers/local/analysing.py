"""How SmolLM3 answers from frames with pandas: code, a second try, and an answer from them."""

from functools import cached_property
from typing import ClassVar, NamedTuple

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Reply
from cascade_nb.providers.local import facts, frames, second_try, sheet, written_calls
from cascade_nb.providers.local.attempt import Draft
from cascade_nb.providers.local.categories import LOOKING, seen_in
from cascade_nb.providers.local.known_tools import NOTHING_PRINTED, PYTHON_TOOL
from cascade_nb.providers.local.mentions import names_the_tools
from cascade_nb.providers.local.second_try import code_of, printed_in
from cascade_nb.providers.local.sheet import FENCE
from cascade_nb.providers.local.steps import LONGEST_CALL, PART_ONLY, Layout
from cascade_nb.providers.local.stepwise_prompt import GENERAL, HAVE, IMPOSSIBLE, NEED
from cascade_nb.providers.local.table_steps import TableSteps
from cascade_nb.providers.local.turns import Round, Turn, turns_of

#: The chance of code from which some is written, and the same if a question names the data.
_CODE_CHANCE, _CODE_CHANCE_ON_TOPIC = 0.5, 0.25
_MOST_LEFT_OUT, _LONGEST_NAME = 4, 12
_SILENT = f"{NEED}: to print it."
_NO_FIGURE = f"{HAVE}: no figure.\n{NEED}: the code, corrected, with missing values dropped."
_BLOCK = f"{FENCE}python\n"


class Program(NamedTuple):
    #: Empty if the model wrote none, or did not finish it.
    code: str = ""
    sureness: float = 0


class Analysing(TableSteps):
    layout: ClassVar[Layout] = sheet.FOR_PANDAS
    beyond_the_end = (*sheet.BEYOND_THE_END, f"\n{FENCE}", "\nResult:")
    counts_for_itself = False

    @cached_property
    def turn(self) -> Turn:
        return second_try.with_one_program(super().turn)

    @property
    def _programs(self) -> list[Round]:
        return [one for one in self.turn.finished_rounds if one.remark != LOOKING]

    @cached_property
    def _pair(self) -> tuple[Round, Round] | None:
        return second_try.pair_in(super().turn.finished_rounds)

    async def _step(self) -> Reply:
        if self.request.output_schema and self._pair and self._doubt == facts.DISPUTED:
            return await self._withhold()
        return await super()._step()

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
        program = await self._program(self.prompt, await self._first_line())
        return self._running("", program) or await self._give_up()

    async def _first_line(self) -> str:
        """Left free, it starts with an import or with `df =`, and then strays from the examples."""
        if not self._copying:
            return ""
        word = await self.write(self.prompt + _BLOCK, n_predict=_LONGEST_NAME, stop=[*"[( "])
        starts = ("rows", "from", "import", *frames.offered(self.request.tools))
        return self._copying * (word.stop == " " and word.text in starts)

    @property
    def _copying(self) -> str:
        """A later question may build on an earlier one's rows, so it starts as it likes."""
        name, *others = frames.offered(self.request.tools)
        is_plain = not others and name != "rows" and len(turns_of(self.request.messages)) == 1
        return f"rows = {name}.copy()\n" * is_plain

    async def _program(self, text: str, start: str = "") -> Program:
        written = await self.write(text + _BLOCK + start, n_predict=LONGEST_CALL, stop=[FENCE])
        if written.cut or not written.text.strip():
            return Program()
        code = (start + written.text).rstrip()
        # Code that ran may have filtered the rows for what follows, so they are not set afresh.
        has_rows = "rows =" in code or any(not one.failures for one in self._programs)
        if "rows[" in code and not has_rows:
            code = self._copying + code
        return Program(await self._respelt(code), written.chance_of(written.text))

    def _running(self, remark: str, program: Program) -> Reply | None:
        """A call with this code, unless that has been run."""
        code = written_calls.runnable(program.code, self.request.tools)
        call = self.call_of({"name": PYTHON_TOOL, "arguments": {"code": code}})
        is_usable = code and self._is_new(call)
        return self._calling(remark, [call], program.sureness) if is_usable else None

    async def _after(self, remark: str) -> Reply | None:
        return self._running(remark, await self._program(f"{self.prompt}{remark}\n"))

    async def _second_try(self) -> Reply | None:
        """Nothing may be saved, drawn or changed twice, so both programs must only print."""
        (first, *later), tools = self._programs, self.request.tools
        if self._pair or later or not frames.only_reports(code_of(first), tools):
            return None
        start = (self._copying or frames.first_line(tools)) + "\n#"
        second = await self._program(second_try.prompt(self.request), start)
        if not frames.only_reports(second.code, tools):
            return None
        if printed_in(first):
            second = second._replace(code=second_try.kept_apart(second.code))
        return self._running(second_try.REMARK, second)

    async def _mend(self, failed: ToolCall, error: str) -> Reply | None:
        """Code that is drawn at random mostly runs and is wrong, so an error is left to stand."""
        return await self._second_try() or await self._after(f"{await self._to_correct('code')}.")

    async def _go_on(self) -> Reply:
        if call := await self._second_try():
            return call
        results = [result.content for one in self._programs for _, result in one.outcomes]
        is_first = len(results) == 1
        if is_first and not printed_in(self._programs[0]):
            remark = _SILENT if results == [NOTHING_PRINTED] else _NO_FIGURE
            if call := await self._after(remark):
                return call
        draft = await self._report()
        is_partial = is_first and draft.is_unfounded and not draft.is_shown
        return (is_partial and await self._after(PART_ONLY)) or await self._stand_by(draft)

    async def _stand_by(self, draft: Draft) -> Reply:
        if not self._programs:
            return await super()._stand_by(draft)
        left_out = second_try.left_out(draft.text, printed_in(self._programs[-1]))
        if 0 < len(left_out) <= _MOST_LEFT_OUT:
            draft = self.with_fact(draft, facts.also_printed(left_out))
        for name, value in self._unmatched:
            draft = self.with_fact(draft, facts.not_in_the_column(name, value))
        doubt = self._doubt
        return await super()._stand_by(self.with_fact(draft, doubt) if doubt else draft)

    @property
    def _unmatched(self) -> list[tuple[str, str]]:
        """Both programs may filter on a value that is not there, and so agree on zero."""
        seen = {column.name: column for column in seen_in(self._rounds) if not column.has_others}
        return [
            (name, value)
            for name, value, *_ in frames.comparisons(code_of(self._programs[-1]))
            if name in seen and value.casefold() not in map(str.casefold, seen[name].values)
        ]

    def _is_an_analysis(self, round: Round) -> bool:
        code, tools = code_of(round), self.request.tools
        has_figures = second_try.has_figures(round, self.turn.question)
        return (has_figures and frames.is_on_a_frame(code, tools)) or frames.only_reports(
            code, tools
        )

    @property
    def _doubt(self) -> str:
        if not self._pair:
            return facts.UNCONFIRMED * any(map(self._is_an_analysis, self._programs))
        first, second = map(printed_in, self._pair)
        if not (first and second):
            return facts.UNCONFIRMED
        if not second_try.agree(first, second, self.turn.question):
            return facts.DISPUTED
        return facts.UNCONFIRMED * (len(self._programs) > 1)
