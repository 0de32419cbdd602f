"""The look-ups that SmolLM3 is led to make when a call needs the result of another."""

from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.messages import Reply
from cascade_nb.providers.local import grounding
from cascade_nb.providers.local.call_steps import CallSteps
from cascade_nb.providers.local.mentions import shares_a_word, suppliers
from cascade_nb.providers.local.steps import PART_ONLY
from cascade_nb.providers.local.stepwise_prompt import HAVE, NEED
from cascade_nb.providers.local.turns import dumps

#: A value is of another kind than its parameter if that is this much likelier, and not unlikely.
_OTHER_KIND_ODDS, _LEAST_CHANCE_OF_KIND = 2, 0.05


def lack_of(parameter: str) -> str:
    return f"{HAVE}: no {parameter} yet."


class ChainSteps(CallSteps):
    @property
    def _unused_tools(self) -> list[ToolSpec]:
        used = {call.name for call, _ in self.turn.outcomes}
        return [tool for tool in self.request.tools if tool.name not in used]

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
            tools = takers or (_on_the_way_to(name, unused) if has_failed else [])
            remark = f"{lack_of(name)}\n{NEED}: first the {name}."
            if tools and (first := await self._look_up(remark, tools, insists=True)):
                return first
        return None

    async def _takers_of(self, value: str, name: str, tools: list[ToolSpec]) -> list[ToolSpec]:
        """The tools with a parameter for what the model says this value is, if it is no `name`."""
        chances = await self.peek(f"{self.prompt}{HAVE}: {dumps(value)}, which is the")

        def chance(kind: str) -> float:
            return sum(p for word, p in chances.items() if shares_a_word(word, kind))

        kinds = [kind for tool in tools for kind in _required(tool)]
        best = max(
            (kind for kind in kinds if not shares_a_word(kind, name)), key=chance, default=""
        )
        if chance(best) <= max(_LEAST_CHANCE_OF_KIND, _OTHER_KIND_ODDS * chance(name)):
            return []
        return [tool for tool in tools if best in _required(tool)]

    async def _from_another_supplier(self, failed: ToolCall) -> Reply | None:
        """If a look-up of an argument failed, its value goes to a tool that speaks of that one."""
        remark = self.turn.rounds[-1].remark
        names = (name for tool in self.request.tools for name in _required(tool))
        wanted = next((name for name in names if remark.startswith(lack_of(name))), None)
        if not wanted or len(failed.arguments) != 1:
            return None
        [value] = failed.arguments.values()
        for tool in suppliers(wanted, self._unused_tools):
            if len(required := _required(tool)) == 1:
                call = self.call_of({"name": tool.name, "arguments": {required[0]: value}})
                if not await self.may_change_something(call):
                    return await self._call_for_it(remark, call.name, **call.arguments)
        return None

    async def _next_in_the_chain(self, tools: list[ToolSpec]) -> Reply | None:
        """A look-up of something from a result, by one of these tools."""
        reply = await self._look_up(PART_ONLY, tools) if tools else None
        is_next = reply and grounding.takes_from_a_result(reply.tool_calls[0], self.turn)
        return reply if is_next else None

    async def _look_up(
        self, remark: str, tools: list[ToolSpec], *, insists: bool = False
    ) -> Reply | None:
        """The model has to pick one of these tools, so only one that reads is safe to run."""
        text = f"{self.prompt}{remark}\n"
        call, *_, lacking = await self._written_call(text, tools, insists=insists)
        if not call or lacking or await self.may_change_something(call):
            return None
        return Reply(remark, (call,))


def _on_the_way_to(parameter: str, tools: list[ToolSpec]) -> list[ToolSpec]:
    """The tools that may give the parameter, and those that may give what these need."""
    near = suppliers(parameter, tools)
    far = [one for tool in near for name in _required(tool) for one in suppliers(name, tools)]
    return [tool for tool in tools if tool in near + far]


def _required(tool: ToolSpec) -> list[str]:
    return list(tool.parameters.get("required", ()))
