"""A run cut back to one of its steps, or a chat to one of its turns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cascade_nb.assembly.lineage import Script, Unavailable
from cascade_nb.core import events as ev
from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.checks import require
from cascade_nb.core.context import new_run_id
from cascade_nb.core.history import rounds_of_turn, start_of_turn
from cascade_nb.core.messages import Message, Reply, Status
from cascade_nb.core.result import RunResult
from cascade_nb.core.state import as_message
from cascade_nb.core.text import counted
from cascade_nb.tools.runner import result_of
from cascade_nb.values.render import DEFAULT_LIMIT


def fork(result: RunResult, step: int, values: Mapping[str, Any]) -> RunResult:
    rounds = rounds_of_turn(result.messages)
    require(
        isinstance(step, int) and 0 <= step <= len(rounds),
        f"This run has {counted(len(rounds), 'step')} with calls, so it cannot be forked after "
        f"step {step!r}. Give a number from 0 to {len(rounds)}.",
    )
    require(isinstance(values, Mapping), "results= maps tools' names to values: {'stock': 0}.")
    calls = rounds[step - 1].reply.tool_calls if step else ()
    called = dict.fromkeys(call.name for call in calls)
    listed = ", ".join(called) or "nothing"
    for name in values:
        require(name in called, f"Step {step} has no call of {name!r}. It calls {listed}.")
    limits = (one.max_result_chars for one in result.events if isinstance(one, ev.RunStarted))
    limit = next(limits, None) or DEFAULT_LIMIT
    replaced = {
        call.id: result_of(call, values[call.name], limit, replaced=True)
        for call in calls
        if call.name in values
    }
    messages = result.messages[: start_of_turn(result.messages) + 1]
    for reply, results in rounds[:step]:
        messages += [reply, *results]
    messages = [as_message(replaced[m.call_id]) if m.call_id in replaced else m for m in messages]
    reason = f"This is a fork after step {step}. Pass it as after= to go on."
    return _cut_back(result, messages, Status.STOPPED, reason, replaced)


def cases(result: RunResult) -> Any:
    import pandas as pd

    messages = result.messages
    starts = [n for n, message in enumerate(messages) if message.role == "user"]
    rows = [
        {
            "question": list(messages[start].parts) or messages[start].content,
            "calls": [
                ToolCall("", call.name, call.arguments)
                for reply, results in rounds_of_turn(messages[:end])
                for call, ending in zip(reply.tool_calls, results, strict=True)
                if ending.state != "invalid"
            ],
            "after": _cut_back(result, messages[:start], Status.COMPLETED) if start else None,
        }
        for start, end in zip(starts, [*starts[1:], len(messages)], strict=True)
    ]
    return pd.DataFrame(rows, dtype=object)


def _cut_back(
    result: RunResult,
    messages: list[Message],
    status: Status,
    reason: str | None = None,
    replaced: Mapping[str, ToolResult] | None = None,
) -> RunResult:
    """A result for the start of `result`'s history. It has paid for nothing."""
    known = {one.call_id: one for one in result.tool_results} | dict(replaced or {})
    starts = [event for event in result.events if isinstance(event, ev.RunStarted)]
    events: list[ev.Event] = [replace(start, earlier_steps=0) for start in starts[:1]]
    rounds = rounds_of_turn(messages)
    for reply, results in rounds:
        events += [ev.StepStarted(), ev.Replied(Reply(reply.content, reply.tool_calls))]
        events += [
            ev.ToolFinished(known.get(call.id) or _as_result(call, ending))
            for call, ending in zip(reply.tool_calls, results, strict=True)
        ]
    answer = messages[-1].content if messages[-1].role == "assistant" else ""
    kept = {message.call_id for message in messages}
    return RunResult(
        output=answer or None,
        content=answer,
        status=status,
        reason=reason,
        iterations=len(rounds),
        tool_results=[event.result for event in events if isinstance(event, ev.ToolFinished)],
        messages=messages,
        latency_ms=0,
        run_id=new_run_id(),
        events=[*events, ev.RunFinished(status, reason)],
        variables=_variables(result, messages),
        script=result.script.of_calls(kept) if isinstance(result.script, Script) else "",
        output_type=result.output_type,
    )


def _as_result(call: ToolCall, ending: Message) -> ToolResult:
    """For a call of an earlier run, of which the history keeps only the text."""
    error = ending.content.removeprefix("Error: ") if ending.is_error else None
    fields: dict[str, Any] = {"state": ending.state or "ok", "replaced": ending.replaced}
    return ToolResult.of(call, result=ending.content, seen=ending.content, error=error, **fields)


def _variables(result: RunResult, kept: Sequence[Message]) -> dict[str, Any]:
    """Only their last values are known, which later steps may have changed."""

    def ran_python(messages: Sequence[Message]) -> bool:
        return any(call.name == "run_python" for m in messages for call in m.tool_calls)

    if not ran_python(kept):
        return {}
    if not ran_python(result.messages[len(kept) :]):
        return result.variables
    return dict.fromkeys(result.variables, Unavailable("later steps may have changed them"))
