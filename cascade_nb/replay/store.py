"""The replay store: JSON values by key, in one SQLite file. The manual gives the format."""

import asyncio
import json
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cascade_nb.core.secrets import hide_secrets_in
from cascade_nb.exceptions import ReplayStoreError

FORMAT_VERSION = 1
APPLICATION_ID = 0x43534E42  # "CSNB"
LOCK_WAIT_SECONDS = 30
FOLDER_NAME = ".cascade"
FILE_NAME = "replay.sqlite"
MOST_AT_STEP = 32
_STEP = "CASE WHEN json_valid(value) THEN json_extract(value, '$.outline.step') END"
_IGNORE_HEADING = "# Stored replies can be private.\n"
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
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="cascade-store")
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    async def get(self, keys: Sequence[str]) -> list[Entry]:
        """The entries that exist, in the order of their keys."""
        return await asyncio.wrap_future(self._submit(lambda db: _under_keys(db, keys)))

    async def get_or_at_step(self, keys: Sequence[str], step: str, since: float) -> list[Entry]:
        """As `get`; but with none made since then, the latest replies to one step of a question."""

        def search(db: sqlite3.Connection) -> list[Entry]:
            clause = f"WHERE {_STEP} = ? ORDER BY created DESC LIMIT {MOST_AT_STEP}"
            found = [entry for entry in _under_keys(db, keys) if entry.created >= since]
            return found or _entries(db, clause, step)

        return await asyncio.wrap_future(self._submit(search))

    def latest_replies(self, count: int, before: float) -> list[Entry]:
        clause = "WHERE kind = 'reply' AND created < ? ORDER BY created DESC LIMIT ?"
        return self._select(clause, before, count).result()

    def entries(self) -> list[Entry]:
        return self._select("ORDER BY created").result()

    def counts(self) -> dict[str, int]:
        query = "SELECT kind, count(*) FROM entries GROUP BY kind"
        return self._submit(lambda db: dict(db.execute(query))).result()

    async def put(self, key: str, kind: str, value: Any) -> None:
        self.used.add(key)
        written = self._insert([Entry(key, kind, time.time(), value)], overwrite=True)
        # What was paid for is written even if the run is stopped.
        await asyncio.shield(asyncio.wrap_future(written))

    async def move(self, old_key: str, new_key: str) -> None:
        self.used.add(new_key)
        query = "UPDATE OR IGNORE entries SET key = ? WHERE key = ?"
        await asyncio.wrap_future(
            self._submit(lambda db: db.execute(query, [new_key, old_key]).close())
        )

    def add(self, entries: Iterable[Entry], overwrite: bool = False) -> int:
        """Returns how many of the keys were new."""
        return self._insert(entries, overwrite).result()

    def clear(self) -> None:
        self.used.clear()
        self._submit(lambda db: db.executescript("DELETE FROM entries; VACUUM").close()).result()

    def _select(self, clause: str, *values: object) -> Future[list[Entry]]:
        return self._submit(lambda db: _entries(db, clause, *values))

    def _insert(self, entries: Iterable[Entry], overwrite: bool) -> Future[int]:
        rows = [(*entry[:3], json.dumps(hide_secrets_in(entry.value))) for entry in entries]

        def insert(db: sqlite3.Connection) -> int:
            with db:
                db.execute("BEGIN IMMEDIATE")
                # Made here, so that a store of release 0.1 is not changed by reading it.
                db.execute(f"CREATE INDEX IF NOT EXISTS by_step ON entries ({_STEP}, created)")
                new = db.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?)", rows)
                if overwrite and new.rowcount < len(rows):
                    db.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                return new.rowcount

        return self._submit(insert)

    def damaged(self, cause: object) -> ReplayStoreError:
        return ReplayStoreError(
            f"The replay store {self.path} is damaged ({cause}), and was left untouched. "
            "Move it away to start a new one, or run with --no-replay."
        )

    def _submit(self, job: Callable[[sqlite3.Connection], T]) -> Future[T]:
        def guarded() -> T:
            try:
                return job(self._connect())
            except (sqlite3.Error, OSError, ValueError) as error:
                self._disconnect()
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code in _DAMAGE or isinstance(error, ValueError):
                    raise self.damaged(error) from None
                raise StoreUnavailable(
                    f"The replay store {self.path} cannot be used ({error}), so new replies are "
                    "not kept. Free some space, or make the folder writable."
                ) from None

        return self._thread.submit(guarded)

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
            _make_room(self.path)
        # The default rollback journal, because WAL needs shared memory that network folders lack.
        db = sqlite3.connect(self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None)
        try:
            self._check_format(db)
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
    return [Entry(key, kind, created, json.loads(value)) for key, kind, created, value in rows]


def _under_keys(db: sqlite3.Connection, keys: Sequence[str]) -> list[Entry]:
    found = _entries(db, f"WHERE key IN ({', '.join('?' * len(keys))})", *keys)
    return sorted(found, key=lambda entry: keys.index(entry.key))


def _make_room(store: Path) -> None:
    """Make a new store's folder. If that is new or ours, keep the store out of git."""
    folder, ignored = store.parent, store.parent / ".gitignore"
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if folder.name == FOLDER_NAME:
        ignored.write_text(f"{_IGNORE_HEADING}*\n")
        return
    rules = _IGNORE_HEADING if is_new else ignored.read_text("latin-1") if ignored.exists() else ""
    name = re.sub(r"[][*?\\]", r"\\\g<0>", store.name)
    if rules.startswith(_IGNORE_HEADING) and f"/{name}\n" not in rules:
        with ignored.open("a", encoding="utf-8") as file:
            file.write(f"{_IGNORE_HEADING * is_new}/{name}\n/{name}-journal\n")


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
