"""What the user is told when money runs out: which budgets, and the commands that go on."""

from collections.abc import Sequence

from cascade_nb.budget.ledger import Account, Ledger, lock
from cascade_nb.budget.session import Session, ledgers_of
from cascade_nb.core.context import current_context
from cascade_nb.core.messages import Reply, Request, Status
from cascade_nb.core.money import PER_DOLLAR, as_figure, format_money
from cascade_nb.core.protocols import LimitReached

#: Where the cost of the rest is not known, advice leaves room for this many more requests.
SUGGESTED_REQUESTS = 10
#: And for this many rows of a batch.
SUGGESTED_ROWS = 20
#: Where it is projected, advice leaves this much room above it.
HEADROOM = 1.15


class Refusal(LimitReached):
    """A request needed `least`, and the budgets in `short` did not have it."""

    def __init__(self, reason: str, least: int, short: Sequence[Ledger]) -> None:
        super().__init__(Status.BUDGET, reason)
        self.least, self.short = least, short


def refusal(account: Account, request: Request, least: int) -> Refusal:
    """`least` is the room that the request needs."""
    tightest = account.tightest
    short = [one for one in account.ledgers if one is tightest or account.room_in(one) < least]
    for ledger in account.ledgers:
        # A wrap-up needs less than the request that it stands in for.
        ledger.refused = max(least, ledger.refused if request.wrap_up else 0)
    context = current_context()
    if tightest.breached:
        return Refusal(_breach(tightest), least, short)
    if not request.may_call_tools:
        what = "No request"
    elif request.messages[-1].role == "user":
        what = "No tool call"
    else:
        what = "No further iteration"
    if context.row is not None:  # The batch gives the advice, once for all its rows.
        return Refusal(f"{what} was affordable within {tightest}.", least, short)
    needs, told = format_money(_rounded_up(least, digits=3)), advice(context.sessions)
    return Refusal(f"{what} was affordable: its worst case needs {needs}. {told}", least, short)


def advice(
    sessions: Sequence[Session],
    cost: int | None = None,
    replays: int = 0,
    then: str | None = None,
    rows: int = 0,
    loops_at_once: int = 0,
) -> str:
    """Which budgets are too small for the rest of some work, and how to go on.

    Args:
        sessions: All the sessions around the work, outermost first.
        cost: What the rest is projected to cost, if that is known.
        replays: What the finished part cost, if going on will replay it.
        then: The last step in words, where the work cannot simply be resumed.
        rows: How many rows of a batch are unfinished.
        loops_at_once: How many run at a time, if they have tools. Each holds a wrap-up's money.
    """
    if not (ledgers := ledgers_of(sessions)):
        return ""
    cell = next((one for one in reversed(sessions) if one.resume_with), None)
    resume, cells_budget = (cell.resume_with, cell.ledger) if cell else (None, None)
    with lock:
        if breached := next((ledger for ledger in ledgers if ledger.breached), None):
            return _breach(breached)
        tightest = min(ledgers, key=_free)
        more = _money_to_finish(tightest.refused, cost, rows, loops_at_once)
        used_up = [one for one in ledgers if one is tightest or _free(one) < tightest.refused]
        too_small = [one for one in ledgers if one not in used_up and _free(one) < more]
        figures = {one: _enough(one, more, resume, one in used_up) for one in used_up + too_small}
        if cells_budget in figures and not (rows or replays):
            figures[cells_budget] = more  # A question goes on from its last step, with a new count.
        most = min(
            figures.get(one, one.budget) - (one.used if one.lasts else replays) for one in ledgers
        )
        sentences = [*map(standing, used_up), *count_notes(list(figures))] + [
            f"The rest also needs more than the {format_money(one.left)} left of {one}."
            for one in too_small
        ]
    flag = f"--budget {as_figure(figures.pop(cells_budget))}" if cells_budget in figures else ""
    commands = [one.command(as_figure(figures[one])) for one in ledgers if one in figures]
    if resume and not then:
        steps = "run `" + "`, then `".join([*commands, f"{resume} {flag}".strip()]) + "`"
    else:
        steps = (
            f"set `{'` and `'.join(filter(None, [*commands, flag]))}`, and {then or 'run it again'}"
        )
    now = " now" if any(ledger.renewal for ledger in used_up) else ""
    allowed = format_money(_rounded_up(most, digits=3))
    sentences.append(f"To go on{now}, {steps}. That allows up to {allowed} more.")
    if not cost and rows > SUGGESTED_ROWS:
        sentences.append(
            f"It is for at least {SUGGESTED_ROWS} rows, whose cost then shows what the rest need."
        )
    return " ".join(sentences)


