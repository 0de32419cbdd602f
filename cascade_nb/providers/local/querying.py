"""How SmolLM3 answers from tables with SQL: a plan, a query, and an answer from its result."""

from typing import Any, ClassVar

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Reply
from cascade_nb.providers.local import query_plans, sheet
from cascade_nb.providers.local.categories import LOOKING, compared_in, seen_in
from cascade_nb.providers.local.known_tools import DESCRIBE_TOOL, PLOT_TOOL, QUERY_TOOL, columns_of
from cascade_nb.providers.local.mentions import mentions, names_the_tools
from cascade_nb.providers.local.query_plans import CHARTS, DESCRIPTION, ROWS
from cascade_nb.providers.local.steps import DRAWINGS, LONGEST_CALL, PART_ONLY, Layout
from cascade_nb.providers.local.stepwise_prompt import ANSWER, HAVE, NEED
from cascade_nb.providers.local.table_steps import TableSteps
from cascade_nb.providers.local.turns import inert

#: The chance of a plan from which a query is made, and the same if a question names the data.
_QUERY_CHANCE, _QUERY_CHANCE_ON_TOPIC = 0.5, 0.25
_CHANGING_STATEMENTS = (" UPDATE", " DELETE", " INSERT", " ALTER", " DROP")
_LEAST_CHANCE_OF_CHANGE = 0.1
#: Below this chance of an answer after a figure, the question may have another part.
_SURE_OF_ANSWER = 0.7
_MOST_QUERIES = 5
#: Left free, it groups and counts the values for a histogram itself.
_ONE_COLUMN, _GROUPING = r'root ::= " " [^,;\n]+ " FROM " [^;\n]+ ";\n"', " GROUP BY"


class Querying(TableSteps):
    layout: ClassVar[Layout] = sheet
    beyond_the_end = sheet.BEYOND_THE_END

    async def _begin(self) -> Reply:
        chances = await self.peek(self.prompt)
        if await self._would_change_the_data():
            return await self._decline(f"{HAVE}: no way to change the data, only to read it.")
        is_on_topic = names_the_tools(self.turn.question, self.request.tools)
        least = _QUERY_CHANCE_ON_TOPIC if is_on_topic else _QUERY_CHANCE
        if chances.get(NEED, 0) + chances.get("SELECT", 0) < least:
            return await self._from_memory()
        return await self._look() or await self._after_the_look()

    async def _would_change_the_data(self) -> bool:
        """It goes by the statement that the model would start, if it were free to."""
        chances = await self.peek(f"{self.prompt}SQL:")
        changing = sum(chances.get(word, 0) for word in _CHANGING_STATEMENTS)
        return changing > max(chances.get(" SELECT", 0), _LEAST_CHANCE_OF_CHANGE)

    async def _after_the_look(self) -> Reply:
        return await self._query(await self._plan()) or await self._give_up()

    async def _plan(self, have: str = "") -> str:
        start, tools = f"{have}\n{NEED}:".lstrip(), self.request.tools
        plan = await self._line(start, grammar=query_plans.grammar_for(tools))
        if grammar := query_plans.grammar_to_finish(plan, tools):
            plan = await self._line(start, grammar=grammar)
        compared = compared_in(self.turn.question, seen_in(self._rounds))
        return query_plans.for_each(plan, compared) if compared else plan

    async def _query(self, plan: str, like: ToolCall | None = None) -> Reply | None:
        """A new call for this plan, or in the place of the call `like`."""
        wanted = plan.rpartition("\n")[2]
        if wanted == DESCRIPTION:
            call = self.call_of({"name": DESCRIBE_TOOL, "arguments": {}})
            return Reply(plan, (call,)) if self._is_new(call) else None
        name, arguments = QUERY_TOOL, {}
        if wanted in CHARTS:
            name, arguments = PLOT_TOOL, {"kind": CHARTS[wanted]}
        elif like and like.name == PLOT_TOOL:
            name, arguments = PLOT_TOOL, like.arguments
        settings: dict[str, Any] = {"n_predict": LONGEST_CALL, "stop": [";\n", *self._stops]}
        if arguments.get("kind") == "hist":
            settings |= {"grammar": _ONE_COLUMN, "stop": [_GROUPING, *settings["stop"]]}
        for drawing in DRAWINGS if like else DRAWINGS[:1]:
            written = await self.write(f"{self.prompt}{plan}\nSELECT", None, **settings | drawing)
            sql = f"SELECT{written.text}".rstrip("; \n")
            if arguments.get("kind") == "line" and self._has_no_order(written.text):
                plan, arguments = plan.replace("a line", "a bar"), arguments | {"kind": "bar"}
            call = self.call_of({"name": name, "arguments": arguments | {"sql": sql}})
            if not written.cut and self._is_new(call):
                return self._calling(plan, [call], written.chance_of(written.text))
        return None

    def _has_no_order(self, selected: str) -> bool:
        """Whether x is a text column, whose values no line should join unless that is asked for."""
        x = selected.partition(",")[0].strip(' "')
        is_text = (x, "text") in columns_of(self.request.tools)
        return is_text and not mentions(self.turn.question, "line")

    async def _mend(self, failed: ToolCall, error: str) -> Reply | None:
        cause = await self._line(f"{HAVE}: an error, because")
        return await self._query(f"{cause}\n{NEED}: the query, corrected", failed)

    async def _go_on(self) -> Reply:
        chances = await self.peek(self.prompt)
        wants_more = query_plans.is_for_a_figure(self._first_plan) and (
            chances.get(ANSWER, 0) < _SURE_OF_ANSWER
        )
        if wants_more and (call := await self._another()):
            return call
        # Without the question again, it answers what the last of several results answers.
        is_in_parts = sum(call.name == QUERY_TOOL for call, _ in self.turn.succeeded) > 1
        draft = await self._report(inert(f"{sheet.QUESTION}: {self.turn.question}") * is_in_parts)
        is_partial = draft.is_unfounded and not draft.is_shown
        if is_partial and not wants_more and (call := await self._another()):
            return call
        return await self._stand_by(draft)

    async def chance_of_an_act(self, **settings: Any) -> float:
        """For an act that is not SQL's, such as an email, it plans a list of rows or nothing."""
        return await super().chance_of_an_act(**settings) if self._first_plan in (ROWS, "") else 0

    @property
    def _first_plan(self) -> str:
        return next((one.remark for one in self.turn.rounds if one.remark != LOOKING), "")

    async def _another(self) -> Reply | None:
        if len(self.turn.rounds) > _MOST_QUERIES:
            return None
        return await self._query(await self._plan(PART_ONLY))
