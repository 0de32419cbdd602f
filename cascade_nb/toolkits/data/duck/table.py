"""A table of the private database, and the SQL that makes its columns behave as in pandas."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping

import duckdb

from cascade_nb.toolkits.data.duck.syntax import Connection, Relation


class Table(ABC):
    #: The time zones in each column that has any, by the column's name in lower case.
    zones: dict[str, set[str]]
    #: The columns that SQL would misread, each with what it holds. A scan may add to them.
    left_out: dict[str, str]
    #: Files that the database must be allowed to read.
    files: Collection[str] = ()
    #: Whether it can be read by only one scan at a time, through the user's connection.
    is_borrowed = False
    #: Set when a query has more such scans, so that each is read whole before the next.
    is_held = False
    #: Whether every column that is scanned is computed, even if the query does not use it.
    is_streamed = False

    def leave_out(self, types: Mapping[str, object], bind: Callable[[str], object]) -> bool:
        """Finds the columns that DuckDB refuses, and says whether there are any."""
        for name, kind in types.items():
            try:
                bind(name)
            except duckdb.Error:
                self.left_out[name] = str(kind)
        return bool(self.left_out.keys() & types)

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
