"""The rows that failed in earlier runs of a certified table, kept in the replay store.

Each choice of the method rests on the answers before it. If a row that failed were answered in
the next run, the method would go on to pick other rows, and pay for them. So it is told of the
same failures again, and those rows are asked once it has ended.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.core.events import Emit
from cascade_nb.core.keys import key_of
from cascade_nb.replay.access import StoreAccess

_KIND = "failures"


@dataclass
class Failures:
    store: StoreAccess | None
    key: str
    emit: Emit
    #: Pairs of a model's tier and a row.
    known: set[tuple[int, int]] = field(default_factory=set)

    @classmethod
    async def of(
        cls, plan: RunPlan, prompts: Sequence[Hashable], target: Sequence[float], emit: Emit
    ) -> "Failures":
        if not (plan.store and all(one.replayable for one in plan.providers)):
            return cls(None, "", emit)
        models = [one.identity for one in plan.providers]
        texts = [[str(prompt), *getattr(prompt, "digests", ())] for prompt in prompts]
        key = key_of(_KIND, models, plan.opening(()).digest, target, texts)
        known = await plan.store.recall([key], lambda one: {(t, r) for t, r in one.value}, emit)
        return cls(plan.store, key, emit, known or set())

    def rows(self, tier: int) -> set[int]:
        return {row for one, row in self.known if one == tier}

    async def add(self, tier: int, rows: Sequence[int]) -> None:
        new = {(tier, row) for row in rows} - self.known
        self.known |= new
        if new and self.store and not self.store.replay_only:
            await self.store.keep(self.key, _KIND, sorted(map(list, self.known)), self.emit)
