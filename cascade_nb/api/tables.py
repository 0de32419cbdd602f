"""`Agent.map`. The engine behind it is imported on first use."""

import functools
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from cascade_nb.api.executor import ToolExecutor
from cascade_nb.assembly.plan import RunPlan
from cascade_nb.core.checks import require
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
    ) -> Any:
        """Run one loop for each row, with `{column}` in the prompt filled from the row.

        Returns a frame with the rows' index, the output, `status`, `cost` and `error`.
        `sample` runs that many evenly spaced rows. `variables` fills names that are no column.
        `agree` asks only as many rows as it takes to certify that share of agreement.
        """
        settings = dict(locals())
        from cascade_nb.batch.frame import Layout
        from cascade_nb.batch.job import Job
        from cascade_nb.batch.rows import Rows
        from cascade_nb.operations import certify
        from cascade_nb.operations.map import Task, ask_every_row

        require(
            agree is not None or certainty == 0.95,
            "certainty (--certainty) is that of a certificate, so it needs agree (--agree 0.95).",
        )
        job = Job(settings | {"certainty": agree and certainty}, on_event)
        plan = self.plan(tools, tool_executor, max_steps, output)
        table = Rows(rows).sample(sample, seed)
        layout = Layout(
            plan.output and plan.output.kind,
            details,
            flatten,
            repeats,
            bool(sample),
            agree is not None,
        )
        task = Task(plan, table, prompt, variables or {}, layout)
        if agree is None:
            return await job.run(functools.partial(ask_every_row, task))
        return await job.run(functools.partial(certify.certify, task, agree, certainty, seed or 0))

    map_sync = blocking(map, "map_sync")
