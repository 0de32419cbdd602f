"""Asking before a tool runs. Whatever goes wrong here ends in a question or a denial."""

import asyncio
import inspect
import numbers
import re
import sys
import textwrap
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING, Final, Literal

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import Approver, RunContext
from cascade_nb.core.events import Notice
from cascade_nb.core.history import describe_call
from cascade_nb.core.protocols import Executor
from cascade_nb.core.text import one_line, printable
from cascade_nb.runtime.clock import waiting_for_user
from cascade_nb.runtime.signals import on_caller_thread
from cascade_nb.tools.definition import Tool
from cascade_nb.tools.predicate import Doubtful, needs_approval, resolved
from cascade_nb.tools.readings import sole_reading

if TYPE_CHECKING:
    from cascade_nb.replay.approvals import ApprovalLog


class Answer(Enum):
    REST = "rest"


#: An approver's answer: run this call, and every later one of the same run, without asking again.
APPROVE_REST: Final = Answer.REST


class NobodyToAsk(Exception):
    """Its argument, if it has one, tells the model why."""


async def deny_in_test(call: ToolCall) -> bool:
    raise NobodyToAsk("none is given in a test")


async def cannot_wait(call: ToolCall) -> bool:
    """`approve="later"` inside a function, which could not be taken up again half-way."""
    raise NobodyToAsk("an agent inside a function cannot wait for it")


async def ask_by_input(call: ToolCall) -> bool | Answer:
    # A kernel replaces the built-in `input` with one that asks its front end.
    if inspect.isbuiltin(input) and not (sys.stdin and sys.stdin.isatty()):
        raise NobodyToAsk
    question = printable(f"{call.note}\n{_question(call)}".lstrip())
    try:
        return _read_answer(await on_caller_thread(lambda: input(question)))
    except (EOFError, NotImplementedError):
        raise NobodyToAsk from None


def _question(call: ToolCall) -> str:
    """Code stands on its own lines, indented so that none of it can pass for the question."""
    blocks = {
        name: value
        for name, value in call.arguments.items()
        if isinstance(value, str) and (name == "code" or "\n" in value)
    }
    if not blocks:
        return f"Run {describe_call(call, limit=None)}? [y/N] "
    others = {name: value for name, value in call.arguments.items() if name not in blocks}
    shown = "".join(
        f"{one_line(name, 80)}:\n{textwrap.indent(text.rstrip(), '    ')}\n"
        for name, text in blocks.items()
    )
    heading = describe_call(replace(call, arguments=others), limit=None) if others else call.name
    return f"{heading} with {shown}Run it? Type all to approve the rest of this run. [y/N] "


def _read_answer(answer: object) -> bool | Answer:
    """Being true is not enough: so are the text "no", an error, and a function left uncalled."""
    if isinstance(answer, str):
        word = answer.strip().lower()
        return APPROVE_REST if word == "all" else word in ("y", "yes")
    if answer is APPROVE_REST:
        return APPROVE_REST
    if not answer or isinstance(answer, re.Match):
        return bool(answer)
    if isinstance(answer, numbers.Integral) or type(answer).__name__ in ("bool", "bool_"):
        return answer == 1  # numpy's bool is no Integral.
    raise TypeError(f"The answer was a {type(answer).__name__}. Return True or False.")


class Approved:
    """Each run has its own, so "the rest of this run" reaches no other."""

    def __init__(
        self,
        inner: Executor,
        tools: Mapping[str, Tool],
        approve: Approver | Literal["later"] | None,
        log: "ApprovalLog | None" = None,
    ) -> None:
        self._inner = inner
        self._tools = tools
        self._approve = approve
        self._log = log
        self._is_waiting = False
        self._approved_the_rest: list[Approver] = []
        # Every call passes through, so one that needs no approval cannot overtake one that does.
        self._in_order = asyncio.Lock()

    async def execute(self, call: ToolCall, context: RunContext) -> ToolResult:
        tool, log = self._tools[call.name], None
        async with self._in_order:
            is_guarded = tool.approval is not False or context.waiting_since(call.id)
            if is_guarded or context.stepping:
                # An approver that looks for 500 must not be passed by "500".
                arguments = sole_reading(call.arguments, tool.input_schema, numbers_as_text=True)
                call = replace(call, arguments=arguments)
                log = self._log if is_guarded else None
                settled = await log.outcome(call, context) if log else None
                if instead := settled or await self._instead(tool, call, context):
                    return instead
            if self._is_waiting:
                return ToolResult.unstarted(call)
        if not log:
            return await self._inner.execute(call, context)
        return await log.run(self._inner, call, context)

    async def _instead(self, tool: Tool, call: ToolCall, context: RunContext) -> ToolResult | None:
        """The result of a call that may not run now."""
        try:
            must_ask = await _must_ask(tool, call, context)
            if must_ask and self._approve == "later":
                self._is_waiting = True
                return ToolResult.failure(call, "pending", "Not run: this call waits for approval.")
            if self._is_waiting or not (must_ask or context.stepping):
                return None
            if await self._is_approved(tool, call, must_ask, context):
                return None
            refusal = "The user denied this call, so it was not run."
        except NobodyToAsk as nobody:
            why = str(nobody) or "there was nobody to ask"
            refusal = f"This call was denied: it needs approval, and {why}."
        except (Exception, SystemExit) as error:
            problem = f"its approval check raised {one_line(repr(error), 300)}."
            context.emit(Notice(f"A call to {call.name!r} was denied: {problem}", warning=True))
            refusal = f"This call was denied: {problem}"
        return ToolResult.failure(call, "denied", refusal)

    async def _is_approved(
        self, tool: Tool, call: ToolCall, must_ask: bool, context: RunContext
    ) -> bool:
        approvers = [self._approve] if must_ask and callable(self._approve) else []
        if context.stepping or not approvers:
            approvers.append(context.ask_user or ask_by_input)
        ran_before = await self._log.last_run(call) if self._log else ""
        call = replace(call, note=f"{ran_before} {tool.approval_note(call.arguments)}".strip())
        for approver in approvers:
            if not await self._agrees(approver, call, context):
                return False
        return True

    async def _agrees(self, approver: Approver, call: ToolCall, context: RunContext) -> bool:
        if approver in self._approved_the_rest:
            return True
        with waiting_for_user(), ExitStack() as clocks:
            for session in context.sessions:  # A person's time does not count against max_seconds.
                clocks.enter_context(session.clock.paused())
            if inspect.iscoroutinefunction(approver):
                given: object = approver(call)
            else:
                given = await on_caller_thread(lambda: approver(call))  # It may call input().
            answer = _read_answer(await resolved(given))
        if answer is APPROVE_REST:
            self._approved_the_rest.append(approver)
        return bool(answer)


async def _must_ask(tool: Tool, call: ToolCall, context: RunContext) -> bool:
    if context.waiting_since(call.id):
        return True  # A person was shown this call, so their answer counts, whatever changed since.
    try:
        return await needs_approval(tool, call.arguments)
    except Doubtful as doubt:
        text = f"A call to {tool.name!r} needs approval, because its approval= {doubt}"
        context.emit(Notice(text, warning=True))
        return True
