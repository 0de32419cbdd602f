"""How SmolLM2 is made to run a tool loop.

It is good at turning a question into calls, and at answering from results in a prompt that
mentions no tools. Shown a result beside the tools, it repeats the call or invents one. So a
question gets one round of calls, and another only to mend a failure.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import Emit, TextDelta
from cascade_nb.core.messages import Message, Reply, Request, Usage
from cascade_nb.core.text import digest
from cascade_nb.models.confidence import call_confidence, confidence
from cascade_nb.models.local import prompts
from cascade_nb.models.local.catalogue import Bundled
from cascade_nb.models.local.completion import Completion, generate
from cascade_nb.models.local.schemas import calls_schema, simplified
from cascade_nb.models.local.server import Server

#: Part of the replay key. Raise it with any change that can alter a reply.
VERSION = 1
# Each prompt has its own slot, so that an answer does not evict the tools' prefix.
TOOL_SLOT, ANSWER_SLOT = SLOTS = range(2)
# The model leans to the tools listed first, so even this chance of the decoy means "no tool".
_DECOY_CHANCE = 0.1
# Given more tries, it changes the question until a call succeeds.
_ROUNDS = 2
_MOST_CALLS = 6


def may_pick_tools(request: Request) -> bool:
    last = request.messages[-1]
    if not request.may_call_tools or last.role != "tool":
        return request.may_call_tools
    turn = prompts.turns_of(request.messages)[-1]
    failed = any(_mendable(result) for _, result in turn.rounds[-1])
    return failed and len(turn.finished_rounds) < _ROUNDS


def _mendable(result: Message) -> bool:
    # Whoever denied a call should not be asked again.
    return result.is_error and "denied" not in result.content


def prompt_bytes(model: Bundled, request: Request) -> int:
    """A bound on the input tokens of one reply, which may read both prompts."""
    text = prompts.answer_prompt(request)
    if may_pick_tools(request):
        text += prompts.tool_prompt(request, model.trained_on_tools) + prompts.NAME_OPENING
    return len(text.encode(errors="replace"))


@dataclass
class Attempt:
    """One reply to one request."""

    model: Bundled
    server: Server
    request: Request
    limit: int
    sampling: dict[str, Any]
    usage: Usage = field(default=Usage(0, 0), init=False)

    async def reply(self, emit: Emit) -> Reply:
        if may_pick_tools(self.request) and (reply := await self._pick_tools()):
            return reply
        schema = self.request.output_schema
        answer = await self._generate(
            prompts.answer_prompt(self.request),
            ANSWER_SLOT,
            schema and simplified(schema),
            lambda text: emit(TextDelta(text)),
        )
        return self._finished(answer, answer.text.strip())

    async def _pick_tools(self) -> Reply | None:
        trained = self.model.trained_on_tools
        prompt = prompts.tool_prompt(self.request, trained)
        turn = prompts.turns_of(self.request.messages)[-1]
        peek = await self._peek_at_name(prompt) if trained and not turn.rounds else None
        if peek and self._prefers_no_tool(peek):
            # Its one token is thrown away, so it is not output.
            self.usage = peek.usage._replace(output_tokens=0)
            return None
        schema = calls_schema(self.request.tools, _MOST_CALLS if trained else 1)
        written = await self._generate(prompt, TOOL_SLOT, schema)
        if peek:  # That the peek has just read this prompt makes it no more of a cache hit.
            cached = min(peek.usage.cache_read_tokens, self.usage.cache_read_tokens)
            self.usage = self.usage._replace(cache_read_tokens=cached)
        calls = self._worth_making(_whole_items(written.text), turn)
        return self._finished(written, calls=calls) if calls or written.cut or self._spent else None

    @property
    def _spent(self) -> bool:
        return self.usage.output_tokens >= self.limit

    async def _peek_at_name(self, prompt: str) -> Completion:
        prompt += prompts.NAME_OPENING
        return await generate(self.server, prompt, id_slot=TOOL_SLOT, n_predict=1, n_probs=5)

    def _prefers_no_tool(self, peek: Completion) -> bool:
        decoy = prompts.decoy_word(self.request.tools)
        return math.exp(peek.first_choices.get(decoy, -math.inf)) > _DECOY_CHANCE

    def _worth_making(self, items: list[Any], turn: prompts.Turn) -> list[ToolCall]:
        calls: list[ToolCall] = []
        for item in items:
            # Ids come from the request, so that a recording is the same on every machine.
            call_id = "call_" + digest([self.request.digest, item])[:12]
            call = ToolCall(call_id, item["name"], json.dumps(item["arguments"]))
            earlier = [
                result
                for made, result in turn.results
                if (made.name, made.arguments) == (call.name, call.arguments)
            ]
            if all(map(_mendable, earlier)) and call not in calls:
                calls.append(call)
        return calls

    async def _generate(
        self,
        prompt: str,
        slot: int,
        schema: dict[str, Any] | None,
        on_text: Callable[[str], None] | None = None,
    ) -> Completion:
        settings = self.sampling | {
            "id_slot": slot,
            "n_predict": self.limit - self.usage.output_tokens,
            "n_probs": int(self.request.logprobs),
        }
        if schema:
            settings["json_schema"] = schema
        completion = await generate(self.server, prompt, on_text, **settings)
        self.usage = Usage(*map(sum, zip(self.usage, completion.usage, strict=True)))
        return completion

    def _finished(
        self, completion: Completion, content: str = "", calls: Sequence[ToolCall] = ()
    ) -> Reply:
        is_cut = not calls and (completion.cut or (self._spent and not content))
        scored = completion.scored_tokens
        sureness = call_confidence(scored) if calls else confidence([p for _, p in scored])
        return Reply(content, tuple(calls), "length" if is_cut else "stop", self.usage, sureness)


def _whole_items(text: str) -> list[Any]:
    """The items of a JSON list of objects, without one that the output limit cut."""
    items, position = [], 0
    while (position := text.find("{", position)) >= 0:
        try:
            item, position = json.JSONDecoder(strict=False).raw_decode(text, position)
        except (ValueError, RecursionError):
            break
        items.append(item)
    return items
