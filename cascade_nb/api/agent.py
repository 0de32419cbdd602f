"""`Agent`: a model, instructions and tools, ready to run."""

import copy
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from cascade_nb.api.agent_tool import AgentTool
from cascade_nb.api.executor import ToolExecutor
from cascade_nb.api.tables import MapsRows, blocking
from cascade_nb.assembly.eager import prompt_parameter
from cascade_nb.assembly.lineage import output_type_of
from cascade_nb.assembly.nesting import inheriting
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.assembly.progress import watched
from cascade_nb.assembly.running import opening_messages, perform_run
from cascade_nb.assembly.strict import require_complete
from cascade_nb.core.checks import is_number, require, require_count
from cascade_nb.core.context import Approver
from cascade_nb.core.events import Emit
from cascade_nb.core.messages import Reply
from cascade_nb.core.protocols import Provider
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import suggestion
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.models.registry import ModelLike, provider_for
from cascade_nb.replay.settings import Replay
from cascade_nb.tools.definition import Tool, ToolLike, as_tools
from cascade_nb.values.prompt import Prompt
from cascade_nb.values.render import DEFAULT_LIMIT

MODES = ("llm_select", "legacy_eager")
MAX_ITERATIONS = 20
MAX_STEPS = 1000


@dataclass(frozen=True)
class ToolExecutionConfig:
    """How an agent uses its tools: who chooses the calls, and how many rounds there may be.

    Args:
        mode: In `llm_select` the model chooses. `legacy_eager` runs every tool once, then asks.
        max_iterations: The rounds of calls, from 1 to 20, after which the model must answer.

    Example:
        ```python
        from cascade_nb import Agent, ToolExecutionConfig

        agent = Agent(tool_execution=ToolExecutionConfig(max_iterations=10))
        assert agent.tool_execution.mode == "llm_select"
        ```
    """

    mode: str = "llm_select"
    max_iterations: int = 5

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise WorkflowConfigurationError(
                f"Unknown mode {self.mode!r}.{suggestion(str(self.mode), MODES)} "
                f"Use {' or '.join(MODES)}."
            )
        hint = " For a longer run, use max_steps."
        require_count("max_iterations", self.max_iterations, 1, MAX_ITERATIONS, hint)


def _listed(tools: Iterable[ToolLike] | None) -> list[Tool]:
    return list(as_tools(() if tools is None else tools).values())


