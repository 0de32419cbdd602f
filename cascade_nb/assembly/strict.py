"""`strict`: telling whether a run did all of its work, for jobs that nobody reads."""

from collections import defaultdict

from cascade_nb.core.events import RunStarted
from cascade_nb.core.history import describe_call, rounds_of_turn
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


def shortfall(result: RunResult) -> str | None:
    """What the run left undone, if anything. A wait for approval was asked for, and is no fault.

    Each later call of a tool counts as a new try at one of its failures. A denial stands.
    """
    if result.status not in (Status.COMPLETED, Status.PENDING):
        return result.reason
    rounds = rounds_of_turn(result.messages)
    unmended: dict[str, list[str]] = defaultdict(list)
    tools = next((one.tools for one in result.events if isinstance(one, RunStarted)), ())
    for reply, results in rounds:
        for call in reply.tool_calls:
            # Any call may mend one whose name was misspelt. Those are listed under "".
            del (unmended[call.name] or unmended[""])[:1]
        for call, ending in zip(reply.tool_calls, results, strict=True):
            if not (ending.is_error or ending.shortfall) or ending.unstarted:
                continue
            cause = one_line(ending.shortfall or ending.content.removeprefix("Error: "), 300)
            if ending.state == "denied":
                return f"{describe_call(call, 80)} did not run. {cause}"
            problem = f"{describe_call(call, 80)} failed, and no later call mended that. {cause}"
            unmended[call.name if call.name in tools else ""].append(problem)
    return next((problem for problems in unmended.values() for problem in problems), None)


def require_complete(result: RunResult) -> None:
    if problem := shortfall(result):
        error = IncompleteError(f"The run is strict, and it left work undone. {problem}")
        error.partial = result
        raise error
