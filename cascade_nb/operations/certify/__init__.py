"""`map(agree=)`: label every row, and ask the last model about only as many as a proof needs."""

from collections.abc import Mapping
from typing import Any

from cascade_nb.batch.fields import output_fields
from cascade_nb.batch.job import Job
from cascade_nb.core.checks import is_number, require
from cascade_nb.core.text import one_line
from cascade_nb.operations.map import Task
from cascade_nb.toolkits import extras

_KINDS = "a Literal, an Enum, a bool, or a pydantic model of such fields"


async def certify(task: Task, job: Job) -> None:
    check(job.settings, task.layout.kind)
    from cascade_nb.operations.certify.labelling import Labelling

    labelling = Labelling(job, task.plan, task.stage)
    job.result = lambda: task.result(job, job.panel, certificate=labelling.record)
    await labelling.run()


def refuse_without_agree(agree: float | None, certainty: float, embed: Any) -> None:
    for name, is_given, what in (
        ("certainty", certainty != 0.95, "is that of a certificate"),
        ("embed", embed is not False and embed is not None, "serves a certificate's classifier"),
    ):
        require(
            agree is not None or not is_given,
            f"{name} (--{name}) {what}, so it needs agree (--agree 0.95).",
        )


def check(settings: Mapping[str, Any], kind: Any) -> None:
    """Refuse what cannot be certified. `kind` is the output's type."""
    agree, certainty = settings["agree"], settings["certainty"]
    require(
        agree and is_number(agree) and agree <= 1,
        f"agree must be a share above 0 and at most 1, such as 0.95, not {agree!r}.",
    )
    require(
        is_number(certainty, 0.5) and certainty < 1,
        f"certainty must be at least 0.5 and under 1, such as 0.95, not {certainty!r}.",
    )
    require(
        settings["repeats"] in (None, 1),
        "agree= gives each row one label, so it cannot go with repeats=. Leave out one of them.",
    )
    require(kind, f'agree= needs output= to be {_KINDS}, such as Literal["yes", "no"].')
    for field in output_fields(kind, flatten=True):
        name = field.kind.__name__ if type(field.kind) is type else one_line(str(field.kind), 60)
        require(
            field.choices,
            f"agree= needs output= to be {_KINDS}, since a classifier gives most rows theirs. "
            f"{f'Its field {field.name!r}' if field.path else 'It'} is {name}. Change that, or "
            "leave out agree=.",
        )
    extras.require("agree=", "learn", "sklearn", "scipy")
