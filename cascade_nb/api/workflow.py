"""`Workflow`: agents in a row, each seeing the input and the earlier answers."""

import functools
import uuid
from dataclasses import dataclass, field, replace
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.assembly.running import opening_messages, perform_run
from cascade_nb.assembly.strict import require_complete
from cascade_nb.core.checks import require
from cascade_nb.core.messages import Status
from cascade_nb.core.result import RunResult, Totals
from cascade_nb.exceptions import CascadeError, ToolExecutionError
from cascade_nb.runtime.bridge import run_blocking


@dataclass(frozen=True)
class WorkflowResult:
    """What a workflow leaves: its last answer, and the `RunResult` of each step in `steps`.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel, Workflow

        flow = Workflow().step(Agent(model=ScriptedModel(["A draft."])))
        result = flow.run("Write.")
        assert (result.output, result.step_count) == ("A draft.", 1)
        ```
    """

    run_id: str = field(repr=False)
    steps: list[RunResult]

    @property
    def output(self) -> Any:
        return self.steps[-1].output

    @property
    def status(self) -> Status:
        """The status of a step that gave no answer, or else the first limit that a step met."""
        last = self.steps[-1]
        limits = [step.status for step in self.steps if step.status != Status.COMPLETED]
        return limits[0] if limits and last.output is not None else last.status

    @property
    def step_count(self) -> int:
        return len(self.steps)

    @property
    def total_cost(self) -> float | None:
        return Totals.of(event for step in self.steps for event in step.events).cost

    @property
    def replayed(self) -> bool:
        return all(step.replayed for step in self.steps)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(*self.steps)


class Workflow:
    """Agents in a row, each of which sees the input and the earlier answers.

    Args:
        name: Names it in errors.
        on_tool_error: "raise" ends it when a tool fails. "report" tells the model.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel, Workflow

        flow = Workflow().step(Agent(model=ScriptedModel(["A draft."])))
        flow.step(Agent(model=ScriptedModel(["A better draft."])))
        assert flow.run("Write.").output == "A better draft."
        ```
    """

    def __init__(self, name: str = "workflow", on_tool_error: str = "raise") -> None:
        require(isinstance(name, str) and name.strip(), "A workflow's name cannot be blank.")
        require(
            on_tool_error in ("raise", "report"),
            f"on_tool_error must be 'raise' or 'report', not {on_tool_error!r}.",
        )
        self.name = name
        self.on_tool_error = on_tool_error
        self.agents: list[Agent] = []

    def step(self, agent: Agent) -> "Workflow":
        """Add a step at the end, and return the workflow.

        Args:
            agent: The agent that takes the step.

        Example:
            ```python
            from cascade_nb import Agent, ScriptedModel, Workflow

            flow = Workflow().step(Agent(model=ScriptedModel(["A draft."])))
            assert len(flow.agents) == 1
            ```
        """
        require(isinstance(agent, Agent), f"A step is an Agent, not a {type(agent).__name__}.")
        self.agents.append(agent)
        return self

    def run(self, text: str) -> WorkflowResult:
        """Run the steps in order, until the last or until one gives no answer.

        An error has the failed step's work as `partial`, and the earlier steps' as `steps`.

        Args:
            text: The input, which every step sees.

        Example:
            ```python
            from cascade_nb import Agent, ScriptedModel, Workflow

            flow = Workflow().step(Agent(model=ScriptedModel(["A draft."])))
            assert flow.run("Write.").status == "completed"
            ```
        """
        return run_blocking(functools.partial(self.run_async, text))

    async def run_async(self, text: str) -> WorkflowResult:
        """Do as `run` does, from async code.

        Args:
            text: The input, which every step sees.

        Example:
            ```python
            from cascade_nb import Agent, ScriptedModel, Workflow

            flow = Workflow().step(Agent(model=ScriptedModel(["A draft."])))
            assert (await flow.run_async("Write.")).output == "A draft."
            ```
        """
        require(self.agents, f"Workflow {self.name!r} has no steps. Add one with .step(agent).")
        raises = self.on_tool_error == "raise"
        plans = [replace(agent.plan(), raise_tool_errors=raises) for agent in self.agents]
        result = WorkflowResult(uuid.uuid4().hex[:12], [])
        for agent, plan in zip(self.agents, plans, strict=True):
            try:
                step = await perform_run(plan, opening_messages(text, None), None)
                if plan.strict:
                    require_complete(step)
            except CascadeError as error:
                error.steps = result.steps
                if isinstance(error, ToolExecutionError):
                    error.run_id, error.failed_step = result.run_id, agent.name
                raise
            result.steps.append(step)
            if step.output is None:
                break
            text += f"\n\nOutput of step {result.step_count} ({agent.name}):\n{step.content}"
        return result
