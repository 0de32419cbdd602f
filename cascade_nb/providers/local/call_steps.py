"""The calls that SmolLM3 writes, and the checks on each before it is made.

It tends to stop early, in a call's arguments and in a list of calls. Where it hesitated, it is
made to go on, and what it adds is kept only if the question states it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Message, Request
from cascade_nb.providers.local import call_grammar, grounding, written_calls
from cascade_nb.providers.local.completion import Completion
from cascade_nb.providers.local.known_tools import DATA_TOOLS
from cascade_nb.providers.local.mentions import (
    described_flags,
    mentions_a_choice,
    unmentioned_choices,
)
from cascade_nb.providers.local.program_steps import ProgramSteps
from cascade_nb.providers.local.schemas import by_need, simplified
from cascade_nb.providers.local.steps import LONGEST_CALL
from cascade_nb.providers.local.stepwise_prompt import CALL, HAVE
from cascade_nb.providers.local.turns import inert

_MOST_CALLS = 20
#: From this chance, a value that the model was not given counts as worked out.
_SURE_OF_VALUE = 0.5
#: Below this chance, it only took a value from the tool's description because it had to.
_WILLING = 0.25
#: Below this chance, it wanted a choice that the tool lacks, and the grammar gave it another.
_FORCED_CHOICE = 0.1
#: Below this chance, it had no wish to call any of the few tools that it was held to.
_FORCED_TOOL = 0.02
#: From this chance of ending a text at the question's own words, what it adds to them is a guess.
_END_OF_TEXT = 0.25
#: From these chances of another argument and of another call, the model has hesitated.
_MORE_ARGUMENTS, _MORE_CALLS = 0.1, 0.05
#: Asked whether an option is wanted, it leans to yes.
_ODDS_OF_FLAG = 4


class Written(NamedTuple):
    """One call as the model wrote it."""

    #: None if the text is no call to one of the tools.
    call: ToolCall | None
    sureness: float = 0
    #: The chance of another line after it, which is 1 if the model began one.
    goes_on: float = 0
    #: The required arguments that the model made up.
    lacking: Sequence[str] = ()


class CallSteps(ProgramSteps):
    async def _written_call(
        self, text: str, among: Sequence[ToolSpec] = (), *, insists: bool = False
    ) -> Written:
        tools = {tool.name: tool for tool in self.request.tools}
        line = await self._call_line(f"{text}{CALL}:", among or self.request.tools)
        if not (item := written_calls.read(line.text, self.request.tools)):
            return Written(None)
        # After Python it would write more of that, which says nothing against another tool.
        if among and not self._programs and line.chance_of(item["name"]) < _FORCED_TOOL:
            return Written(None)
        has_ended_the_line = line.stop or line.text.endswith("\n")
        goes_on = 1 if has_ended_the_line else line.chance_at_the_end("\n")
        tool, call, lacking = tools[item["name"]], self.call_of(item), []
        if tool.name not in {*written_calls.IN_A_BLOCK, *DATA_TOOLS}:
            # A name may be the id after all, if the model finds no tool to look it up with.
            lacking = self._lacking(call, tool, line, takes_names=insists or len(tools) == 1)
            arguments = self._without_guesses(call, tool, line)
            if not lacking:
                arguments |= await self._left_out(text, tool, arguments, line)
                arguments |= await self._flags_left_out(text, call, tool)
            call = self.call_of(item | {"arguments": arguments})
        return Written(call, line.chance_of(line.text), goes_on, lacking)

    async def _call_line(
        self, text: str, tools: Sequence[ToolSpec], *, is_begun: bool = False
    ) -> Completion:
        return await self.write(
            text,
            n_predict=LONGEST_CALL,
            n_probs=5,
            grammar=call_grammar.grammar_for(tools, is_begun=is_begun),
            stop=[] if any(tool.name in written_calls.IN_A_BLOCK for tool in tools) else ["\n"],
        )

    def _lacking(
        self, call: ToolCall, tool: ToolSpec, line: Completion, *, takes_names: bool
    ) -> list[str]:
        """The required arguments that it made up, and the values that a type forced on it."""
        from_nowhere = grounding.guessed_arguments(
            call,
            self.request,
            lambda name, value: line.chance_in_any_spelling(value, name) > _SURE_OF_VALUE,
        )
        names = [] if takes_names else grounding.names_as_ids(call, self.request)
        doubtful = [*from_nowhere, *self._unasked(call, line, _WILLING), *names]
        choices = unmentioned_choices(call, tool, self.turn.question)
        forced = [name for name, one in choices if line.chance_of(one, name) < _FORCED_CHOICE]
        # Short of the choice that it wants for a list, it comes round to one that it has taken.
        forced += [name for name, one in choices if call.arguments[name].count(one) > 1]
        forced += grounding.rounded_arguments(call, self.request)
        return [name for name in doubtful if name in tool.parameters.get("required", ())] + forced

    def _unasked(self, call: ToolCall, line: Completion, least: float) -> list[str]:
        """The arguments that the conversation does not give, and that it was unsure of adding."""

        def is_sure_of(name: str, value: str) -> bool:
            adding = line.chance_of(f", {name}=") if f", {name}=" in line.text else 1
            return adding * line.chance_in_any_spelling(value, f"{name}=") > least

        conversation = replace(self.request, tools=())
        return list(grounding.guessed_arguments(call, conversation, is_sure_of))

    def _without_guesses(self, call: ToolCall, tool: ToolSpec, line: Completion) -> dict[str, Any]:
        """A default is better than a guess, but a list may be asked for in part."""
        guesses = {*self._unasked(call, line, _SURE_OF_VALUE)}
        guesses -= {*tool.parameters.get("required", ())}
        return {
            name: self._as_asked(name, value, line) if isinstance(value, str) else value
            for name, value in call.arguments.items()
            if name not in guesses or isinstance(value, list | dict)
        }

    def _as_asked(self, name: str, value: str, line: Completion) -> str:
        """The question's own words, if the model half meant to stop there and then added some."""
        label, question = f'{name}="', self.turn.question
        # It avoids an escape by changing the kind of quote, and a look-up then finds nothing.
        if value not in question and (requoted := value.replace("'", '"')) in question:
            return requoted
        start = line.text.find(f'{label}{value}"') + len(label)
        if start < len(label) or grounding.has_no_new_word(value, self.request):
            return value
        for place, chance in line.chances_of_mark('"').items():
            words = value[: place - start]
            is_inside = start < place < start + len(value) and not value[place - start].isalnum()
            if is_inside and chance > _END_OF_TEXT and words in question:
                return words
        return value

    async def _left_out(
        self, text: str, tool: ToolSpec, arguments: dict[str, Any], line: Completion
    ) -> dict[str, Any]:
        """The optional arguments that the question states, and that the model first omitted."""
        question, has_hesitated = self.turn.question, line.chance_at_the_end(",") > _MORE_ARGUMENTS
        omitted = {
            name: schema
            for name, schema in by_need(simplified(tool.parameters))[1].items()
            if name not in arguments and (has_hesitated or mentions_a_choice(question, schema))
        }
        if not omitted:
            return {}
        so_far = ToolCall("", tool.name, arguments)
        rest = replace(tool, parameters={"properties": omitted})
        begun = f" {written_calls.written(so_far).removesuffix(')')}," if arguments else ""
        more = await self._call_line(f"{text}{CALL}:{begun}", [rest], is_begun=bool(begun))
        whole = f"{tool.name}({more.text.lstrip()}" if begun else more.text
        item = written_calls.read(whole, [tool]) or {"arguments": {}}
        return {
            name: value
            for name, value in item["arguments"].items()
            if grounding.is_stated(value, question) and grounding.is_unused(value, [so_far])
        }

    async def _flags_left_out(self, text: str, call: ToolCall, tool: ToolSpec) -> dict[str, bool]:
        """Without a filter that the question describes, it picks among the rows by guessing."""
        return {
            name: True
            for name, about in described_flags(self.turn.question, tool).items()
            if name not in call.arguments
            and not await self.may_change_something(call)
            and await self._is_asked_for(text, f"the option {name} ({about})")
        }

    async def _is_asked_for(self, text: str, option: str) -> bool:
        chances = await self.peek(f"{text}{HAVE}: {inert(option)}. Does the question ask for it?")
        yes, no = (chances.get(one, 0) + chances.get(one.lower(), 0) for one in (" Yes", " No"))
        return yes > _ODDS_OF_FLAG * no

    async def _with_the_rest(self, text: str, last: Written) -> list[ToolCall]:
        """The calls that the model adds, up to one that would need the result of another."""
        calls: list[ToolCall] = []
        while last.call and last.call not in calls and len(calls) < _MOST_CALLS:
            calls.append(last.call)
            text += f"{CALL}: {written_calls.written(last.call)}\n"
            chances = await self.peek(text) if last.goes_on > _MORE_CALLS else {}
            if max(chances, key=chances.__getitem__, default="") != CALL:
                break
            is_prompted = last.goes_on < 1
            last = await self._written_call(text)
            if last.lacking or not last.call:
                break
            if last.call.name != calls[0].name and not self._is_all_asked(last.call):
                break
            if is_prompted and not await self._was_forgotten(last.call, calls):
                break
        return calls

    async def _was_forgotten(self, call: ToolCall, earlier: list[ToolCall]) -> bool:
        """Whether it only reads, and each value that is new in it is one of the question's."""
        new = [v for v in call.arguments.values() if grounding.is_unused(v, earlier)]
        is_asked = new and all(grounding.is_stated(value, self.turn.question) for value in new)
        return bool(is_asked) and not await self.may_change_something(call)

    def _is_all_asked(self, call: ToolCall) -> bool:
        """Whether the question itself gives each argument, so that no result could change it."""
        alone = Request((Message("user", self.turn.question),))
        texts = " ".join(value for value in call.arguments.values() if isinstance(value, str))
        is_guessed = any(grounding.guessed_arguments(call, alone, lambda *_: False))
        return grounding.has_no_new_word(texts, alone) and not is_guessed
