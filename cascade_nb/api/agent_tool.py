"""An `Agent` as another agent's tool."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from cascade_nb.core.context import current_context, using
from cascade_nb.core.messages import Status
from cascade_nb.core.result import RunResult
from cascade_nb.exceptions import NoAnswer
from cascade_nb.tools.definition import Tool, valid_name

_SCHEMA = {
    "type": "object",
    "properties": {
        "task": {
            "type": "string",
            "description": "The whole task. The agent sees nothing else of this conversation.",
        }
    },
    "required": ["task"],
}
#: A run that ended in one of these ways has given no answer, and can go on where it was.
_PAUSED = (Status.PENDING, Status.STOPPED, Status.MAX_SECONDS)


class AgentTool(Tool):
    """It has no time-out, since the limits around its caller cover it."""

    def __init__(self, agent: Any) -> None:
        super().__init__(valid_name(agent.name), agent.role or "", _SCHEMA, self._ask, None)
        self.agent = agent

    async def _ask(self, arguments: dict[str, Any]) -> Any:
        agent, calling = self.agent, current_context().calling
        run: Callable[..., Awaitable[RunResult]] = agent.run
        if calling is None:  # `execute` was called by hand.
            return (await run(arguments["task"])).output
        calling.can_pause = True
        if (earlier := calling.to_resume) and agent.approve == "later":
            run = agent.replace(approve=None).run  # The answer now comes from its caller.
        try:
            # This call prints nothing itself, so what an inner tool prints goes to its own row.
            with using(current_context()._replace(outermost_call=None)):
                result = await run(None if earlier else arguments["task"], after=earlier)
        except asyncio.CancelledError as stop:
            calling.paused = getattr(stop, "partial", earlier)
            raise
        if result.status in _PAUSED:
            calling.paused = result
        elif result.output is None:
            raise NoAnswer(f"Agent {self.name!r} ended with the status {result.status!r}.")
        return result.output
