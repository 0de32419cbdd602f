"""`evaluate(agree=)`: the whole table is labelled as `map` would, and those labels are scored."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.job import Job
from cascade_nb.batch.stage import Stage
from cascade_nb.blocks import Block, Callout
from cascade_nb.core.checks import require
from cascade_nb.core.protocols import Provider
from cascade_nb.operations.certify import check
from cascade_nb.operations.certify.certificate import CLASSIFIER_NAME, CertifiedProgress
from cascade_nb.operations.certify.panel import headline

if TYPE_CHECKING:
    from cascade_nb.operations.certify.labelling import Labelling


class Deliveries:
    """A certified labelling for each prompt and model of an evaluation."""

    def __init__(self, job: Job) -> None:
        self._job, self._labellings = job, dict[Stage, "Labelling"]()
        for name in ("calls", "check", "after", "stubs"):
            require(
                job.settings[name] is None,
                f"Under agree (--agree) most rows have a label and no run, so it cannot go with "
                f"{name} (--{name}). Leave out one of them.",
            )

    def add(self, plan: RunPlan, stage_of: Callable[[Sequence[Provider]], Stage]) -> Stage:
        """The stage that will hold the delivered labels."""
        check(self._job.settings, plan.output and plan.output.kind)
        from cascade_nb.operations.certify.labelling import Labelling

        labelling = Labelling(self._job, plan, stage_of)
        self._labellings[labelling.stage] = labelling
        return labelling.stage

    async def label(self, stage: Stage, scored: Collection[int]) -> None:
        """`scored` has the positions of the rows with a gold label."""
        labelling = self._labellings[stage]
        await labelling.run()
        if not labelling.certificate or not (reused := labelling.reused):
            return
        of_scored, of_all = len(reused.intersection(scored)) / len(scored), len(reused) / len(stage)
        if of_scored > of_all + 0.1:
            self._job.warn(
                f"{of_scored:.0%} of the gold rows got a stored reply of {stage.name} in place of "
                f"the classifier's guess, against {of_all:.0%} of all rows. So the score may be "
                "better than that of the other rows. For a fair one, draw new gold rows."
            )

    def about(self, stage: Stage, scored: Collection[int]) -> dict[str, Any]:
        """The fields of the stage's `Trial` that differ from those of a model's own answers."""
        labelling = self._labellings[stage]
        certificate, cost = labelling.certificate, math.nan
        if certificate and certificate.cost is not None and certificate.rows:
            cost = certificate.cost * 1000 / certificate.rows
        guessed = sum(
            r.author == CLASSIFIER_NAME for r in stage.rows.values() if r.index[0] in scored
        )
        captions = [one.plan.providers[0].caption for one in labelling.stages]
        captions.append(f"the labels as delivered, with the classifier's on {guessed:,} gold rows")
        record = self._job.record(stage, labelling.stages[:-1])
        return {
            "cost_per_1000": cost,
            "caption": "; ".join(dict.fromkeys(filter(None, captions))),
            "record": record | {"certificate": labelling.record},
        }

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for stage, labelling in self._labellings.items():
            if certificate := labelling.certificate:
                text, tone = headline(CertifiedProgress("done", certificate))
                blocks.append(Callout(f"{stage.name}: " * (len(self._labellings) > 1) + text, tone))
        return blocks
