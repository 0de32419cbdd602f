"""Named budgets and the record of charges: how a process's ledgers follow the spend file.

Writes are made in the order in which they were asked for. The caller makes them itself while the
file is quick and free. Otherwise the file's thread waits for it, so that no event loop has to.
"""

import asyncio
import atexit
import functools
import logging
import os
import re
import secrets
import threading
import time
import unicodedata
import weakref
from collections.abc import Callable, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cascade_nb.budget import spend_file
from cascade_nb.budget.ledger import Elsewhere, Ledger, lock
from cascade_nb.budget.spend_file import (
    PERIODS,
    Charge,
    Reservation,
    SpendFile,
    SpendFileError,
    Standing,
    counted_against,
    lineage,
)
from cascade_nb.core.checks import require
from cascade_nb.core.events import Charged
from cascade_nb.core.money import PER_DOLLAR, format_money
from cascade_nb.core.text import suggestion
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.runtime.threads import OwnThread

#: SQLite's integers end at about nine million dollars.
LARGEST = 10**6 * PER_DOLLAR
#: The budget of a name that has no limit of its own, or whose limit could not be read.
NO_LIMIT = 2**100
#: Another process's promise is waited for until it is this old, since its owner may be suspended.
PATIENCE_SECONDS = 120
_FRESH_SECONDS, _REFRESH_WAIT_SECONDS, _RETRY_SECONDS = 0.05, 0.5, 5.0
#: A file whose last transaction took longer, as on a network folder, is left to its thread.
_QUICK_SECONDS = 0.003
#: While runs are under way with no named budget, charges this close share a transaction.
_GATHER_SECONDS = 0.2
_NAME_PART = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff\"`,{}\\]+")
T = TypeVar("T")

#: Where the extension was loaded. Without it, the spend file is under the working directory.
notebook_folder: Path | None = None


@dataclass(eq=False, kw_only=True)
class NamedLedger(Ledger):
    """A named budget as this process last saw it, plus its own promises and charges since."""

    book: "Book"
    key: str
    per: str | None = None
    #: Advice names the magic's command, and not the function.
    in_notebook: bool = False

    def __str__(self) -> str:
        return super().__str__() + (f" a {self.per}" if self.per else "")

    @property
    def renewal(self) -> str | None:
        if not self.per:
            return None
        day = spend_file.next_first_day(self.per, spend_file.now())
        return f"{day.day} {day:%B %Y} at 00:00 UTC"

    def command(self, dollars: str) -> str:
        if self.in_notebook:
            name = self.key if re.fullmatch(r"\w[\w/.@-]*", self.key) else f'"{self.key}"'
            return f"%cascade budget {dollars} --name {name}" + f" --per {self.per}" * bool(
                self.per
            )
        per = f', per="{self.per}"' if self.per else ""
        return f'cascade_nb.run(budget={dollars}, name="{self.key}"{per})'

    def refresh(self) -> None:
        self.book.refresh(wait=True)

    def open(self, money: int | None, per: str | None) -> None:
        """Set the limit in the file, or with no `money`, check that it has one."""
        require(
            per in (None, "none", *PERIODS),
            f"A budget renews per day, week or month, or with none, never; not per {per!r:.40}.",
        )
        require(
            (money or 0) <= LARGEST, f"A named budget can be {format_money(LARGEST)} at the most."
        )

        def write(file: SpendFile) -> None:
            if money is not None:
                period = per or file.standing(self.key, spend_file.now()).per
                file.set_limit(self.key, money, None if period == "none" else period)

        if money is not None or self.book.path.exists():
            self.book.ask(write).result()
        self.check_is_set()
        for key in lineage(self.key) if money is not None else ():
            self.book.ledgers[key].breached = False

    def check_is_set(self) -> None:
        if self.budget == NO_LIMIT or not self.book.path.exists():
            names = self.book.read(SpendFile.limits) if self.book.path.exists() else []
            raise WorkflowConfigurationError(
                f"There is no budget named {self.key!r} in {self.book.path}, so nothing is sent "
                f"under it.{suggestion(self.key, names)} Set it with `{self.command('DOLLARS')}`, "
                "or name the file that has it in CASCADE_SPEND."
            )


class _Entry(NamedTuple):
    """A write that nobody waits for. It is kept until it succeeds."""

    reservation: Reservation | None
    charge: Charge | None


class _Question(NamedTuple):
    job: Callable[[SpendFile], Any]
    answer: futures.Future[Any]


