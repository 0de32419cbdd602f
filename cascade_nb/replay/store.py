"""The replay store: JSON values by key, in one SQLite file. The manual gives the format."""

import asyncio
import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cascade_nb.exceptions import ReplayStoreError

FORMAT_VERSION = 1
APPLICATION_ID = 0x43534E42  # "CSNB"
LOCK_WAIT_SECONDS = 30
FOLDER_NAME = ".cascade"
FILE_NAME = "replay.sqlite"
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
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="cascade-store")
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    async def get(self, key: str) -> Entry | None:
        query = "SELECT key, kind, created, value FROM entries WHERE key = ?"
        found = self._submit(lambda db: _entries(db.execute(query, [key])))
        return next(iter(await asyncio.wrap_future(found)), None)

    async def put(self, key: str, kind: str, value: Any) -> None:
        row = key, kind, time.time(), json.dumps(value)
        query = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)"
        written = asyncio.wrap_future(self._submit(lambda db: db.execute(query, row).close()))
        await asyncio.shield(written)  # What was paid for is written even if the run is stopped.

    def counts(self) -> dict[str, int]:
        query = "SELECT kind, count(*) FROM entries GROUP BY kind"
        return self._submit(lambda db: dict(db.execute(query))).result()

    def entries(self) -> list[Entry]:
        query = "SELECT key, kind, created, value FROM entries ORDER BY created"
        return self._submit(lambda db: _entries(db.execute(query))).result()

    def add(self, entries: Iterable[Entry]) -> None:
        """Add the entries whose keys are new."""
        rows = [(*entry[:3], json.dumps(entry.value)) for entry in entries]

        def insert(db: sqlite3.Connection) -> None:
            with db:
                db.execute("BEGIN IMMEDIATE")
                db.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?)", rows)

        self._submit(insert).result()

    def clear(self) -> None:
        self._submit(lambda db: db.executescript("DELETE FROM entries; VACUUM").close()).result()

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
        if self._connection and self.path.exists() and self.path.stat().st_ino == self._inode:
            return self._connection
        self._disconnect()
        folder = self.path.parent
        if not folder.exists() or (folder.name == FOLDER_NAME and not self.path.exists()):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("# Replies can be private.\n*\n")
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


def _entries(rows: Iterable[Any]) -> list[Entry]:
    return [Entry(key, kind, created, json.loads(value)) for key, kind, created, value in rows]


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
