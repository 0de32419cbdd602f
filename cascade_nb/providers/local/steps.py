"""The lines that SmolLM3 writes at a step, and the checks on a call before it is made."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.providers.local import call_grammar, grounding, written_calls
from cascade_nb.providers.local.attempt import Attempt, Draft
from cascade_nb.providers.local.completion import Completion
from cascade_nb.providers.local.known_tools import DATA_TOOLS
from cascade_nb.providers.local.mentions import choices_left_out, mentions, shares_a_word, suppliers
from cascade_nb.providers.local.stepwise_prompt import (
    CALL,
    GENERAL,
    HAVE,
    IMPOSSIBLE,
    NEED,
    NOTE_OPENINGS,
    prompt,
)
from cascade_nb.providers.local.turns import dumps

_LONGEST_REMARK, LONGEST_CALL = 50, 600
_MOST_CALLS = 20
_GETTING_FIRST = re.compile(rf"{HAVE}: no (.+) yet\.")
#: From this chance, a value that the model was not given counts as worked out.
_SURE_OF_VALUE = 0.5
#: After a note, a call needs this share of the chances of calling and of refusing. Once a turn has
#: calls, the model refuses too soon.
_FIRST_CALL_SHARE, _LATER_CALL_SHARE = 0.6, 0.15
#: A value is of another kind than its parameter if that is this much likelier, and not unlikely.
_OTHER_KIND_ODDS, _LEAST_CHANCE_OF_KIND = 2, 0.05


class Written(NamedTuple):
    """One call as the model wrote it."""

    #: None if the text is no call to one of the tools.
    call: ToolCall | None
    sureness: float = 0
    #: The model began another line after it.
    goes_on: bool = False
    #: The required arguments that the model made up.
    lacking: Sequence[str] = ()


class Steps(Attempt):
    async def _line(self, opening: str, **settings: Any) -> str:
        text = prompt(self.request) + opening
        written = await self.write(text, n_predict=_LONGEST_REMARK, stop=["\n"], **settings)
        return opening + written.text.rstrip()

    async def _answer(self, opening: str, start: str = "") -> Draft:
        """The answer ends where a note would begin, so it is empty if it starts with one."""
        stops = [f"\n{note}" for note in NOTE_OPENINGS]
        draft = await self.draft(prompt(self.request) + opening, start, stop=stops)
        is_note = draft.text.startswith(NOTE_OPENINGS) and not draft.is_shown
        return draft._replace(text="") if is_note else draft

    async def _call(self, have: str = "", *, is_retry: bool = False) -> Reply | None:
        """Calls after a line on what is needed. None if the model has no new call to make."""
        remark = await self._line(f"{have}\n{NEED}:".lstrip() + " first" * is_retry)
        chances = await self.peek(f"{prompt(self.request)}{remark}\n")
        calling = chances.get(CALL, 0)
        refusing = chances.get(IMPOSSIBLE, 0) + chances.get(GENERAL, 0)
        share = _LATER_CALL_SHARE if self.turn.rounds else _FIRST_CALL_SHARE
        if calling < share * (calling + refusing):
            return None
        return await self._call_after(remark, is_retry=is_retry)

    async def _call_after(self, remark: str, *, is_retry: bool = False) -> Reply | None:
        """A model that lacks an argument is asked, once, to get that first. It never guesses."""
        text = prompt(self.request) + (remark and f"{remark}\n")
        first = await self._written_call(text, insists=is_retry)
        if reminder := self._reminder(first):
            remark, text = f"{remark}\n{reminder}".lstrip(), f"{text}{reminder}\n"
            first = await self._written_call(text, insists=is_retry)
        if first.lacking:
            have = f"{HAVE}: no {first.lacking[0]} yet."
            may_get_it = not is_retry and len(self.request.tools) > 1
            return await self._call(have, is_retry=True) if may_get_it else None
        if not first.call or not self._is_new(first.call):
            return None
        if not is_retry and (other := await self._for_a_misfit(first.call)):
            return other
        calls = [call for call in await self._with_the_rest(text, first) if self._is_new(call)]
        confidence = first.sureness if self.request.logprobs else None
        return Reply(remark, tuple(calls), usage=self.usage, confidence=confidence)

    def _reminder(self, written: Written) -> str:
        """A line that names the choices which the question mentions and the call left out."""
        if not (call := written.call) or written.lacking:
            return ""
        [tool] = (one for one in self.request.tools if one.name == call.name)
        left_out = choices_left_out(call, tool, self.turn.question).items()
        listed = "; ".join(f"{name}={', '.join(map(dumps, some))}" for name, some in left_out)
        return listed and f"{HAVE}: {listed}."

    async def _for_a_misfit(self, call: ToolCall, *, has_failed: bool = False) -> Reply | None:
        """The call to make first, if a value is of the wrong kind, as a title is for an ISBN.

        Only an argument that is from no result, and that an unused tool may give, is looked into.
        """
        results = " ".join(result.content for _, result in self.turn.succeeded)
        unused = [tool for tool in self._unused_tools if tool.name != call.name]
        for name, value in call.arguments.items():
            if not isinstance(value, str) or value in results or not suppliers(name, unused):
                continue
            takers = await self._takers_of(value, name, unused)
            tools = takers or (suppliers(name, unused) if has_failed else [])
            if tools and (first := await self._get_first(name, tools)):
                return first
        return None

    @property
    def _unused_tools(self) -> list[ToolSpec]:
        used = {call.name for call, _ in self.turn.outcomes}
        return [tool for tool in self.request.tools if tool.name not in used]

    async def _from_another_supplier(self, failed: ToolCall) -> Reply | None:
        """If a look-up of an argument failed, its value goes to a tool that speaks of that one."""
        remark = self.turn.rounds[-1].remark
        if not (wanted := _GETTING_FIRST.match(remark)) or len(failed.arguments) != 1:
            return None
        [value] = failed.arguments.values()
        for tool in suppliers(wanted[1], self._unused_tools):
            if len(required := tool.parameters.get("required", ())) == 1:
                call = self.call_of({"name": tool.name, "arguments": {required[0]: value}})
                if not await self.may_change_something(call):
                    return await self._call_for_it(remark, call.name, **call.arguments)
        return None

    async def _with_a_named_tool(self, remark: str) -> Reply | None:
        """A look-up of something from a result, by an unused tool that the question names.

        The model may be sure that it can answer, and then make up what that tool would give.
        """
        tools = [tool for tool in self._unused_tools if mentions(self.turn.question, tool.name)]
        if not tools:
            return None
        call, *_, lacking = await self._written_call(f"{prompt(self.request)}{remark}\n", tools)
        if not call or lacking or not grounding.takes_from_a_result(call, self.turn):
            return None
        if await self.may_change_something(call):
            return None
        return Reply(remark, (call,), usage=self.usage)

    async def _takers_of(self, value: str, name: str, tools: list[ToolSpec]) -> list[ToolSpec]:
        """The tools with a parameter for what the model says this value is, if it is no `name`."""
        chances = await self.peek(f"{prompt(self.request)}{HAVE}: {dumps(value)}, which is the")

        def chance(kind: str) -> float:
            return sum(p for word, p in chances.items() if shares_a_word(word, kind))

        kinds = [kind for tool in tools for kind in tool.parameters.get("required", ())]
        best = max(
            (kind for kind in kinds if not shares_a_word(kind, name)), key=chance, default=""
        )
        if chance(best) <= max(_LEAST_CHANCE_OF_KIND, _OTHER_KIND_ODDS * chance(name)):
            return []
        return [tool for tool in tools if best in tool.parameters.get("required", ())]

    async def _get_first(self, name: str, tools: list[ToolSpec]) -> Reply | None:
        """A call to one of these tools, for the value of the parameter `name`."""
        remark = f"{HAVE}: no {name} yet.\n{NEED}: first the {name}."
        text = f"{prompt(self.request)}{remark}\n"
        call, *_, lacking = await self._written_call(text, tools, insists=True)
        # The model had to pick one of these tools, so only a look-up is safe to run.
        if not call or lacking or await self.may_change_something(call):
            return None
        return Reply(remark, (call,), usage=self.usage)

    async def _with_the_rest(self, text: str, last: Written) -> list[ToolCall]:
        """The calls that the model adds, up to one that would need the result of another."""
        calls: list[ToolCall] = []
        while last.call and last.call not in calls and len(calls) < _MOST_CALLS:
            calls.append(last.call)
            text += f"{CALL}: {written_calls.written(last.call)}\n"
            chances = await self.peek(text) if last.goes_on else {}
            if max(chances, key=chances.__getitem__, default="") != CALL:
                break
            last = await self._written_call(text)
            if last.lacking or not last.call:
                break
            if last.call.name != calls[0].name and not self._is_all_asked(last.call):
                break
        return calls

    def _is_all_asked(self, call: ToolCall) -> bool:
        """Whether the question itself gives each argument, so that no result could change it."""
        alone = Request((Message("user", self.turn.question),))
        return not any(grounding.guessed_arguments(call, alone, lambda *_: False))

    async def _written_call(
        self, text: str, among: Sequence[ToolSpec] = (), *, insists: bool = False
    ) -> Written:
        tools = {tool.name: tool for tool in self.request.tools}
        line = await self.write(
            f"{text}{CALL}:",
            n_predict=LONGEST_CALL,
            n_probs=1,
            grammar=call_grammar.grammar_for(among or self.request.tools),
            stop=[] if tools.keys() & written_calls.IN_A_BLOCK else ["\n"],
        )
        if not (item := written_calls.read(line.text, self.request.tools)):
            return Written(None)
        required = tools[item["name"]].parameters.get("required", ())
        for name in self._unasked(self.call_of(item), line) - set(required):
            del item["arguments"][name]  # The tool's own default is better than a guess.
        call = self.call_of(item)
        guesses = grounding.guessed_arguments(
            call, self.request, lambda name, value: line.chance_of(value, name) > _SURE_OF_VALUE
        )
        # A name may be the id after all, if the model finds no tool to look it up with.
        names = [] if insists or len(tools) == 1 else grounding.names_as_ids(call, self.request)
        lacking = [name for name in (*guesses, *names) if name in required]
        is_code = call.name in written_calls.IN_A_BLOCK
        goes_on = bool(line.stop) or line.text.endswith("\n")
        return Written(call, line.chance_of(line.text), goes_on, [] if is_code else lacking)

    def _unasked(self, call: ToolCall, line: Completion) -> set[str]:
        """The arguments that the conversation does not give, and the model was unsure of adding.

        A list may be asked for in part, and the kind of a chart is the model's to choose.
        """
        lists = {name for name, value in call.arguments.items() if isinstance(value, list | dict)}
        if call.name in DATA_TOOLS:
            return set()

        def is_sure_of(name: str, value: str) -> bool:
            label = f", {name}=" if f", {name}=" in line.text else f"{name}="
            return line.chance_of(label) * line.chance_of(value, label) > _SURE_OF_VALUE

        conversation = replace(self.request, tools=())
        return set(grounding.guessed_arguments(call, conversation, is_sure_of)) - lists

    def _is_new(self, call: ToolCall) -> bool:
        return all(result.unfinished for result in self.turn.results_of(call))

    async def _call_for_it(self, remark: str, name: str, /, **arguments: Any) -> Reply:
        """A call that the recipe makes in the model's place."""
        if not self.usage.input_tokens:
            await self.peek(prompt(self.request))  # So that this reply has a usage like any other.
        call = self.call_of({"name": name, "arguments": arguments})
        return Reply(remark, (call,), usage=self.usage)