@dataclass(eq=False)
class Book:
    """This process's dealings with one spend file. The ledgers' lock guards its queue too."""

    path: Path
    ledgers: dict[str, NamedLedger] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._in_file = threading.Lock()
        self._start()
        atexit.register(self._write_the_rest)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._pause, after_in_parent=self._resume, after_in_child=self._forked
            )

    def _start(self) -> None:
        self._file = SpendFile(self.path)
        self._thread = OwnThread("cascade-spend")
        self._queue: list[_Entry | _Question] = []
        self._next_flush: futures.Future[None] | None = None
        self._asked_at = self._failed_at = self._swept_at = -float("inf")
        self._warned, self._is_quick = "", False
        self._open_tabs: weakref.WeakSet[RunTab] = weakref.WeakSet()
        self._is_wanted = threading.Event()
        self._written_at = -float("inf")

    def _pause(self) -> None:
        """A child that is forked in the middle of a transaction would inherit its locks."""
        self._in_file.acquire()

    def _resume(self) -> None:
        self._in_file.release()

    def _forked(self) -> None:
        """The child stays under the named budgets, as a process with no promises yet."""
        self._resume()
        self._start()
        vars(self).pop("owner", None)
        for ledger in self.ledgers.values():
            for promises in (ledger.reserved, ledger.held, ledger.waiting):
                promises.clear()

    @functools.cached_property
    def owner(self) -> str:
        return spend_file.owner_of(os.getpid()) or ""

    def ask(self, job: Callable[[SpendFile], T]) -> futures.Future[T]:
        """Run `job` in a transaction, after all that was asked before."""
        answer: futures.Future[T] = futures.Future()
        answer.set_running_or_notify_cancel()  # A run that is stopped cannot withdraw it.
        with lock:
            self._queue.append(_Question(job, answer))
            self._flush_here_or_soon()
        return answer

    def write(self, entry: _Entry) -> None:
        with lock:
            self._queue.append(entry)
            if not entry.reservation:
                if time.monotonic() > self._failed_at + _RETRY_SECONDS:
                    self._schedule(may_gather=not self.ledgers)
            elif any(ledger.reserved for ledger in self.ledgers.values()):
                # Among many requests, the next reservation's transaction will take it along.
                asyncio.get_running_loop().call_later(_FRESH_SECONDS, self._flush_if_queued, entry)
            else:
                self._flush_here_or_soon()

    def read(self, job: Callable[[SpendFile], T]) -> T:
        """Run `job` on the file, which may be read-only, after this process's own writes."""

        def after_writes() -> T:
            if self._queue:
                self._flush()
            with self._in_file, self._file.transaction(writes=False):
                return job(self._file)

        with lock:
            self._is_wanted.set()
            answer = self._thread.submit(after_writes)
        return answer.result()

    def charges(self, since: float) -> list[Charge]:
        """Those in the file, and those of this process that could not be written to it."""

        def with_unwritten(file: SpendFile) -> list[Charge]:
            found = {one.id: one for one in [*file.charges(since), *self._unwritten()]}
            return sorted(
                (one for one in found.values() if one.time >= since), key=lambda c: c.time
            )

        return self.read(with_unwritten) if self._queue or self.path.exists() else []

    def _unwritten(self) -> list[Charge]:
        with lock:
            return [one.charge for one in self._queue if isinstance(one, _Entry) and one.charge]

    def refresh(self, wait: bool, max_age: float = _FRESH_SECONDS) -> None:
        """A file that is slow to answer is not waited for, since a reservation checks it again."""
        with lock:
            flush = self._next_flush
            if time.monotonic() - self._asked_at >= max_age:
                is_stuck = flush is not None and max_age > 0
                flush = self._schedule()
                wait = wait and not is_stuck
            else:
                wait = False
        if wait and flush:
            futures.wait([flush], _REFRESH_WAIT_SECONDS)

    def note_open(self, tab: "RunTab") -> None:
        with lock:
            self._open_tabs.add(tab)

    def note_closed(self, tab: "RunTab") -> None:
        with lock:
            self._open_tabs.discard(tab)
            if not self._open_tabs:
                self._is_wanted.set()

    def _schedule(self, may_gather: bool = False) -> futures.Future[None] | None:
        self._asked_at = time.monotonic()
        if self._next_flush is None:
            self._is_wanted = threading.Event()
            with suppress(RuntimeError):  # Python is shutting down, and `_write_the_rest` follows.
                self._next_flush = self._thread.submit(self._flush_when_due, self._is_wanted)
        if not may_gather:
            self._is_wanted.set()
        return self._next_flush

    def _flush_when_due(self, is_wanted: threading.Event) -> None:
        is_wanted.wait(self._written_at + _GATHER_SECONDS - time.monotonic())
        self._flush()
        self._written_at = time.monotonic()

    def _flush_if_queued(self, entry: _Entry) -> None:
        with lock:
            if entry in self._queue:
                self._flush_here_or_soon()

    def _flush_here_or_soon(self) -> None:
        """Handing a write to the thread costs a busy event loop far more than the write does."""
        if self._is_quick and not self._next_flush and self._in_file.acquire(blocking=False):
            try:
                self._asked_at = time.monotonic()
                self._commit(waits=False)
                return
            except Exception:
                pass  # The thread tries again, waits for the lock, and reports what still fails.
            finally:
                self._in_file.release()
        self._schedule()

    def _flush(self) -> None:
        with self._in_file:
            with lock:
                self._next_flush, tried = None, len(self._queue)
            try:
                self._commit(waits=True)
            except Exception as error:
                self._fail(error, tried)

    def _commit(self, waits: bool) -> None:
        """Put all that is queued into one transaction, and bring the ledgers up to date."""
        with lock:
            work, ledgers = self._queue[:], list(self.ledgers.values())
        started, self._is_quick = time.monotonic(), False
        with self._file.transaction(waits=waits):
            moment = spend_file.now()
            if ledgers and started > self._swept_at + _FRESH_SECONDS:
                self._file.settle_abandoned(moment, self.owner)
                self._swept_at = started
            answers = [self._perform(one) for one in work]
            standings = [self._file.standing(ledger.key, moment) for ledger in ledgers]
            others = self._file.reservations(apart_from=self.owner) if ledgers else []
        self._is_quick = time.monotonic() - started < _QUICK_SECONDS
        with lock:
            del self._queue[: len(work)]
            self._warned = ""
            for ledger, standing in zip(ledgers, standings, strict=True):
                self._mirror(ledger, standing, others, moment)
            for one, answer in zip(work, answers, strict=True):
                if isinstance(one, _Question):
                    one.answer.set_result(answer)
            for ledger in ledgers:
                ledger.serve_waiting()

    def _perform(self, work: _Entry | _Question) -> Any:
        if isinstance(work, _Question):
            return work.job(self._file)
        if work.reservation:
            self._file.keep(work.reservation)
        if work.charge:
            self._file.settle(work.charge)
        return None

    def _mirror(
        self, ledger: NamedLedger, standing: Standing, others: list[Reservation], moment: float
    ) -> None:
        money = NO_LIMIT if standing.money is None else standing.money
        if money != ledger.budget:
            ledger.set_to(money)
        ledger.per, ledger.used, ledger.assumed = standing[1:]
        for charge in self._unwritten():
            if charge.cost and ledger.key in counted_against(charge.budget):
                ledger.used += charge.cost
                ledger.assumed += charge.cost if charge.assumed else 0
        reserved = held = overdue = 0
        for one in others:
            if ledger.key not in counted_against(one.budget):
                continue
            if moment - one.time > PATIENCE_SECONDS:
                overdue += one.reserved + one.held
            else:
                reserved, held = reserved + one.reserved, held + one.held
        ledger.elsewhere = Elsewhere(reserved, held, overdue)

    def _fail(self, error: Exception, tried: int) -> None:
        with lock:
            self._failed_at = time.monotonic()
            for one in self._queue[:tried]:
                if isinstance(one, _Question):
                    one.answer.set_exception(error)
            self._queue[:tried] = [one for one in self._queue[:tried] if isinstance(one, _Entry)]
            for ledger in self.ledgers.values():  # Whoever waits for others now meets the error.
                ledger.elsewhere = Elsewhere()
        # A log line, because a warning can be set to raise, and that would cost a reply.
        if self._unwritten() and str(error) != self._warned:
            self._warned = str(error)
            text = "%s Charges are kept in memory until it can be written."
            logging.getLogger("cascade_nb").warning(text, error)

    def _write_the_rest(self) -> None:
        if self._queue:
            self._flush()


