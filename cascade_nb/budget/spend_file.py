"""The spend file: charges, named budgets and reservations in SQLite. The manual gives the format.

A reservation is written before its request leaves, and its charge replaces it. So whenever a
process dies, the file covers all that a server can have billed.
"""

import functools
import os
import platform
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cascade_nb.exceptions import CascadeError

FORMAT_VERSION = 1
APPLICATION_ID = 0x43534E53  # "CSNS"
FOLDER_NAME, FILE_NAME = ".cascade", "spend.sqlite"
LOCK_WAIT_SECONDS = 10.0
#: A reservation this old is charged in full, since an owner on another machine cannot be seen.
ABANDONED_SECONDS = 3600
PERIODS = ("day", "week", "month")
_TABLES = (
    "budgets (name TEXT PRIMARY KEY, money INTEGER NOT NULL, per TEXT)",
    "charges (id TEXT PRIMARY KEY, time REAL NOT NULL, model TEXT NOT NULL, cost INTEGER, "
    "assumed INTEGER NOT NULL, budget TEXT)",
    "reservations (run TEXT PRIMARY KEY, id TEXT NOT NULL, owner TEXT NOT NULL, "
    "time REAL NOT NULL, model TEXT NOT NULL, reserved INTEGER NOT NULL, held INTEGER NOT NULL, "
    "budget TEXT NOT NULL)",
    "totals (name TEXT, period TEXT, cost INTEGER NOT NULL, assumed INTEGER NOT NULL, "
    "PRIMARY KEY (name, period)) WITHOUT ROWID",
)
_KEEP = "Restore it from a copy, or move it away and set the budgets again with what was left."
_TROUBLES = {
    sqlite3.SQLITE_BUSY: ("is locked", "Close the program that holds it, and try again."),
    sqlite3.SQLITE_FULL: ("is on a full disk", "Free some space, and try again."),
    sqlite3.SQLITE_CORRUPT: ("is damaged", _KEEP),
    sqlite3.SQLITE_NOTADB: ("is damaged", _KEEP),
    sqlite3.SQLITE_ERROR: ("is damaged", _KEEP),
}
_UNWRITABLE = "cannot be written", "Check its and its folder's permissions, and the disk's space."
now = time.time


class SpendFileError(CascadeError):
    """The spend file cannot be read or written, so nothing is sent under a named budget."""


class Charge(NamedTuple):
    id: str
    time: float
    model: str
    #: None for a model with no known price.
    cost: int | None
    assumed: bool
    #: The named budgets that the run had joined, with ", " between them.
    budget: str | None


class Reservation(NamedTuple):
    """What one run has promised. `id` is the id that its request's charge will have."""

    run: str
    id: str
    owner: str
    time: float
    model: str
    reserved: int
    held: int
    budget: str

    def as_assumed(self, at: float) -> Charge:
        return Charge(self.id, at, self.model, self.reserved, True, self.budget)


class Standing(NamedTuple):
    """A name's limit, which is None if it has none, and its spend in the current period."""

    money: int | None
    per: str | None
    cost: int
    assumed: int


def lineage(name: str) -> list[str]:
    """`class/ada`, and then `class`."""
    parts = name.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts), 0, -1)]


@functools.lru_cache(maxsize=1024)
def counted_against(budget: str | None) -> frozenset[str]:
    """Every name that a charge with this `budget` counts against."""
    return (
        frozenset(one for name in budget.split(", ") for one in lineage(name))
        if budget
        else frozenset()
    )


def first_day(per: str, moment: float) -> date:
    day = datetime.fromtimestamp(moment, UTC).date()
    return day - timedelta({"day": 0, "week": day.weekday(), "month": day.day - 1}[per])


def next_first_day(per: str, moment: float) -> date:
    later = first_day(per, moment) + timedelta({"day": 1, "week": 7, "month": 31}[per])
    return later.replace(day=1) if per == "month" else later


