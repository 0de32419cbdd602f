"""`strict`: telling whether a run did all of its work, for jobs that nobody reads."""

from collections import defaultdict

from cascade_nb.core.calls import ToolCall
from cascade_nb.core.events import RunStarted
from cascade_nb.core.history import describe_call, rounds_of_turn
from cascade_nb.core.keys import key_of
from cascade_nb.core.messages import Status
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import one_line
from cascade_nb.exceptions import IncompleteError

LIMITS = {
    Status.MAX_ITERATIONS: "its limit on iterations",
    Status.MAX_TOOL_CALLS: "the limit on tool calls",
    Status.MAX_SECONDS: "the time limit",
    Status.BUDGET: "the budget",
    Status.TRUNCATED: "its output limit",
}
_CODE = ("code", "sql", "query")


def shortfall(result: RunResult) -> str | None:
    """What the run left undone, if anything. A wait for approval was asked for, and is no fault.

    Each later try at the same work makes up for one failure. A denial stands.
    """
    if result.status not in (Status.COMPLETED, Status.PENDING):
        return result.reason
    start = next((one for one in result.events if isinstance(one, RunStarted)), None)
    tools, guarded = (start.tools, start.guarded) if start else ((), ())
    unmended: dict[str, list[str]] = defaultdict(list)
    for reply, results in rounds_of_turn(result.messages):
        for call in reply.tool_calls:
            # Any call may mend one whose name was misspelt. Those are listed under "".
            del (unmended[_action(call)] or unmended[call.name] or unmended[""])[:1]
        for call, ending in zip(reply.tool_calls, results, strict=True):
            if not (ending.is_error or ending.shortfall) or ending.unstarted:
                continue
            cause = one_line(ending.shortfall or ending.content.removeprefix("Error: "), 300)
            if ending.state == "denied":
                return f"{describe_call(call, 80)} did not run. {cause}"
            if call.name in guarded and ending.state != "invalid":
                work = _action(call)
            else:
                work = call.name if call.name in tools else ""
            problem = f"{describe_call(call, 80)} failed, and no later call mended that. {cause}"
            unmended[work].append(problem)
    return next((problem for problems in unmended.values() for problem in problems), None)


def _action(call: ToolCall) -> str:
    """A refund of one order does not make up for another's. Code is mended by other code."""
    return key_of(call.name, sorted(a for a in call.arguments.items() if a[0] not in _CODE))


def require_complete(result: RunResult) -> None:
    if problem := shortfall(result):
        error = IncompleteError(f"The run is strict, and it left work undone. {problem}")
        error.partial = result
        raise error
