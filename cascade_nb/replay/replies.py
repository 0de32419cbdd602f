"""Answering a request from the store when the same one was answered before."""

import asyncio
import time
from dataclasses import dataclass, replace

from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Emit, Notice, Replayed
from cascade_nb.core.keys import reply_key
from cascade_nb.core.messages import Reply, Request
from cascade_nb.core.protocols import LimitReached, Provider, Responder
from cascade_nb.replay.budgeting import ReplayBudget
from cascade_nb.replay.forms import pandas_in_use
from cascade_nb.replay.lookup import Found, Lookup
from cascade_nb.replay.records import Record
from cascade_nb.replay.spend import SpendCounter
from cascade_nb.replay.store import Entry, Store

# Shared only within a loop, since another loop may be blocked on this one.
_in_flight: dict[tuple[asyncio.AbstractEventLoop, Store, str], asyncio.Future[Record | None]] = {}


@dataclass
class Replaying:
    inner: Responder
    provider: Provider
    lookup: Lookup
    budget: ReplayBudget
    #: No other model follows, so an empty reply fails the run.
    is_last: bool

    async def complete(self, request: Request, context: RunContext) -> Reply:
        loop, emit = asyncio.get_running_loop(), context.emit
        key = reply_key(self.provider.identity, self.lookup.steady(request))
        flight = loop, self.lookup.access.store, key
        while flight in _in_flight and self.budget.make_way():
            shared = await asyncio.shield(_in_flight[flight])
            if shared and not self._flaw(shared, request):
                return self._replay(request, shared, emit)

        mine = loop.create_future()
        _in_flight.setdefault(flight, mine)
        paid, began = None, time.time()
        try:
            found = await self.lookup.find(self.provider, request, emit)
            if found.record and not self._flaw(found.record, request):
                await self.budget.end_where_it_ended(request, found.record, emit)
                return self._replay(request, found.record, emit)
            paid = await self._ask(key, request, found, context)
            self.budget.count_paid(paid)
            self.lookup.access.delivered.add(key)
            if not self._fails_the_run(request, paid.reply):
                paid = await self._keep(paid, found, began, emit)
            return paid.reply
        finally:
            if _in_flight.get(flight) is mine:
                del _in_flight[flight]
            mine.set_result(paid)

    async def _keep(self, paid: Record, found: Found, began: float, emit: Emit) -> Record:
        """Store the reply. If another process has just stored one, that is the one to show."""
        access = self.lookup.access

        def stands(entry: Entry) -> bool:
            is_new = entry.created >= min(began, access.oldest_accepted)
            is_rejected = found.record is not None and entry.created == found.record.created
            is_cut = entry.value.get("squeezed_at") is not None or "window" in entry.value
            return is_new and not (is_rejected or is_cut)

        if not (first := await access.keep(paid.key, "reply", paid.to_json(), emit, stands)):
            return paid
        emit(Notice("Another run asked the same at the same time. Its reply is the one kept."))
        return Record.from_entry(first)

    def _flaw(self, record: Record, request: Request) -> str | None:
        """Why a stored reply to this very request no longer stands, if it does not."""
        if self.budget.has_more_for(record):
            return "a budget cut the stored reply, and there is more money now"
        if record.rests_on_shortened_results and self._has_more_room(record.window, request):
            return "the stored reply rests on shortened results, and the context window has grown"
        return None

    def _has_more_room(self, earlier_window: int | None, request: Request) -> bool:
        window = self.provider.context_window or 0
        if earlier_window is None:  # Release 0.1 did not note it.
            return self.provider.size(request) <= window
        return window != earlier_window and not 0 < window < earlier_window

    async def _ask(self, key: str, request: Request, found: Found, context: RunContext) -> Record:
        provider, spend = self.provider, SpendCounter(context.emit)
        await self.budget.check_live(request, context.emit)  # What is refused is no miss.
        outline = self.lookup.outline(provider, request)
        flaw = self._flaw(found.record, request) if found.record else None
        await self.lookup.note_miss(provider, outline, found, flaw, context.emit)
        try:
            reply = await self.inner.complete(request, context.with_emit(spend))
        except LimitReached as refusal:
            await self.budget.keep_refusal(request, refusal, context.emit)
            raise
        window = (provider.context_window or 0) if reply.fitted_to_window else None
        funds = self.budget.funds_behind(reply)
        pandas = pandas_in_use() if self.lookup.has_table(request) else None
        lean_key = self.lookup.lean_key(provider, request, reply)
        return Record(key, reply, spend.paid, time.time(), outline, window, funds, pandas, lean_key)

    def _fails_the_run(self, request: Request, reply: Reply) -> bool:
        is_empty = reply.finish == "stop" and not (reply.tool_calls or reply.content.strip())
        return is_empty and self.is_last and not (request.wrap_up or request.output_schema)

    def _replay(self, request: Request, record: Record, emit: Emit) -> Reply:
        self.budget.count_replayed(request, record)
        self.lookup.note_replay(record, emit)
        if record.rests_on_shortened_results:
            emit(Notice("This reply was written with the request cut to fit the context window."))
        reply, delivered = record.reply, self.lookup.access.delivered
        shared = record.key in delivered
        emit(Replayed(reply.model, record.cost, reply.usage, record.key, shared, record.created))
        delivered.add(record.key)
        return replace(reply, replayed=True)
