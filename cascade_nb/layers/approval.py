"""Asking before a tool runs."""

import asyncio
import inspect
import sys
from collections.abc import Mapping

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import Approver, RunContext
from cascade_nb.core.history import describe_call
from cascade_nb.core.protocols import Executor
from cascade_nb.core.text import printable
from cascade_nb.runtime.clock import waiting_for_user
from cascade_nb.runtime.signals import on_caller_thread
from cascade_nb.tools.definition import Tool


class NobodyToAsk(Exception):
    pass


async def ask_by_input(call: ToolCall) -> bool:
    # A kernel replaces the built-in `input` with one that asks its front end.
    if inspect.isbuiltin(input) and not (sys.stdin and sys.stdin.isatty()):
        raise NobodyToAsk
    question = f"Run {printable(describe_call(call, limit=None))}? [y/N] "
    try:
        answer = await on_caller_thread(lambda: input(question))
    except (EOFError, NotImplementedError):
        raise NobodyToAsk from None
    return answer.strip().lower() in ("y", "yes")


class Approved:
    def __init__(
        self, inner: Executor, tools: Mapping[str, Tool], approve: Approver | None
    ) -> None:
        self._inner = inner
        self._tools = tools
        self._approve = approve
        # Every call passes through, so one that needs no approval cannot overtake one that does.
        self._in_order = asyncio.Lock()

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        async with self._in_order:
            refusal = await self._refusal(call, context)
        if refusal:
            return ToolResult.failure(call, "denied", refusal)
        return await self._inner.execute(call, context)

    async def _refusal(self, call: ToolCall, context: RunContext) -> str | None:
        ask_user = context.ask_user or ask_by_input
        approvers = [ask_user] if context.stepping else []
        try:
            if _needs_approval(self._tools[call.name], call) and (self._approve or not approvers):
                approvers.insert(0, self._approve or ask_user)
            for approver in approvers:
                if not await _answer(approver, call):
                    return "The user denied this call, so it was not run."
        except NobodyToAsk:
            return "This call was denied: it needs approval, and there was nobody to ask."
        except Exception as error:
            return f"This call was denied: its approval check raised {error!r}."
        return None


async def _answer(approver: Approver, call: ToolCall) -> object:
    with waiting_for_user():
        if inspect.iscoroutinefunction(approver):
            return await approver(call)
        answer = await on_caller_thread(lambda: approver(call))  # It may call input().
        return await answer if inspect.isawaitable(answer) else answer


def _needs_approval(tool: Tool, call: ToolCall) -> bool:
    if isinstance(tool.approval, bool):
        return tool.approval
    arguments = tool.validate(call.arguments)
    wanted = inspect.signature(tool.approval).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values()):
        return bool(tool.approval(**arguments))
    if len(wanted) == 1 and not wanted.keys() <= tool.input_schema["properties"].keys():
        return bool(tool.approval(arguments))
    return bool(tool.approval(**{name: arguments[name] for name in wanted if name in arguments}))
