"""`map(agree=)`: label every row, and ask the last model about only as many as a proof needs."""

from cascade_nb.batch.fields import output_fields
from cascade_nb.batch.job import Job
from cascade_nb.core.checks import is_number, require
from cascade_nb.core.text import one_line
from cascade_nb.operations.map import Task
from cascade_nb.toolkits import extras

_KINDS = "a Literal, an Enum, a bool, or a pydantic model of such fields"


async def certify(task: Task, agree: float, certainty: float, seed: int, job: Job) -> None:
    require(
        agree and is_number(agree) and agree <= 1,
        f"agree must be a share above 0 and at most 1, such as 0.95, not {agree!r}.",
    )
    require(
        is_number(certainty, 0.5) and certainty < 1,
        f"certainty must be at least 0.5 and under 1, such as 0.95, not {certainty!r}.",
    )
    require(
        task.layout.repeats in (None, 1),
        "agree= gives each row one label, so it cannot go with repeats=. Leave out one of them.",
    )
    require(task.layout.kind, f'agree= needs output= to be {_KINDS}, such as Literal["yes", "no"].')
    for field in output_fields(task.layout.kind, flatten=True):
        name = field.kind.__name__ if type(field.kind) is type else one_line(str(field.kind), 60)
        require(
            field.choices,
            f"agree= needs output= to be {_KINDS}, since a classifier gives most rows theirs. "
            f"{f'Its field {field.name!r}' if field.path else 'It'} is {name}. Change that, or "
            "leave out agree=.",
        )
    extras.require("agree=", "learn", "sklearn", "scipy")
    from cascade_nb.operations.certify.labelling import Labelling

    await Labelling(job, task, (float(agree), float(certainty), int(seed))).run()
