"""Finding the stored reply that answers a request, and saying why when none does."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cascade_nb.core.events import Emit, Notice
from cascade_nb.core.keys import reply_key
from cascade_nb.core.messages import Request
from cascade_nb.core.protocols import Provider
from cascade_nb.exceptions import ReplayMissError
from cascade_nb.replay import why
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.incidental import Steadier
from cascade_nb.replay.outline import Outline, short, step_of
from cascade_nb.replay.records import Record


class Found(NamedTuple):
    record: Record | None
    #: Where the request's own key has no reply: the replies to the same step of the question.
    near: Sequence[Record] = ()


class Lookup:
    """One run's searches of the store, for all the models of its cascade."""

    def __init__(self, access: StoreAccess) -> None:
        self.access = access
        self.steady = Steadier()
        self._replayed: set[str] = set()
        self._has_missed = False

    def forms(self, request: Request) -> list[Request]:
        """The form that new entries are keyed by, then the one that release 0.1 keyed."""
        steady = self.steady(request)
        return [request] if steady is request else [steady, request]

    async def find(self, provider: Provider, request: Request, emit: Emit) -> Found:
        identities, forms = (provider.identity, *provider.earlier_identities), self.forms(request)
        keys = [reply_key(identity, form) for identity in identities for form in forms]
        step = step_of(forms[0])
        record, near = await self.access.recall_or_near(keys, step, Record.from_entry, emit)
        if near:
            record = next(_finished_within_less(self.outline(provider, request), near), None)
        return Found(record, near)

    def outline(self, provider: Provider, request: Request) -> Outline:
        return Outline.of(self.steady(request), provider)

    def note_replay(self, record: Record, emit: Emit) -> None:
        if self.access.fresh_was_overruled and not self._replayed:
            emit(Notice("CASCADE_REPLAY=only forbids asking afresh, so stored replies are used."))
        self._replayed.add(record.key)
        self.access.store.used.add(record.key)

    async def note_miss(
        self, provider: Provider, outline: Outline, found: Found, flaw: str | None, emit: Emit
    ) -> None:
        """Explain a run's first miss, from which the later ones follow. Raise if none may ask."""
        if self._has_missed:
            return
        self._has_missed, store = True, self.access.store
        miss = why.last_miss = why.Miss(store, outline, [*map(short, provider.earlier_identities)])
        others = [record for record in found.near if record.key not in self._replayed]
        miss.reasons = [flaw] if flaw else miss.compared_with(others)
        if self.access.replay_only:
            reason = await asyncio.to_thread(miss.in_full)
            raise ReplayMissError(
                f"{store.path} has no reply from {provider.label} for this request: {reason}. "
                "CASCADE_REPLAY=only forbids asking. Undo the change, import the recording, or "
                "set CASCADE_REPLAY=auto."
            )
        if miss.follows_a_change:
            emit(why.NotReplayed(f"Not replayed: {why.as_line(miss.reasons)}."))
        elif self.access.oldest_accepted and not miss.reasons:
            miss.reasons = ["a fresh reply was asked for"]


def _finished_within_less(outline: Outline, records: Sequence[Record]) -> Iterator[Record]:
    """Replies that a lower `max_tokens` did not cut, so that a higher one changes nothing."""
    for record in records:
        if (
            (old := record.outline)
            and old.at_any_limit
            and old.at_any_limit == outline.at_any_limit
            and old.max_tokens < outline.max_tokens
            and record.reply.finish != "length"
        ):
            yield record