class Agent(MapsRows):
    """A model with instructions and tools, ready to answer questions. It can be a tool itself.

    Args:
        name: Names it in traces and views, and as another agent's tool.
        role: What it is for. It opens the system prompt, and describes it as a tool.
        instructions: The rest of the system prompt.
        tools: Tools, plain functions, other agents, objects whose methods have `@tool`, and the
            tools of LangChain, pydantic-ai and chatlas.
        model: A string such as "anthropic/claude-haiku-4-5", a `ModelConfig` or a `Model`. A list
            of them, cheapest first, is a cascade.
        tool_execution: The mode, and the limit on rounds of calls.
        max_result_chars: The longest tool result that the model gets. A longer one is cut.
        replay: True, a path or a `Replay`, to store replies and use them again. Inside a tool, an
            agent without its own store uses its caller's.
        approve: A function that gets each call that needs approval, and returns True or False.
            "later" ends the run before such a call, with the status `pending`. Without one the
            caller's is used, or else the user is asked.
        accept: In a cascade, a function that says whether a cheaper model's reply will do.
        min_confidence: In a cascade, the least probability at which such a reply will do.
        vision: Send the tools' figures and images to the model.
        strict: Raise an error, with the work in its `partial`, if a limit ends the run, or if a
            call is denied, or fails and is not mended.

    Example:
        ```python
        from cascade_nb import Agent, ScriptedModel
        from cascade_nb.testing import call


        def stock(item: str) -> int:
            "How many of an item we have."
            return 3


        scripted = ScriptedModel([call("stock", item="tent"), "Three tents."])
        result = Agent(model=scripted, tools=[stock]).run_sync("How many tents?")
        assert (result.output, result.tool_results[0].result) == ("Three tents.", 3)
        ```
    """

    def __init__(
        self,
        name: str = "assistant",
        role: str | None = None,
        instructions: str | None = None,
        tools: Iterable[ToolLike] = (),
        model: ModelLike | Sequence[ModelLike] = "default",
        tool_execution: ToolExecutionConfig | None = None,
        *,
        max_result_chars: int = DEFAULT_LIMIT,
        replay: bool | str | os.PathLike[str] | Replay = False,
        approve: Approver | Literal["later"] | None = None,
        accept: Callable[[Reply], object] | None = None,
        min_confidence: float | None = None,
        vision: bool = False,
        strict: bool = False,
    ) -> None:
        self.name = name
        self.role = role
        self.instructions = instructions
        self.tools = _listed(tools)
        self.model = model
        self.tool_execution = tool_execution or ToolExecutionConfig()
        self.max_result_chars = max_result_chars
        self.replay = replay
        self.approve = approve
        self.accept = accept
        self.min_confidence = min_confidence
        self.vision = vision
        self.strict = strict
        self._check()

    def _check(self) -> None:
        require(
            isinstance(self.name, str) and self.name.strip(), "An agent's name cannot be blank."
        )
        for name, kinds, wanted in (
            ("role", str, "text"),
            ("instructions", str, "text"),
            ("tool_execution", ToolExecutionConfig, "a ToolExecutionConfig"),
            ("replay", (bool, str, os.PathLike, Replay), "True, False or a path"),
            ("vision", bool, "True or False"),
            ("strict", bool, "True or False"),
            ("approve", str if self.approve == "later" else Callable, 'a function or "later"'),
            ("accept", Callable, "a function"),
        ):
            value = getattr(self, name)
            require(
                value is None or isinstance(value, kinds),  # type: ignore[arg-type]
                f"{name} must be {wanted}, not a {type(value).__name__}.",
            )
        require_count("max_result_chars", self.max_result_chars, 100, 10**8)
        least = self.min_confidence
        require(
            least is None or (is_number(least) and least <= 1),
            f"min_confidence must be a probability from 0 to 1, not {least!r}.",
        )
        self._providers()
        self._check_mode(as_tools(self.tools))

    def _check_mode(self, tools: Mapping[str, Tool]) -> None:
        if self.tool_execution.mode == "legacy_eager":
            for tool in tools.values():
                prompt_parameter(tool)

    def _providers(self) -> list[Provider]:
        models: Any = self.model if isinstance(self.model, list | tuple) else [self.model]
        require(models, "The list of models is empty. Name at least one.")
        return [provider_for(model) for model in models]

    def replace(self, **changes: Any) -> "Agent":
        """Make a copy with some settings changed.

        Args:
            **changes: Any of the constructor's arguments.

        Example:
            ```python
            from cascade_nb import Agent

            brief = Agent("clerk").replace(instructions="Be brief.")
            assert (brief.name, brief.instructions) == ("clerk", "Be brief.")
            ```
        """
        unknown = changes.keys() - vars(self).keys()
        require(not unknown, f"An agent has no setting named {min(unknown, default='')!r}.")
        changed = copy.copy(self)
        vars(changed).update(changes)
        changed.tools = _listed(changed.tools)
        changed.tool_execution = changed.tool_execution or ToolExecutionConfig()
        changed._check()
        return changed

    def _as_tool(self) -> Tool:
        return AgentTool(self)

    def plan(
        self,
        tools: Iterable[ToolLike] | None = None,
        tool_executor: ToolExecutor | None = None,
        max_steps: int | None = None,
        output: Any = None,
    ) -> RunPlan:
        """Internal: everything that a run needs, resolved."""
        require(
            tool_executor is None or isinstance(tool_executor, ToolExecutor),
            f"tool_executor must be a ToolExecutor, not a {type(tool_executor).__name__}.",
        )
        own = as_tools(tool_executor.tools) if tool_executor else {}
        offered = as_tools(own.values() or self.tools if tools is None else tools)
        offered = {name: own.get(name, tool) for name, tool in offered.items()}
        self._check_mode(offered)
        if max_steps is not None:
            require_count("max_steps", max_steps, 1, MAX_STEPS)
        output_type = store = None
        if output is not None and output is not str:
            from cascade_nb.layers.typed import OutputType

            output_type = OutputType(output)
        if self.replay:
            from cascade_nb.replay.access import StoreAccess

            store = StoreAccess.open(self.replay)
        plan = RunPlan(
            providers=self._providers(),
            system="\n\n".join(
                filter(None, [self.role and f"Role: {self.role}", self.instructions])
            ),
            tools=offered,
            pool=tool_executor.pool if tool_executor else None,
            eager=self.tool_execution.mode == "legacy_eager",
            max_iterations=int(max_steps or self.tool_execution.max_iterations),
            max_result_chars=self.max_result_chars,
            output=output_type,
            store=store,
            approve=self.approve,
            accept=self.accept,
            min_confidence=self.min_confidence,
            vision=self.vision,
            agent_name=self.name,
            strict=self.strict,
        )
        return inheriting(plan, has_own_replay=bool(self.replay))

    async def run(
        self,
        prompt: Prompt | None = None,
        tools: Iterable[ToolLike] | None = None,
        tool_executor: ToolExecutor | None = None,
        max_steps: int | None = None,
        output: Any = None,
        after: RunResult | None = None,
        on_event: Emit | None = None,
        progress: bool = False,
    ) -> RunResult:
        """Answer one question, calling tools until there is an answer or a limit is met.

        An error, or the `CancelledError` of a stop, carries the work so far as `partial`.

        Args:
            prompt: Text, or a list of text and `File`s. Leave it out to resume `after`.
            tools: The tools for this run, in place of the agent's.
            tool_executor: Where the tools run. Its own are offered if `tools` is not given.
            max_steps: The limit on rounds of calls, from 1 to 1,000, in place of the agent's.
            output: A type for the answer, such as `int`, `list[str]` or a pydantic model. A run
                that is resumed keeps its type.
            after: An earlier result to go on from, which stays unchanged.
            on_event: A function that is called with each event.
            progress: Show the magic's live view while the run lasts.

        Example:
            ```python
            from cascade_nb import Agent, ScriptedModel

            result = await Agent(model=ScriptedModel(["4"])).run("Two and two?", output=int)
            assert result.output == 4
            ```
        """
        require(
            on_event is None or (callable(on_event) and not inspect.iscoroutinefunction(on_event)),
            "on_event must be a plain function that takes one event.",
        )
        messages = opening_messages(prompt, after)
        if after and output is None and len(messages) <= len(after.messages):  # No new question.
            output = output_type_of(after)
        plan = self.plan(tools, tool_executor, max_steps, output)
        with watched(progress, on_event) as listener:
            result = await perform_run(plan, messages, listener, after=after)
        if plan.strict:
            require_complete(result)
        return result

    run_sync = blocking(run, "run_sync")

    def __repr__(self) -> str:
        tools = [tool.name for tool in as_tools(self.tools).values()]
        return f"{type(self).__name__}({self.name!r}, model={self.model!r}, tools={tools})"


class CascadeAgent(Agent):
    """An agent that tries cheap models first. It is `Agent(model=[...])` by another name.

    Args:
        models: The models, cheapest first.
        **options: Any other argument of `Agent`.

    Example:
        ```python
        from cascade_nb import CascadeAgent, ScriptedModel

        silent, strong = ScriptedModel([""], name="cheap"), ScriptedModel(["Paris."])
        result = CascadeAgent([silent, strong]).run_sync("The capital of France?")
        assert (result.output, result.cascaded) == ("Paris.", True)
        ```
    """

    def __init__(self, models: Sequence[ModelLike] = ("default",), **options: Any) -> None:
        super().__init__(model=models, **options)
