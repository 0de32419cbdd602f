"""The operation: every case with each prompt on each model, and then the checks of those runs."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.job import Job, JobResult
from cascade_nb.batch.rows import Rows
from cascade_nb.batch.stage import Index, Row, Stage
from cascade_nb.core import events as ev
from cascade_nb.core.checks import require
from cascade_nb.core.money import to_dollars
from cascade_nb.core.protocols import Provider
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import suggestion
from cascade_nb.operations.certify.scoring import Deliveries
from cascade_nb.operations.evaluate.cases import Cases
from cascade_nb.operations.evaluate.checks import Judge, broken, verdict_of
from cascade_nb.operations.evaluate.evaluation import Evaluation
from cascade_nb.operations.evaluate.scores import Trial, Verdict


def _whole(result: RunResult) -> RunResult:
    return result


class Testing:
    """Making one adds its stages to the job, and so checks every prompt."""

    def __init__(self, prompts: Mapping[str, str], plans: Mapping[str, RunPlan], job: Job) -> None:
        self._job, given = job, job.settings
        self._cases = cases = Cases(given, prompts.values(), list(plans.values()))
        self._judges = {name: one for name, one in cases.checks.items() if isinstance(one, Judge)}
        for judge in self._judges.values():
            judge.criterion_for(cases.table[0])
        self._stubs = next(iter(plans.values())).stubs or {}
        self._tools = {name for plan in plans.values() for name in plan.tools}
        #: The names of each stage's prompt and model.
        self._names: dict[Stage, tuple[str, str]] = {}
        self._deliveries = None if given["agree"] is None else Deliveries(job)
        for prompt, model in product(prompts, plans):
            name = [prompt] * (len(prompts) > 1) + [model] * (len(plans) > 1 or len(prompts) == 1)
            plan = plans[model]
            stage_of = partial(self._stage, " / ".join(name), plan, prompts[prompt])
            if self._deliveries:
                stage = self._deliveries.add(plan, stage_of)
            else:
                stage = job.add(stage_of(plan.providers))
            self._names[stage] = prompt, model
            for column in cases.columns.values():
                require(
                    not (stage.prompts.uses(column) or column in stage.prompts.shown_whole),
                    f"The prompt shows the model {column!r}, which holds the right answer. "
                    "Name only the other columns in it.",
                )
        self._checked: dict[tuple[Stage, Index], dict[str, Verdict]] = defaultdict(dict)
        #: For each judge's stage: the judge's name, and the stage and the rows that it judges.
        self._judging: dict[Stage, tuple[str, Stage, list[Row]]] = {}
        job.result, job.log.is_test = self._result, True

    def _stage(self, name: str, plan: RunPlan, prompt: str, models: Sequence[Provider]) -> Stage:
        cases, given = self._cases, self._job.settings
        asked = replace(plan, providers=models), cases.table, prompt, given["variables"] or {}
        return Stage(name, *asked, given["repeats"], _whole, cases.after)

    @classmethod
    async def run(cls, prompts: Mapping[str, str], plans: Mapping[str, RunPlan], job: Job) -> None:
        testing = cls(prompts, plans, job)
        job.later_passes = len(testing._judges)
        for stage in testing._names:
            if testing._deliveries:
                await testing._deliveries.label(stage, testing._cases.scored)
            else:
                await job.ask(stage)
            await testing._check(stage)
        testing._warn_of_idle_stubs()
        if any(stage.unfinished for stage in testing._names):
            return  # No money goes on judging a test that cannot be scored yet.
        job.later_passes = 0
        for stage, name in product(testing._names, testing._judges):
            testing._add_judging(stage, name)
        for stage in testing._judging:
            await job.ask(stage)

    def _answered(self, stage: Stage) -> list[Row]:
        return [row for row in stage.in_order() if row.is_final and row.has_answer]

    async def _check(self, stage: Stage) -> None:
        checks = [pair for pair in self._cases.checks.items() if pair[0] not in self._judges]
        waiting = product(self._answered(stage), checks)

        async def work() -> None:
            for row, (name, check) in waiting:
                verdict = await verdict_of(name, check, stage.table[row.index[0]], row.kept)
                self._checked[stage, row.index][name] = verdict
                await asyncio.sleep(0)  # Checks that never wait must still let a stop in.

        await asyncio.gather(*(work() for _ in range(self._job.settings["concurrency"])))

    def _add_judging(self, stage: Stage, name: str) -> None:
        judge = self._judges[name]
        if rows := self._answered(stage):
            table = Rows(
                [{"turn": judge.prompt(stage.table[one.index[0]], one.kept)} for one in rows]
            )
            plan = replace(judge.plan, store=judge.plan.store or stage.plan.store)
            judging = Stage(f"{name} of {stage.name}", plan, table, "{turn}", {})
            self._judging[self._job.add(judging)] = name, stage, rows

    def _judged(self) -> Iterator[tuple[Stage, Index, str, Verdict]]:
        for judging, (name, stage, rows) in self._judging.items():
            for row, judged in zip(rows, judging.in_order(), strict=True):
                if judged.is_final and judged.output is None:
                    yield stage, row.index, name, broken(name, f"gave no verdict. {judged.error}")
                elif judged.is_final:
                    passed, why = judged.output.passed, f"{name}: {judged.output.reason}"
                    yield stage, row.index, name, Verdict(passed, why * (not passed))

    def _warn_of_idle_stubs(self) -> None:
        """An agent that a tool makes has tools that nobody can list before it runs."""
        known = set(self._tools)
        runs = (row.kept for stage in self._names for row in stage.rows.values() if row.kept)
        for event in (event for run in runs for event in run.events):
            if isinstance(event, ev.Nested) and isinstance(event.innermost, ev.RunStarted):
                known.update(event.innermost.tools)
        for name in sorted(map(str, self._stubs.keys() - known)):
            hint = suggestion(name, known)
            self._job.warn(
                f"No agent that ran has a tool {name!r}, so its stub was not used.{hint}"
            )

    def _result(self) -> JobResult:
        for stage, index, name, verdict in self._judged():
            self._checked[stage, index][name] = verdict
        # A case that any prompt skips is scored for none, so that all are tried on the same cases.
        rows = (row for stage in self._names for row in stage.rows.values())
        skipped = {row.index[0] for row in rows if row.status == "skipped"} & self._cases.scored
        trials = [self._trial(stage, skipped) for stage in self._names]
        judges = {one.name: self._job.record(one) for one in self._judging}
        evaluation = Evaluation(trials, self._cases, list(self._names), len(skipped), judges)
        # Some wrong labels are expected, but a case that fails its calls or a check is news.
        runs = [run for one in trials for run in one.runs if self._cases.names != ["truth"]]
        failed = sum(not run.passed for run in runs)
        shortfall = f"{failed:,} of {len(runs):,} did not pass" * bool(failed)
        certificates = self._deliveries.blocks() if self._deliveries else []
        return JobResult(evaluation, [*certificates, *evaluation._findings()], shortfall=shortfall)

    def _trial(self, stage: Stage, skipped: set[int]) -> Trial:
        (prompt, model), name, providers = self._names[stage], stage.name, stage.plan.providers
        scored = self._cases.scored - skipped
        rows = [row for row in stage.in_order() if row.index[0] in scored]
        writers = sorted({row.author for row in rows if row.author})
        if set(writers) - {provider.label for provider in providers} and not self._deliveries:
            name, model = (f"{one} (replies of {' and '.join(writers)})" for one in (name, model))
        asked = [row.worth for row in rows if row.model and row.is_final]
        trial = Trial(
            name,
            prompt,
            model,
            [self._cases.graded(row, self._checked.get((stage, row.index), {})) for row in rows],
            stage.draws,
            to_dollars(sum(asked)) * 1000 / len(asked) if asked and stage.is_priced else math.nan,
            "; ".join(dict.fromkeys(one.caption for one in providers if one.caption)),
            self._job.record(stage),
            self._cases.is_evenly_spaced,
        )
        return (
            replace(trial, **self._deliveries.about(stage, scored)) if self._deliveries else trial
        )