class RunTab:
    """One run's entries in a book. `joined` are the named budgets of its sessions."""

    def __init__(self, book: Book, joined: Sequence[NamedLedger]) -> None:
        self._book, self._joined = book, joined
        names = {ledger.key for ledger in joined}
        implied = {outer for name in names for outer in lineage(name)[1:]}
        self._budget = ", ".join(sorted(names - implied))
        self._run = _new_id()
        self._charge_id: str | None = None
        book.note_open(self)

    def close(self) -> None:
        self._book.note_closed(self)

    def refresh(self, wait: bool) -> None:
        if self._joined:
            self._book.refresh(wait)

    async def reserve(self, model: str, reserved: int, held: int) -> bool:
        if not self._joined:
            return True
        self._charge_id = _new_id()
        wanted = self._promise(model, reserved, held)
        # It is dated in the transaction, since a period can end during the wait for the lock.
        asked = self._book.ask(lambda file: file.reserve(wanted._replace(time=spend_file.now())))
        try:
            is_written = asked.result() if asked.done() else await asyncio.wrap_future(asked)
        except SpendFileError as error:
            # The rows of a batch share the failure, and each needs an error of its own.
            raise SpendFileError(
                f"Nothing is sent under {self._joined[-1].name}. {error}"
            ) from None
        for ledger in () if is_written else self._joined:
            ledger.check_is_set()
        return is_written

    def settle(self, held: int, charged: Charged | None = None) -> None:
        reservation = self._promise("", 0, held) if self._joined else None
        charge = None
        if charged and self._is_recorded(charged):
            about = charged.model, charged.money, charged.assumed, self._budget or None
            charge = Charge(self._charge_id or _new_id(), spend_file.now(), *about)
        self._charge_id = None
        if reservation or charge:
            self._book.write(_Entry(reservation, charge))

    def _is_recorded(self, charged: Charged) -> bool:
        if charged.money == 0 and not (charged.usage and any(charged.usage)):
            return False  # The request was refused, or never connected.
        # A script's price is pretend money, which matters only to a budget that it is tried on.
        return bool(self._joined) or not charged.model.startswith("scripted/")

    def _promise(self, model: str, reserved: int, held: int) -> Reservation:
        who = self._run, self._charge_id or "", self._book.owner
        return Reservation(*who, spend_file.now(), model, reserved, held, self._budget)


