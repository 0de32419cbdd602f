"""What SmolLM3 does at a step whatever its tools: the order of things, its notes and its answer.

Each line that it writes starts with a word that says what follows. A recipe reads the chances of
those words to choose one, and starts a line for it where `grounding` finds something made up.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import TextDelta
from cascade_nb.core.messages import Reply, Request
from cascade_nb.providers.local import categories, stepwise_prompt
from cascade_nb.providers.local.attempt import COULD_NOT, Attempt, Draft
from cascade_nb.providers.local.catalogue import Bundled
from cascade_nb.providers.local.facts import FROM_MEMORY, LOOK_DENIED, NO_VALUE, ONLY_LOOKED
from cascade_nb.providers.local.openings import load_opening
from cascade_nb.providers.local.stepwise_prompt import (
    ANSWER,
    HAVE,
    IMPOSSIBLE,
    NEED,
    NOTE_OPENINGS,
    results_of,
)
from cascade_nb.providers.local.tables import purpose
from cascade_nb.providers.local.turns import turns_of

LONGEST_CALL = 600
PART_ONLY = f"{HAVE}: only part of what was asked."
#: Greedy decoding tends to copy the code that failed, so a second try is drawn.
DRAWINGS: tuple[dict[str, Any], ...] = ({}, {"temperature": 0.8, "seed": 1})

_UNCHANGED = f"{HAVE}: only facts. No tool did what was asked, so nothing has changed."
#: Told that nothing was done, it may drop a right answer, so the question must clearly want an act.
_SURE_OF_ACT = 0.9
#: Left to itself, it words a failure like an empty result: "I could not find any".
_FAILED = f"{COULD_NOT} do this, because of an error:"
#: From this chance of using a tool, an answer from memory could be taken for the tool's.
_TORN = 0.2
_LONGEST_REMARK = 50
_MOST_FAILURES = 4
#: Stands for the words that the recipe may start the first line with.
_LONGEST_START = " " * 200


class Layout(Protocol):
    def prompt(self, request: Request) -> str: ...

    def opening(self, request: Request) -> str:
        """What the prompt starts with for any tools of these kinds."""


class Steps(Attempt):
    layout: ClassVar[Layout] = stepwise_prompt
    #: Besides a note, what the model would write after the end of its answer.
    beyond_the_end: ClassVar[Sequence[str]] = ()

    @classmethod
    def first_prompts(cls, model: Bundled, request: Request) -> list[str]:
        return [cls.layout.prompt(request) + _LONGEST_START]

    @staticmethod
    def reworded(request: Request) -> dict[str, str]:
        turn = turns_of(request.messages)[-1]
        last = turn.rounds[-1]
        texts = list(results_of(last, request.tools))
        if last.remark == categories.LOOKING:
            asked = categories.with_mentions(turn.question, categories.seen_in([last]))
            texts = [f"(Of these values, it got only those that the question mentions.)\n{asked}"]
        return {call.id: text for (call, _), text in zip(last.outcomes, texts, strict=False)}

    @cached_property
    def prompt(self) -> str:
        return self.layout.prompt(self.request)

    async def reply(self) -> Reply:
        return replace(await self._step(), usage=self.usage)

    async def _step(self) -> Reply:
        if not self.request.tools:
            return self.deliver(await self.draft(self.prompt))
        await self._load(self.layout)
        if not self.request.may_call_tools or self.turn.was_denied:
            return await self._conclude()
        if not self.turn.finished_rounds:
            return await self._begin()
        if self._has_only_looked:
            return await self._after_the_look()
        if not (failures := self.turn.rounds[-1].failures):
            return await self._check_spelling() or await self._go_on()
        failed, error = failures[-1]
        may_try = sum(bool(one.failures) for one in self.turn.rounds) < _MOST_FAILURES
        return (may_try and await self._mend(failed, error.content)) or await self._conclude()

    async def _load(self, layout: Layout) -> None:
        await load_opening(self.server, layout.opening(self.request), self.emit)

    @abstractmethod
    async def _begin(self) -> Reply: ...

    @abstractmethod
    async def _after_the_look(self) -> Reply: ...

    @abstractmethod
    async def _check_spelling(self) -> Reply | None: ...

    @abstractmethod
    async def _go_on(self) -> Reply: ...

    @abstractmethod
    async def _mend(self, failed: ToolCall, error: str) -> Reply | None: ...

    @property
    def _has_only_looked(self) -> bool:
        return [round.remark for round in self.turn.finished_rounds] == [categories.LOOKING]

    @property
    def _stops(self) -> list[str]:
        return [*(f"\n{note}" for note in NOTE_OPENINGS), *self.beyond_the_end]

    def _has(self, name: str) -> bool:
        return any(tool.name == name for tool in self.request.tools)

    def _is_new(self, call: ToolCall) -> bool:
        return all(result.unfinished for result in self.turn.results_of(call))

    async def _line(self, opening: str, **settings: Any) -> str:
        text = self.prompt + opening
        written = await self.write(text, n_predict=_LONGEST_REMARK, stop=["\n"], **settings)
        return opening + written.text.rstrip()

    async def _to_correct(self, what: str) -> str:
        """The notes before a second try: its own view of the error, and what it must do."""
        cause = await self._line(f"{HAVE}: an error, because")
        return f"{cause}\n{NEED}: the {what}, corrected"

    def _calling(self, remark: str, calls: Sequence[ToolCall], sureness: float) -> Reply:
        return Reply(remark, tuple(calls), confidence=sureness if self.request.logprobs else None)

    async def _read_the_prompt(self) -> None:
        """So that a reply which the recipe writes has a usage like any other."""
        if not self.usage.input_tokens:
            await self.peek(self.prompt)

    async def _call_for_it(self, remark: str, name: str, /, **arguments: Any) -> Reply:
        """A call that the recipe makes in the model's place."""
        await self._read_the_prompt()
        call = self.call_of({"name": name, "arguments": arguments})
        return Reply(remark, (call,))

    async def _answer(self, opening: str, start: str = "") -> Draft:
        """The answer ends where a note would begin, so it is empty if it starts with one."""
        draft = await self.draft(self.prompt + opening, start, stop=self._stops)
        is_note = draft.text.startswith(NOTE_OPENINGS) and not draft.is_shown
        return draft._replace(text="") if is_note else draft

    async def _report(self, have: str = "") -> Draft:
        """The answer from the results. Unless it is told what was done, it claims every act."""
        calls = await self.acts_done()
        if calls:
            done = "; ".join(purpose(call, self.request.tools) or call.name for call in calls)
            only = "only one thing" if len(calls) == 1 else "only these things"
            have = f"{HAVE}: {only} done: {done}."
        elif calls is not None and await self.chance_of_an_act() >= _SURE_OF_ACT:
            have = _UNCHANGED
        return await self._answer(f"{have}\n{ANSWER}:".lstrip())

    async def _from_memory(self, chance_of_tools: float, opening: str = "") -> Reply:
        """With no `opening` it is asked without the tools, or it would say that none fits."""
        # Later in a conversation, the answer may rest on an earlier result.
        has_results = any(message.role == "tool" for message in self.request.messages)
        is_torn = chance_of_tools > _TORN and not has_results
        if is_torn and self.request.output_schema:
            return await self._withhold()
        if opening:
            draft = await self._answer(opening)
        else:
            draft = await self.draft(stepwise_prompt.prompt(replace(self.request, tools=())))
        return await self._stand_by(self.with_fact(draft, FROM_MEMORY) if is_torn else draft)

    async def _stand_by(self, draft: Draft) -> Reply:
        if not draft.text and not draft.completion.cut:
            return await self._give_up()
        return self.deliver(await self.with_acts(draft))

    async def _conclude(self) -> Reply:
        """The answer when no more calls are to be made."""
        results = [result for one in self.turn.rounds[-1:] for _, result in one.outcomes]
        has_failed = results and all(one.is_error and not one.unfinished for one in results)
        if self._has_only_looked:  # It is not shown the look, so it would make up a reason.
            return await self._state(LOOK_DENIED if self.turn.was_denied else ONLY_LOOKED)
        if has_failed:
            return await self._unable(f"{ANSWER}:", _FAILED)
        draft = await self._report()
        return await (self._give_up() if draft.is_unfounded else self._stand_by(draft))

    async def _give_up(self) -> Reply:
        return await self._unable(f"{PART_ONLY}\n{ANSWER}:", COULD_NOT)

    async def _decline(self, remark: str = "") -> Reply:
        return await self._unable(f"{remark}\n{IMPOSSIBLE}:".lstrip(), "I cannot")

    async def _unable(self, opening: str, start: str) -> Reply:
        if self.request.output_schema:
            return await self._withhold()
        return self.deliver(await self._answer(opening, start))

    async def _withhold(self) -> Reply:
        """A type leaves it no way to say that it does not know, so it would make up a value."""
        return await self._state(NO_VALUE)

    async def _state(self, fact: str) -> Reply:
        """A line from the recipe, in the place of an answer."""
        await self._read_the_prompt()
        self.emit(TextDelta(fact))
        return Reply(fact, finish="refusal" if self.request.output_schema else "stop")
