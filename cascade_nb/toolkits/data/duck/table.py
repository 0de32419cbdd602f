"""A table of the private database, and the SQL that makes its columns behave as in pandas."""

from abc import ABC, abstractmethod
from collections.abc import Collection

from cascade_nb.toolkits.data.duck.syntax import Connection, Relation


class Table(ABC):
    #: Of its columns of times.
    zones: set[str]
    #: Files that the database must be allowed to read.
    files: Collection[str] = ()
    #: Whether it can be read by only one scan at a time, through the user's connection.
    is_borrowed = False
    #: Set when a query has more such scans, so that each is read whole before the next.
    is_held = False
    #: Whether every column that is scanned is computed, even if the query does not use it.
    is_streamed = False

    def is_large(self) -> bool:
        return False

    @abstractmethod
    def scan(self, connection: Connection, names: Collection[str] | None) -> tuple[Relation, str]:
        """The table with at least the columns of these lower-case names, and the code for it."""


def unique_name(label: object, taken: set[str]) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    name = base = "_".join(filter(None, map(str, parts))) or "unnamed"
    number = 1
    while name.lower() in taken:  # SQL ignores case.
        number += 1
        name = f"{base}_{number}"
    taken.add(name.lower())
    return name


def in_days(microseconds: str) -> str:
    """An interval of days and a time of day, which is how pandas counts."""
    return f"make_timestamp({microseconds}) - make_timestamp(0)"
