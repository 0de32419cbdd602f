"""`Agent.map`. The engine behind it is imported on first use."""

import functools
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from cascade_nb.api.executor import ToolExecutor
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.core.events import Emit
from cascade_nb.runtime.bridge import run_blocking
from cascade_nb.tools.definition import ToolLike

P = ParamSpec("P")
T = TypeVar("T")


def blocking(function: Callable[P, Coroutine[Any, Any, T]], name: str) -> Callable[P, T]:
    """The same function under this name, with the same signature and help, which waits."""

    @functools.wraps(function)
    def waiting(*args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(functools.partial(function, *args, **kwargs))

    waiting.__name__ = waiting.__qualname__ = name
    return waiting


class MapsRows:
    """The part of `Agent` that works on tables."""

    plan: Callable[..., RunPlan]

    async def map(
        self,
        rows: Any,
        prompt: str,
        output: Any = None,
        concurrency: int = 8,
        *,
        tools: Iterable[ToolLike] | None = None,
        tool_executor: ToolExecutor | None = None,
        max_steps: int | None = None,
        sample: int | None = None,
        variables: Mapping[str, Any] | None = None,
        on_event: Emit | None = None,
        details: bool = False,
        repeats: int | None = None,
        retry_failed: bool = False,
        flatten: bool = False,
        seed: int | None = None,
        agree: float | None = None,
        certainty: float = 0.95,
        embed: Any = False,
        explode: bool = False,
        join: bool = False,
        progress: bool = True,
    ) -> Any:
        """Ask one question for each row of a table, and return a frame of the answers.

        The frame has the rows' index, then `output` or its fields, `status`, `cost` and `error`.
        An error or a stop carries the frame so far as `partial`. `map_sync` is the same without
        `await`.

        Args:
            rows: A pandas, polars or Dask DataFrame, or a list of dicts.
            prompt: A template, in which `{column}` is filled from the row.
            output: A type for the answer. A pydantic model gives a column for each field.
            concurrency: How many rows run at a time.
            tools: The tools for these runs, in place of the agent's.
            tool_executor: Where the tools run.
            max_steps: The limit on rounds of calls for each row.
            sample: Run only this many evenly spaced rows.
            variables: Values for the names in the prompt that are not columns.
            on_event: A function that is called with each event.
            details: Add each row's prompt, reply, model, tokens, confidence and tool calls.
            repeats: Make this many independent draws for each row.
            retry_failed: Ask again for the rows whose stored replies failed.
            flatten: Give each nested field its own column.
            seed: Make the sample a random one, or choose other rows under `agree`.
            agree: Ask about only as many rows as it takes to certify that this share of the
                labels are the model's.
            certainty: How sure that certificate is.
            embed: Give the classifier of `agree` sentence embeddings, so that fewer rows are asked.
                It is `True` for a small model's, or an array with a vector for each row.
            explode: Give each item of a list answer its own row.
            join: Put the input's own columns before the answers.
            progress: Show a live view in a notebook, or a bar in a terminal.

        Example:
            ```python
            from cascade_nb import Agent, ScriptedModel

            agent = Agent(model=ScriptedModel(["true"]))
            labels = await agent.map([{"text": "Superb"}], "Is this praise? {text}", output=bool)
            assert list(labels.output) == [True]
            ```
        """
        settings = dict(locals())
        from cascade_nb.batch.frame import Layout
        from cascade_nb.batch.job import Job
        from cascade_nb.batch.prompts import columns_in
        from cascade_nb.batch.rows import Rows
        from cascade_nb.operations import certify
        from cascade_nb.operations.map import Task, ask_every_row

        certify.refuse_without_agree(agree, certainty, embed)
        job = Job(settings | {"certainty": agree and certainty}, on_event)
        plan = self.plan(tools, tool_executor, max_steps, output)
        needed = list if join else functools.partial(columns_in, [prompt])
        table = Rows(rows, needed).sample(sample, seed)
        kind, has_source = plan.output and plan.output.kind, agree is not None
        layout = Layout(kind, details, flatten, explode, join, repeats, bool(sample), has_source)
        task = Task(plan, table, prompt, variables or {}, layout)
        if agree is None:
            return await job.run(functools.partial(ask_every_row, task))
        return await job.run(functools.partial(certify.certify, task))

    map_sync = blocking(map, "map_sync")
