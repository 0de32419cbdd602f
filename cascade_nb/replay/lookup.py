"""Finding the stored reply that answers a request, and saying why when none does."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cascade_nb.core.events import Emit, Notice
from cascade_nb.core.keys import reply_key, stand_in_for
from cascade_nb.core.messages import Message, Reply, Request
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import digest
from cascade_nb.exceptions import ReplayMissError
from cascade_nb.replay import why
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.forms import (
    holds_table,
    pandas_in_use,
    under_other_pandas,
    with_tools_in_order,
)
from cascade_nb.replay.outline import Outline, short, step_of
from cascade_nb.replay.records import Record
from cascade_nb.toolkits.python.description import without_unused_columns


class Found(NamedTuple):
    record: Record | None
    #: Where the request's own key has no reply: the replies to the same step of the question.
    near: Sequence[Record] = ()


class Lookup:
    """One run's searches of the store, for all the models of its cascade."""

    def __init__(self, access: StoreAccess) -> None:
        self.access = access
        self._last: tuple[Request, Request] | None = None
        self._without_tables: tuple[Message, ...] = ()
        self._has_replayed = False
        self._has_missed = False

    def steady(self, request: Request) -> Request:
        """The form that a new entry is keyed by. The order of the tools is no part of it."""
        if not self._last or self._last[0] is not request:
            names = sorted(tool.name for tool in request.tools)
            self._last = request, with_tools_in_order(request, names)
        return self._last[1]

    def forms(self, request: Request) -> list[Request]:
        """The form that a new entry is keyed by, then the one that releases 0.1 and 0.2 used."""
        steady = self.steady(request)
        return [request] if steady is request else [steady, request]

    def has_table(self, request: Request) -> bool:
        """Only the messages that are new since the last step are searched."""
        known, messages = self._without_tables, request.messages
        new = messages[len(known) :] if messages[: len(known)] == known else messages
        if any(map(holds_table, [request.system, *(message.content for message in new)])):
            return True
        self._without_tables = messages
        return False

    async def find(self, provider: Provider, request: Request, emit: Emit) -> Found:
        identities = provider.identity, *provider.earlier_identities

        def keys_of(forms: Sequence[Request]) -> list[str]:
            return [reply_key(identity, form) for identity in identities for form in forms]

        self._note_reasoning(request)
        forms, read = self.forms(request), Record.from_entry
        record, near = await self.access.recall_or_near(
            keys_of(forms), step_of(request), read, emit
        )
        if record:
            return Found(record)
        # Release 0.2 keyed the tools in the order given, which its outlines tell.
        names = {tool.name for tool in request.tools}
        orders = dict.fromkeys(tuple(one.outline.tools) for one in near if one.outline)
        forms += [with_tools_in_order(request, one) for one in orders if set(one) == names]
        keys = keys_of(forms) if near else []
        outlines = [Outline.of(form, provider) for form in forms] if near else []
        reordered = (one for one in near if one.key in keys)
        lean = (
            one
            for one in near
            if one.lean_key and one.lean_key == self.lean_key(provider, request, one.reply)
        )
        record = next(itertools.chain(reordered, lean, _finished_within_less(outlines, near)), None)
        if not record and self.has_table(request):
            renamed = [one for form in forms for one in under_other_pandas(form)]
            other = await self.access.peek(keys_of(renamed), read, emit)
            # Under one version of pandas, another name for a column's type is a change of the data.
            record = next((one for one in other if one.pandas != pandas_in_use()), None)
        return Found(record, near)

    def _note_reasoning(self, request: Request) -> None:
        """Note the latest turn's key, so that an export can leave out its reasoning."""
        turn = next((one for one in reversed(request.messages) if one.role == "assistant"), None)
        if turn and turn.native:
            noted = self.access.store.stand_ins.setdefault(digest(turn.native), {})
            noted.update(stand_in_for(turn))

    def lean_key(self, provider: Provider, request: Request, reply: Reply) -> str | None:
        lean = without_unused_columns(self.steady(request), reply)
        return reply_key(provider.identity, lean) if lean else None

    def outline(self, provider: Provider, request: Request) -> Outline:
        return Outline.of(self.steady(request), provider)

    def note_replay(self, record: Record, emit: Emit) -> None:
        if self.access.fresh_was_overruled and not self._has_replayed:
            emit(Notice("CASCADE_REPLAY=only forbids asking afresh, so stored replies are used."))
        self._has_replayed = True
        self.access.store.used.add(record.key)

    async def note_miss(
        self, provider: Provider, outline: Outline, found: Found, flaw: str | None, emit: Emit
    ) -> None:
        """Explain a run's first miss, from which the later ones follow. Raise if none may ask."""
        if self._has_missed:
            return
        self._has_missed, store = True, self.access.store
        miss = why.last_miss = why.Miss(store, outline, [*map(short, provider.earlier_identities)])
        # A reply that this run or its caller has used is no earlier version of this request.
        others = [record for record in found.near if record.key not in self.access.delivered]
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


def _finished_within_less(
    outlines: Sequence[Outline], records: Sequence[Record]
) -> Iterator[Record]:
    """Replies that a lower `max_tokens` did not cut, so that a higher one changes nothing."""
    for record in records:
        if (
            (old := record.outline)
            and old.at_any_limit
            and old.at_any_limit in [outline.at_any_limit for outline in outlines]
            and old.max_tokens < outlines[0].max_tokens
            and record.reply.finish != "length"
        ):
            yield record
