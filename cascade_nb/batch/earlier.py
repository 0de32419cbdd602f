"""Keeping the rows that an earlier run of a stage finished, when this run is cut off.

A job that goes on replays its finished rows first. A stop during that must not give back fewer
rows than the user already had.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from cascade_nb.batch.stage import Index, Row, Stage
from cascade_nb.core.events import ignore

_STAGES_KEPT = 8


class _Run(NamedTuple):
    #: The key of one of its replies. If the store no longer gives that one, the run is void.
    witness: str
    #: The completed rows, by their place in the user's table and their draw.
    rows: dict[Index, Row]


_runs: dict[Hashable, _Run] = {}


def _key(stage: Stage) -> Hashable:
    plan = stage.plan
    asked = stage.prompts.template, plan.opening(()).digest, stage.keep
    return plan.store and plan.store.store.path, *(one.identity for one in plan.providers), *asked


def _place(stage: Stage, index: Index) -> Index:
    return stage.table.places[index[0]], index[1]


def remember(stage: Stage) -> None:
    store = stage.plan.store
    if not (stage.resumable and store and store.delivered):
        return
    _runs.pop(_key(stage), None)
    # Tools may give other results next time, so their rows are kept only for finishing the job.
    if stage.plan.tools and (stage.plan.stubs is not None or not stage.unfinished):
        return
    done = (row for row in stage.rows.values() if row.status == "completed" and row.question)
    rows = {_place(stage, row.index): row for row in done}
    _runs[_key(stage)] = _Run(next(iter(store.delivered)), rows)
    if len(_runs) > _STAGES_KEPT:
        del _runs[next(iter(_runs))]


async def forget_if_void(stage: Stage) -> None:
    """The store may have been cleared since, or fresh replies may be wanted."""
    run, store = _runs.get(_key(stage)), stage.plan.store
    if run and store and not await store.peek([run.witness], lambda entry: entry, ignore):
        _runs.pop(_key(stage), None)


def finished_before(stage: Stage) -> Iterator[Row]:
    """The rows that this run has not reached, which the last one finished with that prompt."""
    run = _runs.get(_key(stage))
    for index in stage.indices() if run else ():
        row = run.rows.get(_place(stage, index)) if run and index not in stage.rows else None
        if row and stage.begin(index)[0].question == row.question:
            paid = stage.interrupted.pop(index, Row(index)).paid
            yield replace(row, index=index, paid=paid, replayed=True, shared=False)
