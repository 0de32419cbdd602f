"""`map`: one run for each row, and the frame of their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch import exhibits
from cascade_nb.batch.frame import Layout, details_of, result_frame
from cascade_nb.batch.job import Job, JobResult
from cascade_nb.batch.rows import Rows
from cascade_nb.batch.stage import Row, Stage
from cascade_nb.blocks import Block
from cascade_nb.core.context import RunContext
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import Provider
from cascade_nb.exceptions import ProviderExecutionError, WorkflowConfigurationError


@dataclass(frozen=True)
class Task:
    """What is to be asked about each row, and how the answers are laid out."""

    plan: RunPlan
    table: Rows
    template: str
    variables: Mapping[str, Any]
    layout: Layout

    def stage(self, providers: Sequence[Provider]) -> Stage:
        layout, keep = self.layout, None
        if layout.details:
            providers, keep = (
                [cast(Provider, _AskingConfidence(one)) for one in providers],
                details_of,
            )
        plan = replace(self.plan, providers=providers)
        try:
            return Stage("", plan, self.table, self.template, self.variables, layout.repeats, keep)
        except WorkflowConfigurationError as error:
            failed = [
                Row((n, 0), "failed", error=f"Not reached: {error}") for n in range(len(self.table))
            ]
            error.partial = result_frame(self.table, failed, [0.0] * len(failed), layout)
            raise

    def result(self, job: Job, blocks: Sequence[Block] = (), **entries: Any) -> JobResult:
        """The frame, whose record also gets these entries."""
        (stage,) = job.stages
        costs = [sum(each) for each in zip(*map(Stage.costs, [stage, *job.helpers]), strict=True)]
        frame = result_frame(self.table, stage.in_order(), costs, self.layout)
        frame.attrs = {"cascade": job.record(stage, job.helpers) | entries}
        return JobResult(frame, blocks, exhibits.first_and_last(stage))


async def ask_every_row(task: Task, job: Job) -> None:
    stage = job.add(task.stage(task.plan.providers))
    job.result = lambda: task.result(job)
    await job.ask(stage)


class _AskingConfidence:
    """A provider that asks for log-probabilities, below the layer that makes the replay key.

    They do not change the reply, so turning `details` on must not pay for finished rows again.
    """

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._is_refused = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    async def complete(self, request: Request, context: RunContext) -> Reply:
        if not self._is_refused:
            try:
                return await self._provider.complete(replace(request, logprobs=True), context)
            except ProviderExecutionError as error:
                if error.billable or "logprobs" not in str(error).lower():
                    raise
                self._is_refused = True
        return await self._provider.complete(request, context)
