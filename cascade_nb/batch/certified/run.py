"""The way in. It imports no optional library until it has checked that they are there."""

from typing import TYPE_CHECKING

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.certified.outputs import fields_of
from cascade_nb.batch.options import MapOptions
from cascade_nb.core.checks import is_number, require
from cascade_nb.toolkits import extras

if TYPE_CHECKING:
    from cascade_nb.batch.map import Batch


def check(plan: RunPlan, options: MapOptions) -> None:
    agree, certainty = options.agree, options.certainty
    require(
        agree and is_number(agree) and agree <= 1,
        f"agree must be a share above 0 and at most 1, such as 0.95, not {agree!r}.",
    )
    require(
        is_number(certainty, 0.5) and certainty < 1,
        f"certainty must be at least 0.5 and under 1, such as 0.95, not {certainty!r}.",
    )
    require(
        options.draws == 1,
        "agree= gives each row one label, so it cannot go with repeats=. Leave out one of them.",
    )
    fields_of(plan.output and plan.output.kind)
    extras.require("agree=", "learn", "sklearn", "scipy")


async def certify(batch: "Batch") -> None:
    """Finish every row and set `batch.certificate`, unless a limit or a stop comes first."""
    from cascade_nb.batch.certified.labelling import Labelling

    await (await Labelling.of(batch)).run()
