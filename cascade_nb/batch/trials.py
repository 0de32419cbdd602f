"""Running each prompt on each model over the rows that have a gold label."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.evaluation import Evaluation, Trial
from cascade_nb.batch.gold import Gold, scored_field
from cascade_nb.batch.map import Batch
from cascade_nb.batch.options import MapOptions
from cascade_nb.batch.outcome import UNFINISHED, authors
from cascade_nb.batch.rows import Rows
from cascade_nb.core.checks import require
from cascade_nb.core.events import Emit
from cascade_nb.core.money import to_dollars
from cascade_nb.exceptions import WorkflowConfigurationError

_ENDINGS = {
    "budget": "The budget ran out. Run it again with a higher one",
    "max_seconds": "The time ran out. Run it again",
    "stopped": "It was stopped. Run it again",
    "failed": "An error ended it. Mend that and run it again",
}


class Trials:
    """Making one checks the gold labels and every prompt, before any request."""

    def __init__(
        self,
        table: Any,
        prompts: Mapping[str, str],
        plans: Mapping[str, RunPlan],
        truth: Any,
        field: str | None,
        options: MapOptions,
        on_event: Emit | None,
    ) -> None:
        rows, output = Rows(table), next(iter(plans.values())).output
        self._gold = Gold(rows, truth, scored_field(output and output.kind, truth, field))
        self._rows = rows.only(list(self._gold.labels)).sample(options.sample, options.seed)
        self._truth = [self._gold.labels[place] for place in self._rows.places]
        options = replace(options, sample=None, seed=None)
        try:
            self._batches = {
                (prompt, model): Batch(plan, self._rows, template, options, on_event)
                for prompt, template in prompts.items()
                for model, plan in plans.items()
            }
        except WorkflowConfigurationError as error:
            error.partial = None
            raise
        require(
            not any(batch.prompts.uses(truth) for batch in self._batches.values()),
            f"The prompt shows the model {truth!r}, which holds the right answer. "
            "Name only the other columns in it.",
        )
        self._name_parts = len(prompts) > 1, len(plans) > 1 or len(prompts) == 1

    async def run(self) -> Evaluation:
        try:
            for batch in self._batches.values():
                await batch.perform()
        except BaseException as error:
            error.partial = self._evaluation()  # type: ignore[attr-defined]
            raise
        evaluation = self._evaluation()
        if evaluation.note:
            batch.warn(evaluation.note)
        for trial in evaluation.finished:
            if trial.failed:
                batch.warn(trial.failure_note)
        return evaluation

    def _evaluation(self) -> Evaluation:
        trials = [self._trial(*names, batch) for names, batch in self._batches.items()]
        endings = [one.summary.ended_by for one in self._batches.values() if one.summary]
        note = ""
        if unfinished := sum(bool(trial.unfinished) for trial in trials):
            stored = all(one.summary.resumable for one in self._batches.values() if one.summary)
            note = (
                f"Unfinished: there are no scores for {unfinished} of {len(trials)}. "
                f"{_ENDINGS[next(filter(None, endings), 'stopped')]}"
                f"{'; finished rows are not paid for again' * stored}."
            )
        return Evaluation(trials, self._inputs(), self._gold.left_out, len(self._gold.labels), note)

    def _trial(self, prompt: str, model: str, batch: Batch) -> Trial:
        outcomes, summary, providers = batch.outcomes(), batch.summary, batch.plan.providers
        if set(writers := authors(outcomes)) - {provider.label for provider in providers}:
            model += f" (replies of {' and '.join(writers)})"
        names = (
            name for name, is_used in zip((prompt, model), self._name_parts, strict=True) if is_used
        )
        answers = [
            self._gold.label_in(one.output) if one.status == "completed" else None
            for one in outcomes
        ]
        asked = [one.first_money for one in outcomes if one.model and one.status not in UNFINISHED]
        is_priced = asked and all(provider.price for provider in providers)
        return Trial(
            " / ".join(names),
            prompt,
            model,
            self._truth,
            answers,
            to_dollars(sum(asked)) * 1000 / len(asked) if is_priced else math.nan,
            summary.unfinished if summary else len(outcomes),
            "; ".join(dict.fromkeys(one.caption for one in providers if one.caption)),
            summary.causes[0].error if summary and summary.causes else "",
            batch.record(outcomes) if summary else {},
        )

    def _inputs(self) -> Any:
        import pandas as pd

        rows, batches = self._rows, self._batches.values()
        used = [name for name in rows.columns if any(one.prompts.uses(name) for one in batches)]
        columns = {
            "input_truth" if name == "truth" else name: [rows.columns[name][p] for p in rows.places]
            for name in used
        }
        index = pd.Index(rows.places) if rows.index is None else rows.index.take(rows.places)
        return pd.DataFrame(columns | {"truth": self._truth}, dtype=object).set_axis(index)