def _period(per: str | None, moment: float) -> str:
    return f"{per} {first_day(per, moment)}" if per else "all"


def owner_of(pid: int) -> str | None:
    """A process of this machine, told from a later one with its id. None if it has ended."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return f"{platform.node()} {pid} {process.create_time():.0f}"
    return None


def _has_ended(owner: str) -> bool:
    import psutil

    host, pid, _ = owner.rsplit(" ", 2)
    with suppress(psutil.AccessDenied):
        return host == platform.node() and owner_of(int(pid)) != owner
    return False


class SpendFile:
    """One thread at a time may use it. Every method but `transaction` must be called inside one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    @contextmanager
    def transaction(self, writes: bool = True, waits: bool = True) -> Iterator[None]:
        try:
            self._db = self._connect(waits)
            self._db.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000 * waits:.0f}")
            with self._db:
                self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                self._check_format(writes)
                yield
        except (sqlite3.Error, OSError, ValueError, TypeError, KeyError) as error:
            self.close()
            # The last three mean that a row holds something other than the format says.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            usual = _UNWRITABLE if isinstance(error, OSError) else _TROUBLES.get(code, _UNWRITABLE)
            raise self._error(f"{usual[0]} ({error})", usual[1]) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def limits(self) -> list[str]:
        """The names that have a limit."""
        rows = [] if self._is_empty() else self._db.execute("SELECT name FROM budgets")
        return sorted((name for (name,) in rows), key=lambda name: name.split("/"))

    def set_limit(self, name: str, money: int, per: str | None) -> None:
        self._db.execute("REPLACE INTO budgets VALUES (?, ?, ?)", (name, money, per))

    def standing(self, name: str, moment: float) -> Standing:
        query = "SELECT money, per FROM budgets WHERE name = ?"
        money, per = self._db.execute(query, [name]).fetchone() or (None, None)
        query = "SELECT cost, assumed FROM totals WHERE name = ? AND period = ?"
        cost, assumed = self._db.execute(query, [name, _period(per, moment)]).fetchone() or (0, 0)
        return Standing(None if money is None else int(money), per, int(cost), int(assumed))

    def reservations(self, apart_from: str = "") -> list[Reservation]:
        rows = self._db.execute("SELECT * FROM reservations WHERE owner != ?", [apart_from])
        return list(map(Reservation._make, rows))

    def reserve(self, wanted: Reservation) -> bool:
        """Write the reservation, in place of its run's last, if every name has room for it.

        What is in flight counts whenever it was reserved, since it may be billed in this period.
        """
        query = "SELECT budget, sum(reserved + held) FROM reservations WHERE run != ? GROUP BY 1"
        others = self._db.execute(query, [wanted.run]).fetchall()
        for name in counted_against(wanted.budget):
            money, _, cost, _ = self.standing(name, wanted.time)
            promised = sum(amount for budget, amount in others if name in counted_against(budget))
            if money is None and name in wanted.budget.split(", "):
                return False
            if money is not None and cost + promised + wanted.reserved + wanted.held > money:
                return False
        self.keep(wanted)
        return True

    def keep(self, reservation: Reservation) -> None:
        """Write what a run now has promised, with no check."""
        if reservation.reserved or reservation.held:
            self._db.execute("REPLACE INTO reservations VALUES (?,?,?,?,?,?,?,?)", reservation)
        else:
            self._db.execute("DELETE FROM reservations WHERE run = ?", [reservation.run])

    def settle(self, charge: Charge) -> None:
        """Write a charge in place of any with its id, so that doing it twice counts it once."""
        query = "SELECT * FROM charges WHERE id = ?"
        if charge.budget and (earlier := self._db.execute(query, charge[:1]).fetchone()):
            self._add_to_totals(Charge(*earlier), -1)
        self._db.execute("REPLACE INTO charges VALUES (?, ?, ?, ?, ?, ?)", charge)
        self._add_to_totals(charge, 1)

    def settle_abandoned(self, moment: float, own: str) -> None:
        """Charge in full what other processes left in flight, and free what they held."""
        others = self.reservations(apart_from=own)
        ended = set(filter(_has_ended, {one.owner for one in others}))
        for one in others:
            if one.owner in ended or moment > one.time + ABANDONED_SECONDS:
                self.keep(one._replace(reserved=0, held=0))
                if one.reserved:  # It is dated as late as the server can have billed it.
                    self.settle(one.as_assumed(min(moment, one.time + ABANDONED_SECONDS)))

    def charges(self, since: float) -> list[Charge]:
        """A request that is not settled is among them, as assumed."""
        if self._is_empty():
            return []
        rows = self._db.execute("SELECT * FROM charges WHERE time >= ?", [since])
        unsettled = [one for one in self.reservations() if one.reserved and one.time >= since]
        return [*map(Charge._make, rows), *(one.as_assumed(one.time) for one in unsettled)]

    def _is_empty(self) -> bool:
        return not self._db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]

    def _add_to_totals(self, charge: Charge, sign: int) -> None:
        """Every kind of period is kept, so that a budget can change its own and lose nothing."""
        if not (charge.cost and charge.budget):
            return
        cost = sign * charge.cost
        periods = [_period(per, charge.time) for per in (None, *PERIODS)]
        self._db.executemany(
            "INSERT INTO totals VALUES (?, ?, ?, ?) ON CONFLICT (name, period) DO UPDATE "
            "SET cost = cost + excluded.cost, assumed = assumed + excluded.assumed",
            [
                (name, period, cost, cost if charge.assumed else 0)
                for name in counted_against(charge.budget)
                for period in periods
            ],
        )

    def _connect(self, waits: bool) -> sqlite3.Connection:
        # The user may have deleted or replaced the file since it was opened.
        with suppress(FileNotFoundError):
            if self._connection and self.path.stat().st_ino == self._inode:
                return self._connection
        self.close()
        if not self.path.exists():
            _create(self.path)
        # The default rollback journal, because WAL needs shared memory that network folders lack.
        self._connection = sqlite3.connect(
            self.path,
            isolation_level=None,
            check_same_thread=False,
            timeout=LOCK_WAIT_SECONDS * waits,
        )
        # Waiting for the disk would add tens of milliseconds to a request. A write that the
        # system has taken survives the death of the process, though not a power cut.
        self._connection.execute("PRAGMA synchronous = OFF")
        self._connection.execute("PRAGMA cache_size = 32")  # Charges are seldom read again.
        self._inode = self.path.stat().st_ino
        return self._connection

    def _check_format(self, writes: bool) -> None:
        (application,) = self._db.execute("PRAGMA application_id").fetchone()
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if application == APPLICATION_ID:
            if version > FORMAT_VERSION:
                problem = f"has format {version}, newer than this release's {FORMAT_VERSION}"
                raise self._error(problem, "Upgrade cascade-nb.")
        elif application or not self._is_empty():
            raise self._error("is some other database", "Name another file in CASCADE_SPEND.")
        elif writes:
            for table in _TABLES:
                self._db.execute(f"CREATE TABLE {table}")
            self._db.execute("CREATE INDEX by_time ON charges (time)")
            self._db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _error(self, problem: str, remedy: str) -> SpendFileError:
        return SpendFileError(f"The spend file {self.path} {problem}. {remedy}")


def _create(path: Path) -> None:
    folder = path.parent
    folder.mkdir(parents=True, exist_ok=True)
    if folder.name == FOLDER_NAME and not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
    with suppress(FileExistsError):
        path.touch(0o644, exist_ok=False)
        # A folder that a group shares gives the file to the group, whatever the teacher's umask.
        shared = stat.S_ISGID | stat.S_IWGRP
        if folder.stat().st_mode & shared == shared:
            os.chmod(path, path.stat().st_mode | stat.S_IRGRP | stat.S_IWGRP)
