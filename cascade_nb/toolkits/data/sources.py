"""Which kind of reader serves the values given to `data_tools`."""

from collections.abc import Callable, Mapping

import duckdb

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.duck.borrowed import BorrowedConnection
from cascade_nb.toolkits.data.duck.private import PrivateDatabase
from cascade_nb.toolkits.data.reader import Reader
from cascade_nb.toolkits.extras import require
from cascade_nb.values.libraries import is_instance


class Sources:
    def __init__(self, values: Mapping[str, object]) -> None:
        if not values:
            raise ToolConfigurationError("data_tools needs a frame, as in data_tools(sales=df).")
        if len({name.lower() for name in values}) < len(values):
            raise ToolConfigurationError(
                "SQL ignores case. Give the frames names that differ in more."
            )
        self._values = dict(sorted(values.items()))
        self._engine = None
        for name, value in self._values.items():
            is_engine = is_instance(value, "sqlalchemy", "Engine")
            if len(values) > 1 and (is_engine or isinstance(value, duckdb.DuckDBPyConnection)):
                remedy = "pd.read_sql(...)" if is_engine else f'{name}.table("...")'
                raise ToolConfigurationError(
                    f"{name!r} is a whole database, whose queries cannot reach other sources. "
                    f"Give it alone, or give one of its tables: {remedy}."
                )
            if is_engine:
                require("data_tools on an engine", "sql", "sqlglot")
                from cascade_nb.toolkits.data.sql.connections import connections_of

                self._engine = connections_of(value)
        #: Whether a reader must be made on the thread that started the run.
        self.needs_caller = bool(self._engine and self._engine.needs_caller)
        #: Whether the source itself refuses to be changed, whatever a query says.
        self.is_read_only = not self._engine or self._engine.is_read_only

    def replacing(self, stand_in: Callable[[str, object], object]) -> "Sources":
        """These sources with what `stand_in` gives for each. It is `self` if none differs."""
        values = {name: stand_in(name, value) for name, value in self._values.items()}
        is_same = all(values[name] is value for name, value in self._values.items())
        return self if is_same else Sources(values)

    def reader(self, seconds: float | None = None) -> Reader:
        """A reader on the values as they are now, for work that may take `seconds`."""
        name, first = next(iter(self._values.items()))
        if self._engine:
            from cascade_nb.toolkits.data.sql.reader import SqlReader

            return SqlReader(name, self._engine, seconds)
        if isinstance(first, duckdb.DuckDBPyConnection):
            return BorrowedConnection(name, first)
        return PrivateDatabase(self._values)
