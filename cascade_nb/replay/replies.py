"""Answering a request from the store when the same one was answered before."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cascade_nb.budget.metering import Budgeted
from cascade_nb.core.calls import ToolCall
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Charged, Emit, Event, Replayed
from cascade_nb.core.keys import reply_key
from cascade_nb.core.messages import Anchor, Native, Reply, Request, Status, Usage
from cascade_nb.core.protocols import LimitReached, Provider, Responder
from cascade_nb.exceptions import ReplayMissError
from cascade_nb.replay.access import StoreAccess
from cascade_nb.replay.store import Entry, Store


class SpendCounter:
    """Passes events on, and adds up what they say was paid."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.paid = 0
        self.unpriced = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Charged):
            self.paid += event.money or 0
            self.unpriced |= event.money is None
        self._emit(event)


class Record(NamedTuple):
    reply: Reply
    #: All that it took to get the reply, broken attempts included.
    cost: int

    def to_json(self) -> dict[str, Any]:
        reply = self.reply
        calls = [[c.id, c.name, c.arguments, c.problem] for c in reply.tool_calls]
        return {name: getattr(reply, name) for name in _PLAIN + tuple(_TUPLES)} | {
            "tool_calls": calls,
            "cost": self.cost,
            "served_as": reply.served_as,
        }

    @classmethod
    def from_entry(cls, entry: Entry) -> "Record":
        value = entry.value
        fields = {name: value[name] for name in _PLAIN}
        fields |= {name: value[name] and kind(*value[name]) for name, kind in _TUPLES.items()}
        fields["served_as"] = value.get("served_as", "")
        calls = tuple(ToolCall(*call) for call in value["tool_calls"])
        return cls(Reply(tool_calls=calls, **fields), int(value["cost"]))


_PLAIN = ("content", "finish", "confidence", "model", "squeezed_at")
_TUPLES: dict[str, Any] = {"usage": Usage, "native": Native, "anchor": Anchor}

# Shared only within a loop, since another loop may be blocked on this one.
_in_flight: dict[tuple[asyncio.AbstractEventLoop, Store, str], asyncio.Future[Record | None]] = {}


@dataclass
class Replaying:
    inner: Responder
    budget: Budgeted
    access: StoreAccess
    #: No other model follows, so an empty reply fails the run.
    is_last: bool

    async def complete(self, request: Request, context: RunContext) -> Reply:
        account, loop = self.budget.account, asyncio.get_running_loop()
        key = reply_key(self.budget.provider.identity, request)
        flight = loop, self.access.store, key
        # The request in flight may be waiting for money that this run, or its caller, holds.
        while flight in _in_flight and (account.may_wait_for_holds or not account.ledgers):
            account.release()
            record = await asyncio.shield(_in_flight[flight])
            if record and self._still_holds(record):
                return self._replay(key, request, record, context.emit)

        mine = loop.create_future()
        _in_flight.setdefault(flight, mine)
        record = None
        try:
            found = await self._recall(self.budget.provider, request, context.emit)
            if found and self._still_holds(found):
                await self._end_where_it_ended(key, request, context.emit)
                record = found
                return self._replay(key, request, record, context.emit)
            record = await self._ask(request, context)
            account.count_stored(key, 0)  # It was counted as it was paid.
            if not self._fails_the_run(request, record.reply):
                await self.access.keep(key, "reply", record.to_json(), context.emit)
            return record.reply
        finally:
            if _in_flight.get(flight) is mine:
                del _in_flight[flight]
            mine.set_result(record)

    async def _recall(self, provider: Provider, request: Request, emit: Emit) -> Record | None:
        for identity in (provider.identity, *provider.earlier_identities):
            key = reply_key(identity, request)
            if record := await self.access.recall(key, Record.from_entry, emit):
                return record
        return None

    async def _ask(self, request: Request, context: RunContext) -> Record:
        if self.access.mode == "only":
            self.budget.check(request)  # A request that a budget refused was never stored.
            raise ReplayMissError(
                f"{self.access.store.path} has no reply from {self.budget.provider.label} for this "
                "request, and CASCADE_REPLAY=only forbids asking. Undo the change to the prompt, "
                "tools or data, or set CASCADE_REPLAY=auto."
            )
        spend = SpendCounter(context.emit)
        return Record(await self.inner.complete(request, context.with_emit(spend)), spend.paid)

    async def _end_where_it_ended(self, key: str, request: Request, emit: Emit) -> None:
        """Raise `LimitReached` where a budget ended the run before and a later run went on."""
        if not request.may_call_tools or self.budget.account.has_counted(key):
            return
        try:
            self.budget.check(request)
        except LimitReached:
            wrap_up = replace(request, tools_forbidden=True, wrap_up=Status.BUDGET)
            for logprobs in (False, True):
                variant = replace(wrap_up, logprobs=logprobs)
                if await self._recall(self.budget.cheapest, variant, emit):
                    raise

    def _fails_the_run(self, request: Request, reply: Reply) -> bool:
        is_empty = reply.finish == "stop" and not (reply.tool_calls or reply.content.strip())
        return is_empty and self.is_last and not (request.wrap_up or request.output_schema)

    def _still_holds(self, record: Record) -> bool:
        """A reply that a budget cut stands only until there is more money for it."""
        account, squeezed_at = self.budget.account, record.reply.squeezed_at
        if squeezed_at is None or self.access.mode == "only":
            return True
        return bool(account.ledgers) and account.tightest.left <= squeezed_at

    def _replay(self, key: str, request: Request, record: Record, emit: Emit) -> Reply:
        self.budget.account.count_stored(key, record.cost)
        self.budget.hold_after(request, record.reply)
        emit(Replayed(record.reply.model, record.cost, record.reply.usage, key))
        return replace(record.reply, replayed=True)
