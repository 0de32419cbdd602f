"""The replay store: JSON values by key, in one SQLite file. The manual gives the format."""

import json
import os
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cascade_nb.core.secrets import json_without_secrets
from cascade_nb.exceptions import ReplayStoreError
from cascade_nb.replay.disk import hide_from_git, make_folder_for, replace_file
from cascade_nb.replay.settings import FILE_NAME, FOLDER_NAME
from cascade_nb.runtime.threads import OwnThread, outcome_of

FORMAT_VERSION = 1
APPLICATION_ID = 0x43534E42  # "CSNB"
LOCK_WAIT_SECONDS = 30
#: A new entry waits this long for a lock, and is then kept in a file of its own.
WRITE_WAIT_SECONDS = 1
MOST_AT_STEP = 32
#: Enough for the top of the indexes. The system's own cache holds the rest.
_CACHE_KILOBYTES = 512
_STEP = "CASE WHEN json_valid(value) THEN json_extract(value, '$.outline.step') END"
_ROWS_BY_KEY = "SELECT rowid FROM entries ORDER BY key"  # It reads the index alone.
_KEEP_THE_LATER = (
    "INSERT INTO entries VALUES (?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET "
    "created = excluded.created, value = excluded.value WHERE excluded.created > created"
)
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
T = TypeVar("T")


class StoreUnavailable(ReplayStoreError):
    """The disk is full, the folder is read-only, or the like. A run goes on without the store."""


class Entry(NamedTuple):
    key: str
    kind: str
    created: float
    value: Any


