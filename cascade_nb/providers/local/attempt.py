"""What the recipes share: generating within one output limit, and making a `Reply` of it."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit, TextDelta
from cascade_nb.core.messages import Reply, Request, Usage
from cascade_nb.core.text import digest, json_bytes
from cascade_nb.models.confidence import call_confidence, confidence
from cascade_nb.providers.local import acts, arithmetic, facts
from cascade_nb.providers.local.catalogue import Bundled
from cascade_nb.providers.local.completion import Completion, generate
from cascade_nb.providers.local.grounding import unsupported
from cascade_nb.providers.local.known_tools import DATA_TOOLS, PYTHON_TOOL
from cascade_nb.providers.local.schemas import simplified
from cascade_nb.providers.local.server import Server
from cascade_nb.providers.local.tables import purpose, shortened
from cascade_nb.providers.local.turns import Turn, turns_of

COULD_NOT = "I could not"
_CHARACTERS_HELD = 240
_MOST_SUMS, _LONGEST_FORMULA = 4, 150
# The remark that nothing was changed needs a clear request, and tools that clearly only read.
_ASKS_FOR_CHANGE, _MAY_CHANGE = 0.7, 0.3


class Draft(NamedTuple):
    text: str
    completion: Completion
    #: It has been streamed, and cannot be taken back.
    is_shown: bool
    #: It has a number that the model was not given, and that no calculation accounts for.
    is_unfounded: bool = False


@dataclass
class Attempt(ABC):
    """One reply to one request."""

    model: Bundled
    server: Server
    request: Request
    limit: int
    sampling: dict[str, Any]
    emit: Emit
    usage: Usage = field(default=Usage(0, 0), init=False)

    #: Each prompt that it sent, with its settings and what the model wrote.
    sent: list[tuple[str, dict[str, Any], str]] = field(default_factory=list, init=False)

    #: The prompts that the server keeps at hand.
    slots: ClassVar[int] = 1
    #: It may have counted a small number, or read it as a word, so that one needs no source.
    counts_for_itself: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def first_prompts(cls, model: Bundled, request: Request) -> list[str]:
        """The prompts of which one is counted as a reply's input. The others mostly repeat it."""

    @staticmethod
    @abstractmethod
    def reworded(request: Request) -> dict[str, str]:
        """What the prompt has for each result of the last round, by call id."""

    @abstractmethod
    async def reply(self) -> Reply: ...

    @property
    def turn(self) -> Turn:
        return turns_of(self.request.messages)[-1]

    async def send(
        self, prompt: str, on_text: Callable[[str], None] | None = None, **settings: Any
    ) -> Completion:
        completion = await generate(self.server, prompt, on_text, **settings)
        self.sent.append((prompt, settings, completion.text))
        return completion

    def body(self) -> bytes:
        """All that it sent. A prompt that goes on from the first is given by its ending."""
        first = next((prompt for prompt, *_ in self.sent if not acts.is_prompt(prompt)), "")
        requests = [
            ({"then": prompt[len(first) :]} if prompt.startswith(first) else {"prompt": prompt})
            | {"settings": settings, "wrote": text}
            for prompt, settings, text in self.sent
        ]
        return json_bytes({"prompt": first.split("\n"), "requests": requests})

    async def write(
        self, prompt: str, on_text: Callable[[str], None] | None = None, **settings: Any
    ) -> Completion:
        left = self.limit - self.usage.output_tokens
        if left <= 0:
            return Completion(cut=True)
        settings = self.sampling | {"n_probs": int(self.request.logprobs)} | settings
        settings["n_predict"] = min(left, settings.get("n_predict", left))
        completion = await self.send(prompt, on_text, **settings)
        self._count(completion.usage)
        return completion

    async def peek(self, prompt: str, **settings: Any) -> dict[str, float]:
        """The chances of the likeliest next tokens. None is kept, so none counts as output."""
        completion = await self.send(prompt, n_predict=1, n_probs=10, **settings)
        if not acts.is_prompt(prompt):
            self._count(completion.usage._replace(output_tokens=0))
        return {token: math.exp(value) for token, value in completion.first_choices.items()}

    def _count(self, usage: Usage) -> None:
        first = self.usage if self.usage.input_tokens else usage
        self.usage = first._replace(output_tokens=self.usage.output_tokens + usage.output_tokens)

    async def draft(self, prompt: str, start: str = "", **settings: Any) -> Draft:
        """An answer that begins with `start`, and whose sums of results have been worked out."""
        if schema := self.request.output_schema:
            return await self._stream(
                prompt, "", **settings | {"json_schema": simplified(schema), "stop": []}
            )
        draft, checked = await self._stream(prompt, start, **settings), 0
        for _ in range(_MOST_SUMS):
            spans = [] if draft.is_shown else self._unsupported(draft.text)
            if not (span := next((one for one in spans if one[0] >= checked), None)):
                return draft
            before, number = draft.text[: span[0]], draft.text[slice(*span)]
            if not (right := await self._calculated(prompt, before, number, settings)):
                break
            checked = len(before + right)
            if right != number:  # The rest may build on the wrong number.
                draft = await self._stream(prompt, before + right, **settings)
                draft = draft._replace(text=draft.text or before + right)
        return draft._replace(is_unfounded=True)

    def _unsupported(self, text: str) -> list[tuple[int, int]]:
        return unsupported(text, self.request, but_for_small_ones=self.counts_for_itself)

    async def _stream(self, prompt: str, start: str, **settings: Any) -> Draft:
        """Beside tools, an answer is held back while it is short or has a number to check."""
        is_checked = self.request.tools and not self.request.output_schema
        held, is_shown = start, False

        def may_show() -> bool:
            if is_shown or not is_checked:
                return True
            has_sums = self.turn.succeeded and self._unsupported(held)
            return len(held) > _CHARACTERS_HELD and not has_sums

        def pass_on(text: str) -> None:
            nonlocal held, is_shown
            held = held + text if is_shown else (held + text).lstrip()
            if held and may_show():
                self.emit(TextDelta(held))
                held, is_shown = "", True

        completion = await self.write(_continued(prompt, start), pass_on, **settings)
        text = (start + completion.text).strip() if completion.text else ""
        return Draft(text, completion, is_shown)

    async def _calculated(
        self, prompt: str, before: str, number: str, settings: dict[str, Any]
    ) -> str | None:
        """What should stand for a number that follows `before`. The model gives the formula."""
        if formula := arithmetic.formula_before(before):
            return arithmetic.corrected(number, formula, is_stated=True)
        results = (shortened(result.content) for _, result in self.turn.succeeded)
        if not (grammar := arithmetic.grammar_for(results)):
            return None
        settings = settings | {"grammar": grammar, "n_predict": _LONGEST_FORMULA}
        written = await self.write(_continued(prompt, f"{before}("), **settings)
        formula = arithmetic.closed(written.text)
        right = arithmetic.corrected(number, formula, is_stated=False)
        return right if right in (None, number) else f"{formula} = {right}"

    async def _changes(self, text: str, settings: dict[str, Any]) -> float:
        prompt, judged = acts.prompt(text), self.server.judged
        if prompt not in judged:
            judged[prompt] = acts.chance_of_change(await self.peek(prompt, **settings))
        return judged[prompt]

    async def chance_of_an_act(self, **settings: Any) -> float:
        """The chance that the question asks for a change."""
        return (
            0 if self.request.output_schema else await self._changes(self.turn.question, settings)
        )

    async def may_change_something(self, call: ToolCall, **settings: Any) -> bool:
        about = f"{call.name}: {purpose(call, self.request.tools)}"
        return await self._changes(about, settings) > _MAY_CHANGE

    async def acts_done(self, **settings: Any) -> list[ToolCall] | None:
        """A call of each tool that changed something. None if no change was asked for.

        Python can do anything, so nothing is known after it.
        """
        ran = {call.name: call for call, _ in self.turn.succeeded if call.name not in DATA_TOOLS}
        if PYTHON_TOOL in ran or await self.chance_of_an_act(**settings) < _ASKS_FOR_CHANGE:
            return None
        return [call for call in ran.values() if await self.may_change_something(call, **settings)]

    async def with_acts(self, draft: Draft, **settings: Any) -> Draft:
        """Whatever it is told, it may claim an act too many, so the true ones are named."""
        done = await self.acts_done(**settings) if draft.text else None
        ran = {call.name for call, _ in self.turn.succeeded}
        if done is None or 0 < len(done) == len(ran):
            return draft
        return self.with_fact(draft, facts.only_acts([call.name for call in done]))

    def with_fact(self, draft: Draft, fact: str) -> Draft:
        """Add a line under an answer in words, unless the model copied it from an earlier one."""
        if not draft.text or self.request.output_schema or fact in draft.text:
            return draft
        if draft.is_shown:
            self.emit(TextDelta(f"\n\n{fact}"))
        return draft._replace(text=f"{draft.text}\n\n{fact}")

    def deliver(self, draft: Draft) -> Reply:
        if draft.text and not draft.is_shown:
            self.emit(TextDelta(draft.text))
        return self.finished(draft.completion, draft.text)

    def call_of(self, item: dict[str, Any]) -> ToolCall:
        """Its id comes from the request, so that a recording is the same on every machine."""
        call_id = "call_" + digest([self.request.digest, item])[:12]
        return ToolCall(call_id, item["name"], json.dumps(item["arguments"]))

    def finished(
        self, completion: Completion, content: str = "", calls: Sequence[ToolCall] = ()
    ) -> Reply:
        is_cut = not calls and completion.cut
        scored = completion.scored_tokens
        sureness = call_confidence(scored) if calls else confidence([p for _, p in scored])
        return Reply(content, tuple(calls), "length" if is_cut else "stop", self.usage, sureness)


def _continued(prompt: str, start: str) -> str:
    return f"{prompt} {start}" if start else prompt
