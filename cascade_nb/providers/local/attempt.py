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
from cascade_nb.core.text import digest
from cascade_nb.models.confidence import call_confidence, confidence
from cascade_nb.providers.local.catalogue import Bundled
from cascade_nb.providers.local.completion import Completion, generate
from cascade_nb.providers.local.grounding import claims_an_act, sources, unsupported_number
from cascade_nb.providers.local.schemas import simplified
from cascade_nb.providers.local.server import Server
from cascade_nb.providers.local.turns import Turn, turns_of

NOT_DONE = "Nothing was changed, because no tool that does that was run."
COULD_NOT = "I could not"
_CHARACTERS_HELD = 240


class Draft(NamedTuple):
    text: str
    completion: Completion
    #: It has been streamed, and cannot be taken back.
    is_shown: bool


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

    #: The prompts that the server keeps at hand.
    slots: ClassVar[int] = 1

    @staticmethod
    @abstractmethod
    def first_prompts(model: Bundled, request: Request) -> list[str]:
        """The prompts of which one is counted as a reply's input. The others mostly repeat it."""

    @abstractmethod
    async def reply(self) -> Reply: ...

    @property
    def turn(self) -> Turn:
        return turns_of(self.request.messages)[-1]

    async def write(
        self, prompt: str, on_text: Callable[[str], None] | None = None, **settings: Any
    ) -> Completion:
        left = self.limit - self.usage.output_tokens
        if left <= 0:
            return Completion(cut=True)
        settings = self.sampling | {"n_probs": int(self.request.logprobs)} | settings
        settings["n_predict"] = min(left, settings.get("n_predict", left))
        completion = await generate(self.server, prompt, on_text, **settings)
        self._count(completion.usage)
        return completion

    async def peek(self, prompt: str, **settings: Any) -> dict[str, float]:
        """The chances of the likeliest next tokens. None is kept, so none counts as output."""
        completion = await generate(self.server, prompt, n_predict=1, n_probs=10, **settings)
        self._count(completion.usage._replace(output_tokens=0))
        return {token: math.exp(value) for token, value in completion.first_choices.items()}

    def _count(self, usage: Usage) -> None:
        first = self.usage if self.usage.input_tokens else usage
        self.usage = first._replace(output_tokens=self.usage.output_tokens + usage.output_tokens)

    async def draft(self, prompt: str, start: str = "", **settings: Any) -> Draft:
        """An answer that begins with `start`. Beside tools a short one is held back, for checks."""
        if schema := self.request.output_schema:
            start, settings = "", settings | {"json_schema": simplified(schema), "stop": []}
        room = _CHARACTERS_HELD if self.request.tools and not schema else 0
        held, is_shown = start, False

        def pass_on(text: str) -> None:
            nonlocal held, is_shown
            held = held + text if is_shown else (held + text).lstrip()
            if held and (is_shown or len(held) > room):
                self.emit(TextDelta(held))
                held, is_shown = "", True

        completion = await self.write(f"{prompt} {start}" if start else prompt, pass_on, **settings)
        text = (start + completion.text).strip() if completion.text else ""
        return Draft(text, completion, is_shown)

    def has_made_up_number(self, draft: Draft) -> bool:
        if draft.is_shown or self.request.output_schema:
            return False
        return bool(unsupported_number(draft.text, sources(self.request)))

    def deliver(self, draft: Draft) -> Reply:
        text, rest = draft.text, "" if draft.is_shown else draft.text
        if (
            self.request.tools
            and not self.request.output_schema
            and claims_an_act(text, self.request)
        ):
            rest = f"\n\n{NOT_DONE}" if draft.is_shown else NOT_DONE
            text = text + rest if draft.is_shown else rest
        if rest:
            self.emit(TextDelta(rest))
        return self.finished(draft.completion, text)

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
