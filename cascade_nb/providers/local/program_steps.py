"""The pandas code that SmolLM3 writes, its second try, and what an answer must say of the two."""

from functools import cached_property
from typing import NamedTuple

from cascade_nb.core.messages import Reply
from cascade_nb.providers.local import effects, facts, frames, second_try, written_calls
from cascade_nb.providers.local.attempt import Draft
from cascade_nb.providers.local.categories import LOOKING, seen_in
from cascade_nb.providers.local.known_tools import NOTHING_PRINTED, PYTHON_TOOL
from cascade_nb.providers.local.second_try import code_of, printed_in
from cascade_nb.providers.local.sheet import FENCE, FOR_PANDAS
from cascade_nb.providers.local.steps import LONGEST_CALL
from cascade_nb.providers.local.stepwise_prompt import HAVE, NEED
from cascade_nb.providers.local.table_steps import TableSteps
from cascade_nb.providers.local.turns import Round, Turn, turns_of

_MOST_LEFT_OUT, _LONGEST_NAME = 4, 12
_SILENT = f"{NEED}: to print it."
_NO_FIGURE = f"{HAVE}: no figure.\n{NEED}: the code, corrected, with missing values dropped."
_BLOCK = f"{FENCE}python\n"


class Program(NamedTuple):
    #: Empty if the model wrote none, or did not finish it.
    code: str = ""
    sureness: float = 0


class ProgramSteps(TableSteps):
    @cached_property
    def turn(self) -> Turn:
        return second_try.with_one_program(super().turn)

    @property
    def _past_the_look(self) -> list[Round]:
        return [one for one in self.turn.finished_rounds if one.remark != LOOKING]

    @property
    def _programs(self) -> list[Round]:
        return [one for one in self._past_the_look if one.outcomes[0][0].name == PYTHON_TOOL]

    @property
    def _is_on_the_sheet(self) -> bool:
        """Code that needs another tool's result is written in the chat, which has that result."""
        return bool(frames.offered(self.request.tools)) and self._programs == self._past_the_look

    @cached_property
    def _pair(self) -> tuple[Round, Round] | None:
        return second_try.pair_in(super().turn.finished_rounds)

    async def _step(self) -> Reply:
        if self.request.output_schema and self._pair and self._doubt == facts.DISPUTED:
            return await self._withhold()
        return await super()._step()

    async def _first_program(self) -> Reply | None:
        """Left free, it starts with an import or with `df =`, and then strays from the examples."""
        text, start = await self._sheet(), ""
        if self._copying:
            word = await self.write(text + _BLOCK, n_predict=_LONGEST_NAME, stop=[*"[( "])
            starts = ("rows", "from", "import", *frames.offered(self.request.tools))
            start = self._copying * (word.stop == " " and word.text in starts)
        return self._running("", await self._program(text, start))

    async def _next_program(self, remark: str) -> Reply | None:
        return self._running(remark, await self._program(f"{await self._sheet()}{remark}\n"))

    async def _sheet(self) -> str:
        await self._load(FOR_PANDAS)
        return FOR_PANDAS.prompt(self.request)

    async def _after_an_error(self) -> Reply | None:
        """Code that is drawn at random mostly runs and is wrong, so an error is left to stand."""
        second = await self._second_try()
        return second or await self._next_program(f"{await self._to_correct('code')}.")

    async def _after_a_result(self) -> Reply | None:
        """The second try, or else more code if the first gave nothing to report."""
        if call := await self._second_try():
            return call
        if len(self._programs) != 1 or printed_in(self._programs[0]):
            return None
        is_silent = self._programs[0].outcomes[-1][1].content == NOTHING_PRINTED
        return await self._next_program(_SILENT if is_silent else _NO_FIGURE)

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

    async def _second_try(self) -> Reply | None:
        """Nothing may be saved, drawn or changed twice, and the first may leave it no hint."""
        tools = self.request.tools
        if self._pair or len(self._programs) != 1:
            return None
        [first] = self._programs
        added = effects.columns_added(code_of(first), tools)
        if added is None or (added and not second_try.has_figures(first, self.turn.question)):
            return None
        start = (self._copying or frames.first_line(tools)) + "\n#"
        second = await self._program(second_try.prompt(self.request), start)
        if not printed_in(first):  # It takes the first one's place, so its names must last.
            is_safe = effects.columns_added(second.code, tools) == {}
            return self._running(second_try.REMARK, second) if is_safe else None
        if not effects.only_prints(second.code, tools):
            return None
        code = frames.without_stand_ins(second.code, tools)
        apart = second_try.kept_apart(code, frames.named_in(code, tools), added)
        return self._running(second_try.REMARK, second._replace(code=apart))

    async def _stand_by(self, draft: Draft) -> Reply:
        if not self._programs or not frames.offered(self.request.tools):
            return await super()._stand_by(draft)
        if left_out := self._figures_left_out(draft.text):
            draft = self.with_fact(draft, facts.also_printed(left_out))
        for name, value in self._unmatched:
            draft = self.with_fact(draft, facts.not_in_the_column(name, value))
        doubt = self._doubt
        return await super()._stand_by(self.with_fact(draft, doubt) if doubt else draft)

    def _figures_left_out(self, answer: str) -> list[str]:
        """Of two programs that agree, one may have a part of the question that the other forgot."""
        if self._past_the_look[-1] not in self._programs:
            return []
        programs = self._pair if self._pair and not self._doubt else self._programs[-1:]
        lists = (second_try.left_out(answer, printed_in(one)) for one in programs)
        return max((one for one in lists if len(one) <= _MOST_LEFT_OUT), key=len, default=[])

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
        only_reports = effects.columns_added(code, tools) == {}
        return only_reports or (has_figures and frames.is_on_a_frame(code, tools))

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