def advice_after_cut(reply: Reply) -> str:
    """For a reply that a budget cut short, whose whole length nobody knows."""
    context, cost = current_context(), 4 * (reply.squeezed_at or 0)
    return advice(context.sessions, cost) if context.row is None else ""


def standing(ledger: Ledger) -> str:
    """A sentence on what is left of a budget, and when it renews."""
    left = max(0, ledger.left)
    left -= left % (PER_DOLLAR // 100) if left > PER_DOLLAR else 0  # Cents are not rounded up.
    text = f"{format_money(left)} is left of {ledger}"
    if ledger.used:
        text = f"{format_money(ledger.used)} is used and {text}"
    if promised := sum(ledger.elsewhere):
        text += f", and other processes have reserved {format_money(promised)}"
    return text + (f"; it renews on {ledger.renewal}." if ledger.renewal else ".")


def count_notes(ledgers: Sequence[Ledger]) -> list[str]:
    """Why a count can be higher than the bill."""
    notes = []
    if replayed := max((ledger.replayed for ledger in ledgers), default=0):
        notes.append(
            f"Replayed replies are free, but count for the {format_money(replayed)} that they "
            "first cost, or each re-run could spend the budget again."
        )
    if assumed := max((ledger.assumed for ledger in ledgers), default=0):
        notes.append(
            f"The count includes {format_money(assumed)} that is assumed: a request whose bill "
            "is not known, as after a stop, counts for the most that it can have cost."
        )
    return notes


def _breach(ledger: Ledger) -> str:
    return (
        f"A server billed beyond its bound, so nothing more is sent under {ledger.name} until it "
        "is set again. Check the model's price first."
    )


def _free(ledger: Ledger) -> int:
    return ledger.left - sum(ledger.elsewhere)


def _money_to_finish(least: int, cost: int | None, rows: int, loops_at_once: int) -> int:
    if cost:
        # The last requests need room for their worst case, and a reply takes half of it at most.
        more = round(cost * HEADROOM) + (2 + min(rows, loops_at_once)) * least
    else:
        requests = min(rows, SUGGESTED_ROWS) * (SUGGESTED_REQUESTS if loops_at_once else 1)
        more = max(SUGGESTED_REQUESTS, requests + 1) * least
    return _rounded_up(max(1, more), digits=2)


def _enough(ledger: Ledger, more: int, resume: str | None, is_used_up: bool) -> int:
    """The figure to set a budget to, so that it has room for `more`."""
    # Other work may yet spend the last of a budget that has run out.
    counted = max(ledger.budget if is_used_up else 0, ledger.budget - _free(ledger))
    if ledger.lasts:  # The figure also covers the other cells that this budget has cut short.
        ledger.advised[resume] = more
        more = sum(ledger.advised.values())
    step = _step(more, digits=2)
    return -(-(counted + more) // step) * step


def _step(money: int, digits: int) -> int:
    """The value of the last of so many digits, and no less than a hundredth of a cent."""
    return max(PER_DOLLAR // 10_000, int(10 ** max(0, len(str(money)) - digits)))


def _rounded_up(money: int, digits: int) -> int:
    step = _step(money, digits)
    return -(-money // step) * step