class Store:
    """Its one thread does all the I/O, so a slow disk or a lock never stalls an event loop."""

    def __init__(self, path: Path) -> None:
        self.path = path
        #: The keys that this process has replayed or written.
        self.used: set[str] = set()
        #: By the digest of a reply's reasoning, what an export holds in its place.
        self.stand_ins: dict[str, dict[str, str]] = {}
        #: Entries that came while the store was locked, as a cursor left open locks it.
        self._waiting = path.with_name(f"{path.name}-waiting")
        self._thread = OwnThread("cascade-store")
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    @property
    def is_open(self) -> bool:
        """Closing another handle on an open store would drop this process's locks on it."""
        return self._connection is not None

    async def get(self, keys: Sequence[str]) -> list[Entry]:
        """The entries that exist, in the order of their keys."""
        return await outcome_of(self._submit(lambda db: self._under_keys(db, keys)))

    async def get_or_at_step(self, keys: Sequence[str], step: str, since: float) -> list[Entry]:
        """As `get`; but with none made since then, the latest replies to one step of a question."""

        def search(db: sqlite3.Connection) -> list[Entry]:
            clause = f"WHERE {_STEP} = ? ORDER BY created DESC LIMIT {MOST_AT_STEP}"
            found = [entry for entry in self._under_keys(db, keys) if entry.created >= since]
            return found or _entries(db, clause, step)

        return await outcome_of(self._submit(search))

    def latest_replies(self, count: int, before: float) -> list[Entry]:
        clause = "WHERE kind = 'reply' AND created < ? ORDER BY created DESC LIMIT ?"
        return self._select(clause, before, count).result()

    def entries(self) -> list[Entry]:
        return self._select("ORDER BY created").result()

    def counts(self) -> dict[str, int]:
        query = "SELECT kind, count(*) FROM entries GROUP BY kind"
        stored = Counter(self._submit(lambda db: dict(db.execute(query))).result())
        return stored + Counter(entry.kind for entry in self._read_waiting().values())

    def salvage(self, keys: Collection[str] | None) -> tuple[list[Entry], int]:
        """The entries under these keys, or all, oldest first; and how many could not be read."""
        if not self.path.exists():
            return [], 0
        waiting = [one for one in self._read_waiting().values() if keys is None or one.key in keys]
        found, lost = self._thread.submit(self._guarded, lambda: self._salvage(keys)).result()
        latest = {one.key: one for one in sorted(found + waiting, key=lambda one: one.created)}
        return list(latest.values()), lost

    def _salvage(self, keys: Collection[str] | None) -> tuple[list[Entry], int]:
        with closing(sqlite3.connect(self.path, LOCK_WAIT_SECONDS, isolation_level=None)) as db:
            db.execute("PRAGMA writable_schema = ON")  # Then a file that was cut short opens.
            self._check_format(db)
            if keys is not None:
                found, lost = _one_by_one(db, "key", keys)
                if not lost:
                    return found, 0
            try:
                rows: Iterable[int] = [row for (row,) in db.execute(_ROWS_BY_KEY)]
            except sqlite3.DatabaseError:  # The damage is in the index of keys.
                rows = range(1, db.execute("SELECT max(rowid) FROM entries").fetchone()[0] + 1)
            found, lost = _one_by_one(db, "rowid", rows)
        if keys is None:
            return found, lost
        found = [entry for entry in found if entry.key in keys]
        return found, min(lost, len(keys) - len(found))

    async def put(
        self, key: str, kind: str, value: Any, stands: Callable[[Entry], bool] | None = None
    ) -> Entry | None:
        """Store a value, unless the key has an entry that `stands`, which is then returned."""
        self.used.add(key)
        written = self.write(Entry(key, kind, time.time(), value), stands)
        # What was paid for is written even if the run is stopped.
        return await outcome_of(written)

    def write(
        self, entry: Entry, stands: Callable[[Entry], bool] | None = None
    ) -> Future[Entry | None]:
        """As `put`, for code that cannot await. A lock on the store does not hold it up."""
        key, row = entry.key, _row(entry)

        def rival(db: sqlite3.Connection) -> Entry | None:
            return next(filter(stands, self._under_keys(db, [key])), None) if stands else None

        def write(db: sqlite3.Connection) -> Entry | None:
            wait = 0 if self._has_waiting() else WRITE_WAIT_SECONDS
            db.execute(f"PRAGMA busy_timeout = {wait * 1000}")
            try:
                with self._writing(db):
                    if not (earlier := rival(db)):
                        db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", row)
                return earlier
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                with suppress(sqlite3.OperationalError):
                    if earlier := rival(db):
                        return earlier
                self._waiting.mkdir(exist_ok=True)
                replace_file(self._waiting / f"{key}.json", [json.dumps(_entry(*row))])
                return None
            finally:
                db.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")

        return self._submit(write)

    def add(self, entries: Iterable[Entry], overwrite: bool = False) -> int:
        """Returns how many of the keys were new."""
        rows = list(map(_row, entries))

        def insert(db: sqlite3.Connection) -> int:
            with self._writing(db):
                new = db.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?)", rows)
                if overwrite and new.rowcount < len(rows):
                    db.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                return new.rowcount

        return self._submit(insert).result()

    def clear(self) -> None:
        def clear(db: sqlite3.Connection) -> None:
            with self._writing(db):
                db.execute("DELETE FROM entries")
            db.execute("VACUUM")

        self._submit(clear).result()
        self.used.clear()

    def _select(self, clause: str, *values: object) -> Future[list[Entry]]:
        return self._submit(lambda db: _entries(db, clause, *values))

    def _under_keys(self, db: sqlite3.Connection, keys: Sequence[str]) -> list[Entry]:
        found = _entries(db, f"WHERE key IN ({', '.join('?' * len(keys))})", *keys)
        found += self._read_waiting(keys).values()
        latest = {one.key: one for one in sorted(found, key=lambda one: one.created)}
        return [latest[key] for key in keys if key in latest]

    def _has_waiting(self) -> bool:
        return os.access(self._waiting, os.F_OK)  # `Path.exists` raises and catches an error.

    def _read_waiting(self, keys: Sequence[str] | None = None) -> dict[Path, Entry]:
        if not self._has_waiting():
            return {}
        found, folder = {}, self._waiting
        for file in [folder / f"{key}.json" for key in keys] if keys else folder.glob("*.json"):
            with suppress(FileNotFoundError):  # Another process may just have taken it in.
                found[file] = Entry(*json.loads(file.read_bytes()))
        return found

    @contextmanager
    def _writing(self, db: sqlite3.Connection) -> Iterator[None]:
        """One transaction, which first takes in the entries that were waiting."""
        with db:
            db.execute("BEGIN EXCLUSIVE")
            # It is made here, so that a store of release 0.1 is not changed by reading it.
            db.execute(f"CREATE INDEX IF NOT EXISTS by_step ON entries ({_STEP}, created)")
            if waiting := self._read_waiting():
                db.executemany(_KEEP_THE_LATER, map(_row, waiting.values()))
            yield
        for file in waiting:
            file.unlink(missing_ok=True)
        if waiting:
            with suppress(OSError):  # Another process has added to it.
                self._waiting.rmdir()

    def damaged(self, cause: object) -> ReplayStoreError:
        return ReplayStoreError(
            f"The replay store {self.path} is damaged ({cause}), and was left untouched. "
            "`%cascade replay export FILE --all` saves what can be read. Then move the store away "
            "to start a new one, or run with --no-replay."
        )

    def _submit(self, job: Callable[[sqlite3.Connection], T]) -> Future[T]:
        return self._thread.submit(self._guarded, lambda: job(self._connect()))

    def _guarded(self, job: Callable[[], T]) -> T:
        try:
            return job()
        except (sqlite3.Error, OSError, ValueError) as error:
            self._disconnect()
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGE or isinstance(error, ValueError):
                raise self.damaged(error) from None
            remedy = "Free some space, or make the folder writable."
            if code == sqlite3.SQLITE_BUSY:
                remedy = "Close the cursor or connection that a cell or a program has open on it."
            raise StoreUnavailable(
                f"The replay store {self.path} cannot be used ({error}), so new replies are "
                f"not kept. {remedy}"
            ) from None

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _connect(self) -> sqlite3.Connection:
        # The user may have deleted or replaced the file since it was opened.
        with suppress(FileNotFoundError):
            if self._connection and self.path.stat().st_ino == self._inode:
                return self._connection
        self._disconnect()
        if not self.path.exists():
            make_folder_for(self.path, is_ours=self.path.parent.name == FOLDER_NAME)
        hide_from_git(self.path)
        # The default rollback journal, because WAL needs shared memory that network folders lack.
        db = sqlite3.connect(self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None)
        try:
            self._check_format(db)
            db.execute(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
        except BaseException:
            db.close()
            raise
        self._connection, self._inode = db, self.path.stat().st_ino
        return db

    def _check_format(self, db: sqlite3.Connection) -> None:
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if (application, version, tables) == (0, 0, 0):
            db.executescript(
                "BEGIN IMMEDIATE; CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, "
                "kind TEXT NOT NULL, created REAL NOT NULL, value TEXT NOT NULL); "
                f"PRAGMA application_id = {APPLICATION_ID}; "
                f"PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
            )
        elif application != APPLICATION_ID:
            raise self.damaged("it is some other program's database")
        elif version > FORMAT_VERSION:
            raise ReplayStoreError(
                f"The replay store {self.path} has format {version}, newer than this release's "
                f"{FORMAT_VERSION}, and was left untouched. Upgrade cascade-nb, or use --no-replay."
            )


def _entries(db: sqlite3.Connection, clause: str, *values: object) -> list[Entry]:
    rows = db.execute(f"SELECT key, kind, created, value FROM entries {clause}", values)
    return [_entry(*row) for row in rows]


def _entry(key: str, kind: str, created: float, value: str) -> Entry:
    return Entry(key, kind, created, json.loads(value))


def _row(entry: Entry) -> tuple[str, str, float, str]:
    return *entry[:3], json_without_secrets(entry.value)


def _one_by_one(
    db: sqlite3.Connection, column: str, values: Iterable[object]
) -> tuple[list[Entry], int]:
    """The entries that can be read, and how many cannot. A damaged page loses only its own."""
    found, lost = [], 0
    for value in values:
        try:
            found += _entries(db, f"WHERE {column} = ?", value)
        except (sqlite3.DatabaseError, ValueError, TypeError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                raise
            lost += 1
    return found, lost


_stores: dict[tuple[int, Path], Store] = {}
_stores_lock = threading.Lock()


def store_at(path: str | os.PathLike[str]) -> Store:
    """This process's one `Store` for a file, or for the usual file in a folder."""
    file = Path(path).expanduser().resolve()
    key = os.getpid(), file / FILE_NAME if file.is_dir() else file
    with _stores_lock:
        if key not in _stores:
            _stores[key] = Store(key[1])
        return _stores[key]
