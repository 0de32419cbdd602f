"""What the replay store knows of a table: its failed rows, its certification, and its replies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pydantic

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.stage import Stage
from cascade_nb.core.events import Emit, ignore
from cascade_nb.core.keys import key_of, reply_key
from cascade_nb.operations.certify.carrying import Snapshot, closest
from cascade_nb.operations.certify.classifier import Label
from cascade_nb.replay.lookup import Lookup
from cascade_nb.replay.records import Record
from cascade_nb.replay.store import Entry

#: It is part of each key, so a release passes over the entries that it cannot read.
FORMAT_VERSION = 1
_FAILURES, _CERTIFIED = "failures", "certified"
#: A changed table is compared with this many of the latest that had its question.
_TABLES_LISTED = 8
_ROWS_A_LOOKUP = 200
_SNAPSHOT = pydantic.TypeAdapter(Snapshot)


def _read_snapshot(entry: Entry) -> Snapshot:
    return _SNAPSHOT.validate_python(entry.value)


def _read_tables(entry: Entry) -> list[str]:
    return list(map(str, entry.value["tables"]))


class Memory:
    """Without a store it knows nothing, and keeps nothing."""

    def __init__(
        self, plan: RunPlan, settings: Sequence[Any], ids: Sequence[str], lost: int, emit: Emit
    ) -> None:
        """`ids` stand for the rows' prompts, and `settings` for all else that picks rows."""
        self._store = plan.store if all(one.replayable for one in plan.providers) else None
        self._ids, self._emit = ids, emit
        models = product(*((one.identity, *one.earlier_identities) for one in plan.providers))
        opening, table = plan.opening(()).digest, key_of(ids, lost)
        #: The first key of each of these lists is the one for a new entry.
        self._questions = [
            key_of(_CERTIFIED, FORMAT_VERSION, one, opening, settings) for one in models
        ]
        self._tables = [key_of(question, table) for question in self._questions]
        self._failures_key = key_of(_FAILURES, self._tables[0])
        #: Pairs of a model's tier and a row.
        self._failures: set[tuple[int, int]] = set()
        self._listed: list[str] = []
        #: How this very table was certified, if it was.
        self.own: Snapshot | None = None

    async def recall(self) -> Snapshot | None:
        """This table's certification, or else that of the table most like it."""
        if not (store := self._store):
            return None
        failures = await store.recall(
            [self._failures_key], lambda one: {(tier, row) for tier, row in one.value}, self._emit
        )
        self._failures = failures or set()
        self._listed = await store.recall(self._questions, _read_tables, self._emit) or []
        self.own = await store.recall(self._tables, _read_snapshot, self._emit)
        if self.own or not self._listed:
            return self.own
        return closest(await store.peek(self._listed, _read_snapshot, self._emit), self._ids)

    def failed(self, tier: int) -> set[int]:
        """The rows that failed in earlier runs.

        Each choice of the method rests on the answers before it. If such a row were answered now,
        the method would pick other rows and pay for them. So it is told of the same failures
        again, and those rows are asked once it has ended.
        """
        return {row for one, row in self._failures if one == tier}

    async def add_failures(self, tier: int, rows: Sequence[int]) -> None:
        if new := {(tier, row) for row in rows} - self._failures:
            self._failures |= new
            await self._keep(self._failures_key, _FAILURES, sorted(map(list, self._failures)))

    async def keep(self, snapshot: Snapshot) -> None:
        table = self._tables[0]
        if not self.own or self.own.asked_ids != snapshot.asked_ids:
            await self._keep(table, _CERTIFIED, _SNAPSHOT.dump_python(snapshot, mode="json"))
        if table not in self._listed:
            tables = [table, *self._listed][:_TABLES_LISTED]
            await self._keep(self._questions[0], _CERTIFIED, {"tables": tables})

    async def _keep(self, key: str, kind: str, value: Any) -> None:
        # A store that cannot be written has been reported already, if a reply was paid for.
        if self._store and not self._store.replay_only:
            await self._store.keep(key, kind, value, ignore)


async def stored_labels(
    stage: Stage, positions: Mapping[int, int], emit: Emit
) -> dict[int, Label | None]:
    """For each of these rows that has a stored reply, its label. Nothing is asked or counted.

    It is None for a reply that would need another step, such as a repair or a tool call.
    """
    plan, labels = stage.plan, dict[int, Label | None]()
    if not (stage.resumable and plan.store and plan.output):
        return labels
    (model,), lookup, opening = plan.providers, Lookup(plan.store), plan.opening(())
    rows = list(positions)
    for start in range(0, len(rows), _ROWS_A_LOOKUP):
        asked = {}
        for row in rows[start : start + _ROWS_A_LOOKUP]:
            request = replace(opening, messages=stage.begin((positions[row], 0))[1])
            for name, form in product(
                (model.identity, *model.earlier_identities), lookup.forms(request)
            ):
                asked[reply_key(name, form)] = row, request
        for record in await plan.store.peek(list(asked), Record.from_entry, emit):
            (row, request), reply = asked[record.key], record.reply
            output, problem = plan.output.read(reply.content, request)
            is_cut = reply.squeezed_at is not None or record.rests_on_shortened_results
            is_whole = reply.finish == "stop" and not (reply.tool_calls or problem or is_cut)
            labels.setdefault(row, label_of(output, stage) if is_whole else None)
    return labels


def label_of(output: Any, stage: Stage) -> Label:
    return tuple(field.read(output) for field in stage.fields)
