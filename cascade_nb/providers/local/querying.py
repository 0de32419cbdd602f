"""How SmolLM3 answers from tables with SQL: a plan, a query, and an answer from its result."""

from typing import Any, ClassVar

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.messages import Reply
from cascade_nb.providers.local import facts, query_plans, sheet
from cascade_nb.providers.local.attempt import Draft
from cascade_nb.providers.local.categories import LOOKING, compared_in, seen_in
from cascade_nb.providers.local.known_tools import (
    DESCRIBE_TOOL,
    PLOT_TOOL,
    QUERY_TOOL,
    columns_of,
    with_quoted_columns,
)
from cascade_nb.providers.local.mentions import mentions, names_the_tools, speaks_of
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
    layout: ClassVar[Layout] = sheet.FOR_SQL
    beyond_the_end = (*sheet.BEYOND_THE_END, "\nSELECT ")

    async def _begin(self) -> Reply:
        chances = await self.peek(self.prompt)
        if await self._would_change_the_data():
            return await self._decline(f"{HAVE}: no way to change the data, only to read it.")
        is_on_topic = names_the_tools(self.turn.question, self.request.tools)
        least = _QUERY_CHANCE_ON_TOPIC if is_on_topic else _QUERY_CHANCE
        if (planning := chances.get(NEED, 0) + chances.get("SELECT", 0)) < least:
            return await self._from_memory(planning)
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

    async def _query(self, plan: str) -> Reply | None:
        """The call for this plan, unless it has been made."""
        wanted = plan.rpartition("\n")[2]
        if wanted == DESCRIPTION:
            call = self.call_of({"name": DESCRIBE_TOOL, "arguments": {}})
            return Reply(plan, (call,)) if self._is_new(call) else None
        return await self._select(plan, {"kind": CHARTS[wanted]} if wanted in CHARTS else {}, {})

    async def _select(
        self, plan: str, chart: dict[str, Any], drawing: dict[str, Any]
    ) -> Reply | None:
        """A new query, or a new chart if `chart` has the arguments of one."""
        settings: dict[str, Any] = {"n_predict": LONGEST_CALL, "stop": [";\n", *self._stops]}
        if chart.get("kind") == "hist":
            settings |= {"grammar": _ONE_COLUMN, "stop": [_GROUPING, *settings["stop"]]}
        written = await self.write(f"{self.prompt}{plan}\nSELECT", None, **settings | drawing)
        if chart.get("kind") == "line" and self._has_no_order(written.text):
            plan, chart = plan.replace("a line", "a bar"), chart | {"kind": "bar"}
        sql = with_quoted_columns(f"SELECT{written.text}".rstrip("; \n"), self.request.tools)
        name = PLOT_TOOL if chart else QUERY_TOOL
        call = self.call_of({"name": name, "arguments": chart | {"sql": sql}})
        is_usable = not written.cut and self._is_new(call)
        return self._calling(plan, [call], written.chance_of(written.text)) if is_usable else None

    def _has_no_order(self, selected: str) -> bool:
        """Whether x is a text column, whose values no line should join unless that is asked for."""
        x = selected.partition(",")[0].strip(' "')
        is_text = (x, "text") in columns_of(self.request.tools)
        return is_text and not mentions(self.turn.question, "line")

    async def _mend(self, failed: ToolCall, error: str) -> Reply | None:
        plan = await self._to_correct("query")
        chart = failed.arguments if failed.name == PLOT_TOOL else {}
        for drawing in DRAWINGS:
            if call := await self._select(plan, chart, drawing):
                return call
        return None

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

    async def _stand_by(self, draft: Draft) -> Reply:
        """Asked for tips that the table lacks, it gives the fares, and still calls them tips."""
        plans = (one.remark for one in self.turn.rounds)
        planned = query_plans.columns_in(plans, self.request.tools)
        ran = " ".join(call.arguments.get("sql", "") for call, _ in self.turn.succeeded)
        used = (name for name in planned if name.casefold() in ran.casefold())
        if unnamed := [name for name in used if not speaks_of(self.turn.question, name)]:
            draft = self.with_fact(draft, facts.source("column", unnamed))
        return await super()._stand_by(draft)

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
