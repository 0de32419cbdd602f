"""Reserve, send, settle: the layer next to the provider, which every attempt passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cascade_nb.budget.fitting import Fitter, input_bound, is_anchor
from cascade_nb.budget.ledger import Account, Plan
from cascade_nb.budget.refusal import refusal
from cascade_nb.core.context import RunContext
from cascade_nb.core.events import Charged, Emit, Notice, RequestSent, TextDelta
from cascade_nb.core.frozen import altered
from cascade_nb.core.messages import Anchor, Message, Reply, Request, Usage
from cascade_nb.core.money import Price, format_money, from_dollars, to_dollars
from cascade_nb.core.protocols import LimitReached, Provider
from cascade_nb.exceptions import ProviderConfigurationError, ProviderExecutionError
from cascade_nb.runtime.clock import check_still_wanted

#: The smallest request whose reply shows which model answers, and so what the real one will cost.
_PRICE_CHECK = Request((Message("user", "Hi"),), max_tokens=16)
#: That costs less than this on a model at $30 and $200 for a million tokens in and out.
_PRICE_OF_THE_CHECK = replace(Price.flat(0, 0), per_request=from_dollars("0.004"))


@dataclass
class Budgeted:
    provider: Provider
    account: Account
    #: Where a wrap-up goes: the first model of a cascade, or else `provider`.
    cheapest: Provider
    #: All the models of a cascade, so that none is asked if a later one would be refused.
    tiers: Sequence[Provider] = ()

    def __post_init__(self) -> None:
        #: Replay checks a request just before it is sent, so the last one is kept.
        self._checked: Fitter | None = None
        #: Settings are checked at the first live request, so that stored replies still replay.
        self._unchecked = [self.provider, *self.tiers]
        if self.provider.price is None:
            self._check_bounded(self.provider)

    def _check_bounded(self, provider: Provider) -> None:
        if self.account.ledgers and (problem := provider.budget_problem()):
            raise ProviderConfigurationError(problem)

    def check(self, request: Request) -> None:
        """Raise `LimitReached` if the request would be refused."""
        self._fitter(request, self.provider.price_for(request))

    def hold_after(self, request: Request, reply: Reply) -> None:
        """Keep a wrap-up's price while the tools of a stored reply run, as after a live one."""
        price = self.provider.price_for(request)
        if self.account.ledgers and reply.tool_calls and price:
            fitter = Fitter(request, self.provider, price, self.cheapest)
            written = reply.usage.output_tokens if reply.usage else fitter.ceiling
            self.account.hold(fitter.hold(written))

    async def complete(self, request: Request, context: RunContext) -> Reply:
        for provider in self._unchecked:
            self._check_bounded(provider)
        self._unchecked = []
        if self.account.ledgers and self.provider.price_is_unconfirmed:
            self.check(request)
            quiet = context.with_emit(_without_text(context.emit))
            await self._send(_PRICE_CHECK, _PRICE_OF_THE_CHECK, quiet)
        return await self._send(request, self.provider.price_for(request), context)

    async def _send(self, request: Request, price: Price | None, context: RunContext) -> Reply:
        provider = self.provider
        # A refusal comes first: a replayed run that a budget ends must need no key or weights.
        fitter = self._fitter(request, price)
        await provider.prepare(context)
        plan = left = None
        if fitter:
            if not (plan := await self.account.reserve(fitter.fit, provider.label)):
                raise self._refusal(fitter)
            if plan.request is not request:  # It was cut to fit.
                request, left = plan.request, self.account.tightest.left
        if context.time_outs:
            check_still_wanted(context)
        limit = request.max_tokens or provider.max_tokens
        try:
            context.emit(RequestSent(provider.label, limit, plan and to_dollars(plan.reservation)))
            reply = await provider.complete(request, context)
        except BaseException as error:
            is_free = isinstance(error, ProviderExecutionError) and not error.billable
            usage = Usage(0, 0) if is_free else None
            price = price if plan else provider.price_for(request)
            self._settle(request, price, plan, usage, None, context.emit, error=_kind_of(error))
            raise
        if reply.usage and not reply.usage.input_tokens:  # A placeholder: no prompt is that short.
            reply = replace(reply, usage=None)
        # The reply may have shown that another price holds.
        if reply.usage or not plan:
            price = provider.price_for(request) or (price if plan else None)
        hold = fitter.hold(reply.usage.output_tokens) if fitter and reply.usage else None
        self._settle(request, price, plan, reply.usage, hold, context.emit, reply.billed)

        anchor = squeezed_at = None
        if reply.usage and is_anchor(request):
            anchor = Anchor(provider.identity, request.head, sum(reply.usage[:2]))
        if fitter and plan:
            cut_short = reply.finish == "length" and limit < fitter.ceiling
            squeezed_at = left if cut_short or plan.results_cut else None
        return altered(reply, model=provider.label, anchor=anchor, squeezed_at=squeezed_at)

    def _fitter(self, request: Request, price: Price | None) -> Fitter | None:
        """None where there is nothing to reserve."""
        if price is None:
            self._check_bounded(self.provider)
        if not self.account.ledgers or price is None or price.free:
            return None
        fitter = self._checked
        if not fitter or fitter.request is not request or fitter.price is not price:
            fitter = self._checked = Fitter(request, self.provider, price, self.cheapest)
        if not fitter.fit(self.account.room()):
            raise self._refusal(fitter)
        return fitter

    def _refusal(self, fitter: Fitter) -> LimitReached:
        limit = refusal(self.account, fitter.request, fitter.least())
        if thinking := fitter.price.worst(0, 0) - fitter.price.per_request:
            why = f"{self.provider.label} can think past its output limit, for up to"
            return LimitReached(limit.status, f"{limit.reason} {why} {format_money(thinking)}.")
        return limit

    def _settle(
        self,
        request: Request,
        price: Price | None,
        plan: Plan | None,
        usage: Usage | None,
        hold: int | None,
        emit: Emit,
        billed: int | None = None,
        error: str | None = None,
    ) -> None:
        """`usage` is None when it is not known, and all zeros for a request that was refused."""
        label = self.provider.label
        if billed is not None:
            cost: int | None = billed
        elif usage and not any(usage):
            cost = 0
        elif price is None:
            cost = None
        elif usage:
            cost = price.cost(usage)
        else:
            bound = plan.input_bound if plan else input_bound(self.provider, request)
            cost = price.worst(bound, request.max_tokens or self.provider.max_tokens)
        is_guess = usage is None or bool(price and price.assumed)
        is_assumed = is_guess and billed is None and bool(cost)
        saved = 0
        if price and usage and (usage.cache_read_tokens or usage.cache_write_tokens):
            saved = price.cost(Usage(*usage[:2])) - price.cost(usage)
        charged = Charged(label, cost, usage, is_assumed, saved, error)
        within = self.account.charge(charged, hold)
        emit(charged)
        if plan and not within:
            paid, bound_cost = format_money(cost or 0), format_money(plan.reservation)
            text = f"{label} billed {paid} for a request bounded at {bound_cost}."
            emit(Notice(f"{text} Nothing more is sent under this budget.", warning=True))


def _kind_of(error: BaseException) -> str | None:
    if not isinstance(error, Exception):  # The run was stopped, which is no fault of the attempt.
        return None
    return str(getattr(error, "status_code", None) or type(error).__name__)


def _without_text(emit: Emit) -> Emit:
    return lambda event: None if isinstance(event, TextDelta) else emit(event)
