"""A locked, throw-away DuckDB over some frames, and a way to stop what runs in it."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import duckdb
import pandas as pd

from cascade_nb.core.text import cut_middle
from cascade_nb.toolkits.data.tables import as_table, may_mix_types, time_zone

T = TypeVar("T")
Connection = duckdb.DuckDBPyConnection

MEMORY_LIMIT = "2GB"
_INTERRUPT_EVERY_SECONDS = 0.01
_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # Or a table's name could reach any variable.
    "temp_directory": "",
    "memory_limit": MEMORY_LIMIT,
    # With more threads, the order of groups and the last digits of sums vary, and replay misses.
    "threads": 1,
}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def as_tables(frames: Mapping[str, object]) -> dict[str, pd.DataFrame]:
    return {name: as_table(name, frame) for name, frame in frames.items()}


def open_database(tables: dict[str, pd.DataFrame]) -> Connection:
    connection = duckdb.connect(config=_SETTINGS)
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SELECT setseed(0)").fetchall()
    try:
        connection.execute("SET TimeZone = ?", [time_zone(tables)])
    except duckdb.Error:  # A fixed offset has no name that DuckDB knows.
        connection.execute("SET TimeZone = 'UTC'")
    if any(map(may_mix_types, tables.values())):
        # A type guessed from a sample would round the one 1.5 among whole numbers.
        connection.execute(f"SET pandas_analyze_sample = {max(map(len, tables.values()))}")
    for name, table in tables.items():
        connection.register(name, table)
    connection.execute("SET lock_configuration = true")
    return connection


async def in_database(frames: Mapping[str, object], work: Callable[[Connection], T]) -> T:
    """Do `work` on a thread, on the frames as they are now. Cancelling interrupts its queries."""
    tables = as_tables(frames)
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()
    live: list[Connection] = []
    closing = threading.Lock()

    def run() -> None:
        try:
            live.append(open_database(tables))
            try:
                value = work(live[0])
            finally:
                with closing:
                    live.pop().close()
        except duckdb.Error as error:
            outcome.set_exception(_explained(error, tables))
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(value)

    def interrupt() -> None:
        # Again and again, because an interrupt that comes between two queries is lost.
        while worker.is_alive():
            with closing:
                for connection in live:
                    connection.interrupt()
            worker.join(_INTERRUPT_EVERY_SECONDS)

    worker = threading.Thread(target=run, name="cascade-sql", daemon=True)
    worker.start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        threading.Thread(target=interrupt, name="cascade-sql-stop", daemon=True).start()
        with contextlib.suppress(Exception):
            await asyncio.wrap_future(outcome)
        raise


def _explained(error: duckdb.Error, tables: dict[str, pd.DataFrame]) -> Exception:
    if isinstance(error, duckdb.OutOfMemoryException):
        return MemoryError(f"The query needs over {MEMORY_LIMIT}. Filter or aggregate earlier.")
    names = f"The tables are: {', '.join(tables)}."
    if isinstance(error, duckdb.PermissionException):
        return ValueError(f"SQL cannot reach files or the network. {names}")
    # The excerpt of the query that DuckDB appends would show our wrapping around it.
    text = cut_middle(str(error).partition("\n\nLINE ")[0].strip(), 1_000)
    if isinstance(error, duckdb.CatalogException) and "Table with name" in text:
        text = f"{text.splitlines()[0]} {names}"
    return ValueError(text)
