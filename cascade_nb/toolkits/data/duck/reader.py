"""What every DuckDB source shares: results of bounded size with exact numbers, and plain errors."""

import functools
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import duckdb
import pandas as pd

from cascade_nb.core.text import cut_middle, one_line
from cascade_nb.toolkits.data.code import literal, profile_code, program
from cascade_nb.toolkits.data.duck.as_pandas import as_pandas
from cascade_nb.toolkits.data.duck.check import checked_select
from cascade_nb.toolkits.data.duck.profile import describe_column
from cascade_nb.toolkits.data.duck.steady import steadied
from cascade_nb.toolkits.data.duck.syntax import (
    Connection,
    Node,
    Relation,
    quoted,
    tables_read,
    unparse,
)
from cascade_nb.toolkits.data.reader import MAX_CELL_CHARS, MAX_CELLS, Reader, Selection

MAX_COLUMNS_NAMED = 100
# pandas would get these as floats, and sum() of whole numbers is one of them.
_EXACT = {"hugeint": int, "uhugeint": int, "decimal": Decimal}
INTEGER_TYPES = {
    sign + size + "int" for sign in ("", "u") for size in ("tiny", "small", "big", "huge")
} | {"integer", "uinteger"}
_NUMBER_TYPES = INTEGER_TYPES | {"float", "double", "decimal"}
_PLAIN_TYPES = {
    **dict.fromkeys(INTEGER_TYPES, "int"),
    **dict.fromkeys(("varchar", "enum"), "text"),
    **dict.fromkeys(("timestamp_s", "timestamp_ms", "timestamp_ns"), "timestamp"),
    **dict.fromkeys(("timestamp with time zone", "timestamptz_ns"), "timestamptz"),
}


