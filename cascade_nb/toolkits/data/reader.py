"""One tool call's use of a source of tables, on a thread and able to be stopped."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, TypeVar

import pandas as pd

T = TypeVar("T")

MAX_CELLS = 200_000
MAX_CELL_CHARS = 2_000
READ_ONLY = "The tables are read-only. Send one SELECT statement."
_INTERRUPT_EVERY_SECONDS = 0.01
# A lazy frame or a relation cannot be stopped before it has given its next batch.
_WAIT_TO_STOP_SECONDS = 2


class Selection(NamedTuple):
    """The first rows of a query."""

    frame: pd.DataFrame
    has_more: bool
    is_number: list[bool]
    #: The query as it was checked, fit to be a subquery.
    sql: str
    #: Plain Python that leaves the same rows in `sql_result`.
    code: str
    #: What the model must know to read the rows rightly.
    note: str = ""


class Reader(ABC):
    """One tool call's way to the tables of a source.

    It is made on the calling thread. Every method but `interrupt` runs on one other thread.
    """

    dialect: str
    #: Whether the tables were found in a database, and not each named by the user.
    is_database = True
    #: What a cast calls a floating-point number.
    double = "DOUBLE PRECISION"

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Also called after an `open` that failed."""

    @abstractmethod
    def interrupt(self) -> None: ...

    @abstractmethod
    def explained(self, error: Exception) -> Exception:
        """The error in words that a model can act on, and with no secret."""

    @abstractmethod
    def tables(self) -> list[str]: ...

    @abstractmethod
    def columns(self, table: str) -> dict[str, str]:
        """Each column's type, in a word."""

    def left_out(self, table: str) -> dict[str, str]:
        """The columns that SQL would misread, each with what it holds. Ask after `columns`."""
        return {}

    @abstractmethod
    def written(self, table: str) -> str:
        """A table's name as a query must write it."""

    @abstractmethod
    def heading(self, table: str) -> str:
        """A table's name, columns and types, as a query must write them. It holds no data."""

    @abstractmethod
    def select(self, sql: str, max_rows: int) -> Selection: ...

    @abstractmethod
    def profile(self, columns: dict[str, dict[str, str]]) -> tuple[list[tuple[object, ...]], str]:
        """A row of the summary for each table's columns, and code that leaves them in `summary`."""


def work_in(reader: Reader, work: Callable[[Reader], T], close: Callable[[], None]) -> T:
    try:
        reader.open()
        return work(reader)
    except Exception as error:
        failure = reader.explained(error)
    finally:
        close()
    raise failure  # Outside the handler, so that the driver's own error is not attached.


async def work_on_thread(reader: Reader, work: Callable[[Reader], T]) -> T:
    """Cancelling interrupts the reader's queries."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()
    closing, closed = threading.Lock(), threading.Event()

    def close() -> None:
        with closing:
            closed.set()
        reader.close()

    def run() -> None:
        try:
            outcome.set_result(work_in(reader, work, close))
        except BaseException as error:
            outcome.set_exception(error)

    def interrupt() -> None:
        # Again and again, because an interrupt that comes between two queries is lost.
        while not closed.is_set():
            with closing:
                if not closed.is_set():
                    reader.interrupt()
            closed.wait(_INTERRUPT_EVERY_SECONDS)

    worker = threading.Thread(target=run, name="cascade-sql", daemon=True)
    worker.start()
    waiting = asyncio.wrap_future(outcome)
    try:
        return await asyncio.shield(waiting)
    except asyncio.CancelledError:
        threading.Thread(target=interrupt, name="cascade-sql-stop", daemon=True).start()
        waiting.add_done_callback(lambda done: done.exception())
        await asyncio.wait([waiting], timeout=_WAIT_TO_STOP_SECONDS)
        raise
    finally:
        if outcome.done():  # Python aborts if it exits while a thread frees DuckDB's objects.
            worker.join()
