"""What the user is told when a request does not fit: which budget, what it would take, and how."""

from decimal import Decimal

from cascade_nb.budget.ledger import Account
from cascade_nb.core.messages import Request, Status
from cascade_nb.core.money import PER_DOLLAR, format_money
from cascade_nb.core.protocols import LimitReached

#: The suggested budget has room for this many requests like the refused one.
SUGGESTED_REQUESTS = 10


def refusal(account: Account, request: Request, least: int) -> LimitReached:
    """`least` is the room that the request needs."""
    ledger = account.tightest
    if ledger.breached:
        reason = f"A server billed beyond its bound, so nothing more is sent under {ledger.name}."
        return LimitReached(Status.BUDGET, reason)
    if not request.may_call_tools:
        what = "No request"
    elif request.messages[-1].role == "user":
        what = "No tool call"
    else:
        what = "No further iteration"
    taken = ledger.budget - min(account.room(), ledger.left)
    needed = _rounded_up(taken + least, digits=3)
    ample = _rounded_up(taken + least * SUGGESTED_REQUESTS, digits=2)
    command = ledger.raise_with.format(dollars=f"{Decimal(ample) / PER_DOLLAR:f}")
    others = [one for one in account.ledgers if one is not ledger and one.left < least]
    return LimitReached(
        Status.BUDGET,
        f"{what} was affordable within {ledger.name} of {format_money(ledger.budget)}; it would "
        f"take a budget of {format_money(needed)} for one more request alone. "
        f"`{command}` leaves room for about {SUGGESTED_REQUESTS} of this size."
        + "".join(f" Raise {one.name} of {format_money(one.budget)} too." for one in others),
    )


def _rounded_up(money: int, digits: int) -> int:
    """To so many digits, and to no less than a hundredth of a cent."""
    step: int = max(PER_DOLLAR // 10_000, 10 ** max(0, len(str(money)) - digits))
    return -(-money // step) * step
