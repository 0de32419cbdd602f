"""Running each prompt on each model over the rows that have a gold label."""

import math
from collections.abc import Mapping
from typing import Any

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.job import Job, JobResult
from cascade_nb.batch.rows import Rows
from cascade_nb.batch.stage import UNFINISHED, Stage
from cascade_nb.core.checks import require
from cascade_nb.core.money import to_dollars
from cascade_nb.operations.evaluate.evaluation import Evaluation
from cascade_nb.operations.evaluate.gold import Gold, scored_field
from cascade_nb.operations.evaluate.scores import Trial


async def score(
    rows: Any, prompts: Mapping[str, str], plans: Mapping[str, RunPlan], job: Job
) -> None:
    given, table, output = job.settings, Rows(rows), next(iter(plans.values())).output
    truth = given["truth"]
    gold = Gold(table, truth, scored_field(output and output.kind, truth, given["field"]))
    cases = table.only(gold.labels).sample(given["sample"], given["seed"])
    labels = [gold.labels[place] for place in cases.places]
    names = [(prompt, model) for prompt in prompts for model in plans]
    for prompt, model in names:
        name = " / ".join(
            [prompt] * (len(prompts) > 1) + [model] * (len(plans) > 1 or len(prompts) == 1)
        )
        stage = job.add(Stage(name, plans[model], cases, prompts[prompt], given["variables"] or {}))
        require(
            not stage.prompts.uses(truth),
            f"The prompt shows the model {truth!r}, which holds the right answer. "
            "Name only the other columns in it.",
        )

    def trial(stage: Stage, prompt: str, model: str) -> Trial:
        rows, providers, name = stage.in_order(), stage.plan.providers, stage.name
        writers = sorted({row.author for row in rows if row.author})
        if set(writers) - {provider.label for provider in providers}:
            name, model = (f"{one} (replies of {' and '.join(writers)})" for one in (name, model))
        asked = [row.worth for row in rows if row.model and row.status not in UNFINISHED]
        return Trial(
            name,
            prompt,
            model,
            labels,
            [gold.label_in(row.output) if row.status == "completed" else None for row in rows],
            to_dollars(sum(asked)) * 1000 / len(asked) if asked and stage.is_priced else math.nan,
            stage.unfinished,
            "; ".join(dict.fromkeys(one.caption for one in providers if one.caption)),
            stage.causes[0].examples[0][1] if stage.causes else "",
            job.record(stage),
        )

    def result() -> JobResult:
        trials = [trial(stage, *name) for stage, name in zip(job.stages, names, strict=True)]
        inputs = _inputs(cases, job.stages, labels)
        evaluation = Evaluation(trials, inputs, gold.left_out, len(gold.labels))
        return JobResult(evaluation, list(evaluation._blocks()))

    job.result = result
    for stage in job.stages:
        await job.ask(stage)


def _inputs(cases: Rows, stages: list[Stage], truth: list[str]) -> Any:
    import pandas as pd

    used = [name for name in cases.columns if any(one.prompts.uses(name) for one in stages)]
    columns = {
        "input_truth" if name == "truth" else name: [cases.columns[name][p] for p in cases.places]
        for name in used
    }
    index = pd.Index(cases.places) if cases.index is None else cases.index.take(cases.places)
    return pd.DataFrame(columns | {"truth": truth}, dtype=object).set_axis(index)