def _new_id() -> str:
    """Later ids sort later, so that a charge is appended to its index however large that is."""
    return f"{time.time_ns():016x}{secrets.token_hex(6)}"


_books: dict[Path, Book] = {}
if hasattr(os, "register_at_fork"):  # A book's thread must not hold the lock in a forked child.
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


@functools.lru_cache(maxsize=64)
def _path(folder: Path, named: str) -> Path:
    path = folder / (Path(named).expanduser() if named else spend_file.FOLDER_NAME)
    return (path / spend_file.FILE_NAME if not named or path.is_dir() else path).resolve()


def current_book() -> Book:
    path = _path(notebook_folder or Path.cwd(), os.environ.get("CASCADE_SPEND", "").strip())
    with lock:
        if path not in _books:
            _books[path] = Book(path)
        return _books[path]


def ledgers_named(name: str) -> tuple[NamedLedger, ...]:
    """This process's ledgers for a name and for those that it is nested in, innermost first."""
    text = unicodedata.normalize("NFC", name) if isinstance(name, str) else ""
    parts = [part.strip() for part in text.split("/")]
    require(
        len(text) <= 200 and all(map(_NAME_PART.fullmatch, parts)),
        f"{name!r:.60} cannot name a budget. Use text such as thesis or class/ada, of up to 200 "
        "characters, with no commas, braces, backslashes, backticks or double quotes.",
    )
    book, keys = current_book(), lineage("/".join(parts))
    with lock:
        for key in keys:
            if key not in book.ledgers:
                label = f'the budget "{key}"'
                book.ledgers[key] = NamedLedger(
                    NO_LIMIT, label, "", lasts=True, is_named=True, book=book, key=key
                )
        return tuple(book.ledgers[key] for key in keys)


def open_tab(joined: Sequence[NamedLedger]) -> RunTab | None:
    try:
        books = {ledger.book for ledger in joined} or {current_book()}
    except (OSError, RuntimeError):
        return None  # The working or the home folder is gone, and no limit needs it.
    require(
        len(books) == 1,
        "The named budgets around this run are in different spend files. Keep one, by setting "
        "CASCADE_SPEND before the first of them.",
    )
    return RunTab(books.pop(), joined)
