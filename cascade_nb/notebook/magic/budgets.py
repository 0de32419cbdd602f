"""`%cascade budget`: the notebook's own budget, and the named one that it has joined.

One session holds both, and is changed in place, so that raising a limit forgets nothing.
"""

import re

from cascade_nb.budget.ledger import Ledger
from cascade_nb.budget.named import NO_LIMIT, NamedLedger, ledgers_named
from cascade_nb.budget.refusal import count_notes, standing
from cascade_nb.budget.session import Session, ledgers_of
from cascade_nb.budget.spend_file import SpendFileError
from cascade_nb.core.money import format_money, from_dollars
from cascade_nb.notebook.magic.flags import FLAGS, MagicError
from cascade_nb.notebook.magic.subcommands import usage_error
from cascade_nb.notebook.magic.workspace import Workspace
from cascade_nb.values.template import fill

_WORD = re.compile(r"""(?:--(name|per)[= ]\s*)?(?:"([^"]*)"|'([^']*)'|(?!--)(\S+))(?:\s+|$)""")


def budget_command(space: Workspace, text: str) -> str:
    given = _read(text, space)
    amount, name, per = map(given.get, ("amount", "name", "per"))
    is_off = amount in ("off", "none")
    money = None if is_off or amount is None else from_dollars(FLAGS["budget"].read(amount))
    if per is not None and (name is None or money is None):
        raise MagicError(
            "--per goes with a limit and a name: `%cascade budget 20 --name thesis --per month`."
        )
    session = space.budget or Session()
    try:
        if is_off:
            _leave(session, name)
        elif name is not None:
            _join(session, ledgers_named(name), money, per)
        elif money is not None:
            if session.ledger is None:
                label, command = "the notebook's budget", "%cascade budget {dollars}"
                session.ledger = Ledger(money, label, command, lasts=True)
            session.ledger.set_to(money)
    finally:
        space.put_under(session if session.ledgers else None)
    return spend_so_far(space)


def spend_so_far(space: Workspace) -> str:
    ledgers = ledgers_of([space.budget] if space.budget else [])
    if not ledgers:
        return f"Cells have spent {format_money(space.spent)}. No budget is set across cells."
    lines = [standing(ledger) for ledger in ledgers if ledger.budget != NO_LIMIT]
    if space.budget and space.budget.named and space.budget.named[0].budget == NO_LIMIT:
        name = space.budget.named[0].name
        lines.append(f"Nothing is sent until {name} can be read, or `%cascade budget off`.")
    return "\n".join([*lines, *count_notes(ledgers)])


def spend_command(text: str) -> object:
    from cascade_nb.api.spend import charges_since
    from cascade_nb.display.spend import SpendReport

    return SpendReport(charges_since(text or None), text)


def _read(text: str, space: Workspace) -> dict[str, str]:
    given: dict[str, str] = {}
    position = 0
    while position < len(text):
        word = _WORD.match(text, position)
        if not word or (key := word[1] or "amount") in given:
            raise usage_error("budget")
        given[key] = fill(word[2] or word[3] or word[4] or "", space.shell.user_ns, str)
        position = word.end()
    return given


def _join(
    session: Session, chain: tuple[NamedLedger, ...], money: int | None, per: str | None
) -> None:
    # Raising a class's total must not take the notebook out of its own allowance.
    joined = session.named if money is not None and chain[0] in session.named else chain
    before = session.named
    # A first name is joined even if that fails, or the cells below would run with no limit.
    _set_named(session, before or chain)
    try:
        chain[0].open(money, per)
    except SpendFileError:
        _set_named(session, joined)
        raise
    _set_named(session, joined)


def _leave(session: Session, name: str | None) -> None:
    if name is None:
        session.ledger = None
    elif ledgers_named(name)[0] not in session.named:
        raise MagicError(f"This notebook is not under a budget named {name!r}.")
    _set_named(session, ())


def _set_named(session: Session, chain: tuple[NamedLedger, ...]) -> None:
    for ledger in (*session.named, *chain):
        ledger.in_notebook = ledger in chain
    session.named = chain
