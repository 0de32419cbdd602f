"""The lines that SmolLM3 writes at a step, and the checks on a call before it is made."""

import math
from typing import Any

from cascade_nb.core.calls import ToolSpec
from cascade_nb.core.messages import Reply
from cascade_nb.providers.local import grounding, written_calls
from cascade_nb.providers.local.attempt import Attempt, Draft
from cascade_nb.providers.local.schemas import arguments_schema
from cascade_nb.providers.local.stepwise_prompt import (
    CALL,
    HAVE,
    NEED,
    prompt,
)

_LONGEST_REMARK, LONGEST_CALL = 50, 600
_SURE_OF_CALL = 0.4
_NO_ARGUMENT = f"{HAVE}: no value for an argument yet."


class Steps(Attempt):
    async def _line(self, opening: str, **settings: Any) -> str:
        text = prompt(self.request) + opening
        written = await self.write(text, n_predict=_LONGEST_REMARK, stop=["\n"], **settings)
        return opening + written.text.rstrip()

    async def _answer(self, opening: str, start: str = "") -> Draft:
        return await self.draft(prompt(self.request) + opening, start, stop=[f"\n{CALL}:"])

    async def _call(self, have: str, *, may_refuse: bool = True) -> Reply | None:
        """None if the model has no new call to make. No tool is ever forced on it."""
        remark = await self._line(f"{have}\n{NEED}:" + ("" if may_refuse else " first"))
        return await self._call_after(remark, may_refuse=may_refuse)

    async def _call_after(self, remark: str, *, may_refuse: bool = True) -> Reply | None:
        text = f"{prompt(self.request)}{remark}\n{CALL}:"
        tools = {tool.name: tool for tool in self.request.tools}
        ends = [f"\n{CALL}:", "\nResult"] if tools.keys() & written_calls.IN_A_BLOCK else ["\n"]
        written = await self.write(text, n_predict=LONGEST_CALL, n_probs=1, stop=ends)
        item = written_calls.read(written.text, self.request.tools)
        tool = tools.get(item["name"] if item else written.text.partition("(")[0].strip())
        if tool and (not item or _invents_a_parameter(item["arguments"], tool)):
            # With no call to read, it has most often written a placeholder for what it lacks.
            if (
                not item
                and may_refuse
                and (other := await self._call(_NO_ARGUMENT, may_refuse=False))
            ):
                return other
            written = await self.write(
                f"{text} {tool.name}(**",
                n_predict=LONGEST_CALL,
                json_schema=arguments_schema(tool),
            )
            item = next(({"name": tool.name, "arguments": a} for a in written.objects), None)
        call = self.call_of(item) if item else None
        if call is None or any(not result.unfinished for result in self.turn.results_of(call)):
            return None
        sureness = math.exp(sum(logprob for _, logprob in written.scored_tokens))
        guess = may_refuse and grounding.guessed_argument(
            call, self.request, sureness > _SURE_OF_CALL
        )
        if guess and (other := await self._call(f"{HAVE}: no {guess} yet.", may_refuse=False)):
            return other
        confidence = sureness if self.request.logprobs else None
        return Reply(remark, (call,), usage=self.usage, confidence=confidence)

    async def _call_for_it(self, remark: str, name: str, **arguments: Any) -> Reply:
        await self.peek(prompt(self.request))  # So that this reply has a usage like any other.
        call = self.call_of({"name": name, "arguments": arguments})
        return Reply(remark, (call,), usage=self.usage)


def _invents_a_parameter(arguments: dict[str, Any], tool: ToolSpec) -> bool:
    known = tool.parameters.get("properties")
    return bool(known and arguments.keys() - known.keys())
