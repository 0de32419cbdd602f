"""Bounding what a request can cost, and making it fit an amount of money."""

import bisect
from collections.abc import Iterator
from dataclasses import replace

from cascade_nb.budget.ledger import Plan
from cascade_nb.core.history import SHORTEST_RESULT, shortened
from cascade_nb.core.messages import WRAP_UP_NOTE, Message, Request
from cascade_nb.core.money import Price
from cascade_nb.core.protocols import Provider

#: Tokens that a provider may add unseen, such as its own prompt about tools.
MARGIN = 500
#: Tokens held for the wrap-up's note and a trace of the last results.
WRAP_UP_SLACK = 400


def input_bound(provider: Provider, request: Request) -> int:
    """No token is shorter than a byte; and what was reported for a prefix need not be guessed."""
    messages = request.messages
    for index in reversed(range(len(messages) if provider.append_only else 0)):
        anchor = messages[index].anchor
        if anchor and anchor.origin == provider.identity and anchor.head == request.head:
            reply, *later = messages[index:]
            if reply.native:  # Thinking is in the reported output, and far larger as bytes.
                reply = replace(reply, native=None)
            bound = anchor.tokens + provider.size_of([reply, *later])
            if request.tools and request.tools_forbidden:
                bound += len(WRAP_UP_NOTE) + format_size(provider, request)
            return MARGIN + (min(bound, provider.size(request)) if request.shortened else bound)
    return MARGIN + provider.size(request)


def format_size(provider: Provider, request: Request) -> int:
    """What forbidding tools adds, where a protocol takes a response format only without them."""
    if not request.output_schema:
        return 0
    bare = replace(request, messages=(Message("user", "."),), wrap_up=None)

    def of_format(tools_forbidden: bool) -> int:
        typed = replace(bare, tools_forbidden=tools_forbidden)
        return provider.size(typed) - provider.size(replace(typed, output_schema=None))

    return max(0, of_format(True) - of_format(False))


def is_anchor(request: Request) -> bool:
    """Whether the usage of this request covers all that a later one will repeat of it.

    One that forbids its tools may have been sent without them.
    """
    return not request.shortened and not (request.tools and request.tools_forbidden)


class Fitter:
    """Plans one request. The wrap-up that it holds money for would go to `cheapest`."""

    def __init__(
        self, request: Request, provider: Provider, price: Price, cheapest: Provider
    ) -> None:
        self.request, self._provider, self.price = request, provider, price
        self.ceiling = request.max_tokens or provider.max_tokens
        self._floor = min(provider.least_output, self.ceiling)
        self._bound = input_bound(provider, request)
        self._last_fit: tuple[int, Plan | None] | None = None
        self._wrap_up_price = cheapest.price_for(request) if request.may_call_tools else None
        self._wrap_up_output = min(cheapest.least_output, cheapest.max_tokens)
        is_own = cheapest is provider or not self._wrap_up_price
        self._wrap_up_bound = self._bound if is_own else input_bound(cheapest, request)
        if self._wrap_up_price:
            self._wrap_up_bound += format_size(cheapest, request)

    def hold(self, output_tokens: int) -> int:
        if not self._wrap_up_price:
            return 0
        bound = self._wrap_up_bound + output_tokens + WRAP_UP_SLACK
        return self._wrap_up_price.worst(bound, self._wrap_up_output)

    def least(self) -> int:
        """The least room in which the request goes out uncut."""
        return self._total(self._bound, self._floor)

    def fit(self, room: int) -> Plan | None:
        if self._last_fit is None or self._last_fit[0] != room:
            self._last_fit = room, self._fit(room)
        return self._last_fit[1]

    def _fit(self, room: int) -> Plan | None:
        reservation, hold = self.price.worst(self._bound, self.ceiling), self.hold(self.ceiling)
        if 2 * (reservation + hold) <= room:
            return Plan(self.request, self._bound, reservation, hold)
        if self.least() <= room:
            return self._plan(self.request, self._bound, room)
        if self.request.tools_forbidden:
            for smaller in self._cut_to(room):
                plan = self._plan(smaller, input_bound(self._provider, smaller), room)
                return plan._replace(results_cut=True)
        return None

    def _total(self, bound: int, output_tokens: int) -> int:
        return self.price.worst(bound, output_tokens) + self.hold(output_tokens)

    def _plan(self, request: Request, bound: int, room: int) -> Plan:
        for_input = self.price.worst(bound, 0)

        # At most half of the room, so that one broken stream cannot use up the budget. But a
        # thinking model that is cut short says nothing at all, so its last request gets it all.
        thinks = self._provider.least_output > Provider.least_output
        most = room if thinks and not request.may_call_tools else room // 2

        def too_dear(tokens: int) -> bool:
            for_output = self.price.worst(bound, tokens) - for_input
            return for_output > most or self._total(bound, tokens) > room

        limit = self.ceiling
        if too_dear(limit):
            above_floor = range(self._floor + 1, limit + 1)
            limit = self._floor + bisect.bisect_left(above_floor, True, key=too_dear)
            request = replace(request, max_tokens=limit)
        return Plan(request, bound, self.price.worst(bound, limit), self.hold(limit))

    def _cut_to(self, room: int) -> Iterator[Request]:
        """Versions of the request that fit, the most faithful first."""
        request = replace(self.request, shortened=True)
        rounds = [index for index, message in enumerate(request.messages) if message.tool_calls]
        if not rounds:
            return
        as_text = replace(request, system=request.instructions, tools=())
        shapes = [(request, room * 3 // 4), (request, room), (as_text, room)]
        if request.messages[-1].role == "tool":  # This much was held back, whatever came after.
            shapes.append((replace(request, messages=request.messages[: rounds[-1]]), room))
        for shape, money in shapes:
            if smaller := self._longest_within(shape, money):
                yield smaller

    def _longest_within(self, request: Request, room: int) -> Request | None:
        def cut(limit: int) -> Request:
            return replace(request, messages=tuple(shortened(m, limit) for m in request.messages))

        def too_dear(limit: int) -> bool:
            return self._total(input_bound(self._provider, cut(limit)), self._floor) > room

        if too_dear(SHORTEST_RESULT):
            return None
        limits = range(SHORTEST_RESULT + 1, max(len(m.content) for m in request.messages) + 1)
        return cut(SHORTEST_RESULT + bisect.bisect_left(limits, True, key=too_dear))
