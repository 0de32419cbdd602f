"""What the user is told when a request does not fit: which budget, what it would take, and how."""

from decimal import Decimal

from cascade_nb.budget.ledger import Account, Ledger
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
    command = how_to_raise(ledger, taken + least * SUGGESTED_REQUESTS)
    others = [one for one in account.ledgers if one is not ledger and one.left < least]
    return LimitReached(
        Status.BUDGET,
        f"{what} was affordable within {ledger}; it would take a budget of {format_money(needed)} "
        f"for one more request alone. {command} leaves room for {SUGGESTED_REQUESTS} of this size."
        + "".join(f" Raise {one} too." for one in others),
    )


def how_to_raise(ledger: Ledger, money: int) -> str:
    dollars = Decimal(_rounded_up(money, digits=2)) / PER_DOLLAR
    return f"`{ledger.raise_with.format(dollars=format(dollars, 'f'))}`"


def _rounded_up(money: int, digits: int) -> int:
    """To so many digits, and to no less than a hundredth of a cent."""
    step: int = max(PER_DOLLAR // 10_000, 10 ** max(0, len(str(money)) - digits))
    return -(-money // step) * step