class DuckReader(Reader):
    dialect = "DuckDB"
    connection: Connection
    #: What the user's code calls the connection.
    variable: str
    #: The zone in use, if it is an offset such as +05:30, which DuckDB cannot hand to pandas.
    offset: str | None = None

    @abstractmethod
    def relation(self, table: str, column: str | None = None) -> Relation:
        """A table, for reading all of it or only `column`."""

    @abstractmethod
    def bind(self, sql: str, query: Node) -> Relation:
        """The checked query, once the tables that it names are ready and allowed."""

    @abstractmethod
    def is_large(self) -> bool:
        """Whether the tables in use are worth many threads."""

    @abstractmethod
    def use_threads(self) -> None: ...

    @abstractmethod
    def setup_code(self) -> str:
        """Code that makes the connection, with the tables in use."""

    def zones(self) -> dict[str, set[str]]:
        """The time zones of the columns that the bound query uses, where columns have their own."""
        return {}

    def use_zone(self, zone: str) -> None:
        """Only a reader whose columns have `zones` is asked for this."""

    def columns(self, table: str) -> dict[str, str]:
        relation = self.relation(table)
        kinds = (_PLAIN_TYPES.get(kind.id, kind.id) for kind in relation.types)
        return dict(zip(relation.columns, kinds, strict=True))

    def heading(self, table: str) -> str:
        columns = [f"{written(name)} {kind}" for name, kind in self.columns(table).items()]
        if rest := len(columns[MAX_COLUMNS_NAMED:]):
            listing = f"FROM (DESCRIBE {self.written(table)}) LIMIT 100 OFFSET {MAX_COLUMNS_NAMED}"
            columns[MAX_COLUMNS_NAMED:] = [f"and {rest:,} more, listed by: {listing}"]
        return f"{self.written(table)}({', '.join(columns)})"

    def select(self, sql: str, max_rows: int) -> Selection:
        sql, query = checked_select(self.connection, sql)
        relation = self.bind(f"{sql}\n", query)  # The line break ends a trailing comment.
        names = relation.columns
        changed = as_pandas(self.connection, query, lambda: self._has_own_order(query))
        source = unparse(self.connection, changed) if changed else sql
        if self.is_large() and (
            steady := steadied(self.connection, source, changed or query, len(names))
        ):
            self.use_threads()
            source = steady
        if source != sql:
            relation = self.connection.sql(f"{source}\n")
        kinds = [str(kind.id) for kind in relation.types]
        max_rows = min(max_rows, MAX_CELLS // len(names))

        def fetch() -> pd.DataFrame:
            return _fetch(relation.limit(max_rows + 1), names, kinds, self.offset)

        frame = self._in_any_zone(fetch)
        has_more = len(frame) > max_rows
        code = f"{self.variable}.sql({literal(source + chr(10) * ('--' in source))})"
        code += f".limit({max_rows})" * has_more
        code = program(self.setup_code(), _fetch_code(code, relation, frame, self.offset))
        is_number = [kind in _NUMBER_TYPES for kind in kinds]
        return Selection(frame.iloc[:max_rows], has_more, is_number, sql, code)

    def _has_own_order(self, query: Node) -> bool:
        """Whether a table of the query has categories that are not in alphabetical order."""
        tables = (".".join(map(quoted, path)) for path in set(tables_read(query)))
        kinds = (kind for table in tables for kind in self.connection.sql(f"FROM {table}").types)
        orders: Iterator[Any] = (kind.children[0][1] for kind in kinds if kind.id == "enum")
        return any(labels != sorted(labels) for labels in orders)

    def _in_any_zone(self, fetch: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The rows. With columns in several zones, they must be the same rows in each of those."""
        zones = self.zones()
        distinct = sorted(set().union(*zones.values()))
        if len(distinct) < 2:
            return fetch()
        answers = []
        for zone in [*distinct, "UTC"]:
            self.use_zone(zone)
            answers.append(fetch())
            for name in answers[-1].select_dtypes("datetimetz"):
                answers[-1][name] = answers[-1][name].dt.tz_convert("UTC")
            if not answers[-1].equals(answers[0]):
                listed = "; ".join(f"{name}: {', '.join(sorted(z))}" for name, z in zones.items())
                raise ValueError(
                    f"The answer depends on the time zone, and the columns differ in theirs "
                    f"({one_line(listed, 500)}). Before taking an hour or a day, or comparing "
                    f"with a date, write: (column AT TIME ZONE '{distinct[0]}')."
                )
        return answers[-1]

    def profile(self, columns: dict[str, dict[str, str]]) -> tuple[list[tuple[object, ...]], str]:
        rows, calls = [], []
        for table, kinds in columns.items():
            source = f"{self.variable}.sql({literal(f'FROM {self.written(table)}')})"
            for name, kind in kinds.items():
                relation = self.relation(table, name)
                if self.is_large():
                    self.use_threads()
                try:
                    rows.append(describe_column(relation, table, name, kind))
                except duckdb.OutOfMemoryException:
                    raise MemoryError(
                        f"{name!r} has too many distinct values to count. Name others in `columns`."
                    ) from None
                calls.append(", ".join([source, *map(literal, (table, name, kind))]))
        return rows, program(self.setup_code(), profile_code(describe_column, calls))

    def explained(self, error: Exception) -> Exception:
        if not isinstance(error, duckdb.Error):
            return error
        if isinstance(error, duckdb.PermissionException):
            return ValueError(f"SQL cannot reach files or the network. {self.names_hint()}")
        # The excerpt of the query that DuckDB appends would show our wrapping around it.
        text = cut_middle(str(error).partition("\n\nLINE ")[0].strip(), 1_000)
        if isinstance(error, duckdb.CatalogException) and "Table with name" in text:
            text = f"{text.splitlines()[0]} {self.names_hint()}"
        elif "'sum(INTERVAL)'" in text:
            text = "Durations cannot be summed. Sum their seconds: sum(epoch(column))."
        return ValueError(text)

    def names_hint(self) -> str:
        return f"The tables are: {one_line(', '.join(self.tables()), 2_000)}."


def written(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _reserved()
    return name if is_plain else quoted(name)


@functools.cache
def _reserved() -> set[str]:
    keywords = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category != 'unreserved'"
    with duckdb.connect(config={"threads": 1}) as connection:
        return {word for (word,) in connection.sql(keywords).fetchall()}


def _fetch(
    relation: Relation, names: list[str], kinds: list[str], offset: str | None
) -> pd.DataFrame:
    local = [kind for kind in kinds if offset and _PLAIN_TYPES.get(kind) == "timestamptz"]
    columns = (
        f"{_bounded(f'#{position}', kind)}{'::TIMESTAMP' * (kind in local)} AS {quoted(name)}"
        for position, (name, kind) in enumerate(zip(names, kinds, strict=True), 1)
    )
    frame: pd.DataFrame = relation.project(", ".join(columns)).df()
    for name, kind in zip(frame.columns, kinds, strict=True):
        if kind in local:
            frame[name] = frame[name].dt.tz_localize(offset)
        elif exact := _EXACT.get(kind):
            values = [None if pd.isna(text) else exact(text) for text in frame[name]]
            fits = exact is int and all(abs(value or 0) < 2**63 for value in values)
            whole = "Int64" if None in values else "int64"
            frame[name] = pd.Series(values, dtype=whole if fits else object)
    return frame


def _is_native(kind: str) -> bool:
    """Whether pandas gets it as it is. It would make every month of an interval 30 days."""
    is_kept = kind in _NUMBER_TYPES or kind.startswith(("time", "date", "boolean", "enum"))
    return is_kept and kind not in _EXACT


def _bounded(column: str, kind: str) -> str:
    if _is_native(kind):
        return column
    text = f"CAST({column} AS VARCHAR)"
    if kind in _EXACT:
        return text
    return (
        f"CASE WHEN length({text}) > {MAX_CELL_CHARS} THEN left({text}, {MAX_CELL_CHARS}) || "
        f"' [... cut from ' || length({text}) || ' characters]' ELSE {text} END"
    )


def _fetch_code(source: str, relation: Relation, frame: pd.DataFrame, offset: str | None) -> str:
    """Code for the values that `_fetch` gave, with a cast only where `.df()` would differ."""
    columns, conversions = [], []
    is_renamed = relation.columns != list(frame.columns)
    for position, (name, kind) in enumerate(zip(frame.columns, relation.types, strict=True), 1):
        column = f"#{position}" if is_renamed else written(name)
        target = f"sql_result[{literal(name)}]"
        if offset and _PLAIN_TYPES.get(kind.id) == "timestamptz":
            column += "::TIMESTAMP"
            conversions.append(f"{target} = {target}.dt.tz_localize({literal(offset)})")
        elif kind.id in _EXACT and frame[name].dtype != object:
            column += "::BIGINT"
        elif not (_is_native(kind.id) or kind.id == "varchar"):
            column += "::VARCHAR"
            if exact := _EXACT.get(kind.id):
                convert = f'map({exact.__name__}, na_action="ignore")'
                conversions.append(f"{target} = {target}.astype(object).{convert}")
        columns.append(column if column == written(name) else f"{column} AS {written(name)}")
    if columns != list(map(written, frame.columns)):
        source += f".select({literal(', '.join(columns))})"
    has_decimal = any(kind.id == "decimal" for kind in relation.types)
    return program(
        "from decimal import Decimal" * has_decimal, f"sql_result = {source}.df()", *conversions
    )
