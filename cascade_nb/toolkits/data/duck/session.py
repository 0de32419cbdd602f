"""What every DuckDB source shares: results of bounded size with exact numbers, and plain errors."""

import functools
import re
from abc import abstractmethod
from decimal import Decimal

import duckdb
import pandas as pd

from cascade_nb.core.text import cut_middle, one_line
from cascade_nb.toolkits.data.code import literal, profile_code, program
from cascade_nb.toolkits.data.duck.check import checked_select
from cascade_nb.toolkits.data.duck.profile import describe_column
from cascade_nb.toolkits.data.duck.steady import steadied
from cascade_nb.toolkits.data.duck.syntax import Connection, Node, Relation, quoted
from cascade_nb.toolkits.data.session import MAX_CELL_CHARS, MAX_CELLS, Selection, Session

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


class DuckSession(Session):
    dialect = "DuckDB"
    connection: Connection
    #: What the user's code calls the connection.
    variable: str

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
        names, kinds = relation.columns, [str(kind.id) for kind in relation.types]
        steady = steadied(self.connection, sql, query, len(names)) if self.is_large() else None
        if steady:
            self.use_threads()
            relation = self.connection.sql(f"{steady}\n")
        max_rows = min(max_rows, MAX_CELLS // len(names))
        frame = _fetch(relation.limit(max_rows + 1), names, kinds)
        has_more = len(frame) > max_rows
        source = steady or sql
        code = f"{self.variable}.sql({literal(source + chr(10) * ('--' in source))})"
        code += f".limit({max_rows})" * has_more
        code = program(self.setup_code(), _fetch_code(code, relation, frame))
        is_number = [kind in _NUMBER_TYPES for kind in kinds]
        return Selection(frame.iloc[:max_rows], has_more, is_number, sql, code)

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


def _fetch(relation: Relation, names: list[str], kinds: list[str]) -> pd.DataFrame:
    columns = (
        f"{_bounded(f'#{position}', kind)} AS {quoted(name)}"
        for position, (name, kind) in enumerate(zip(names, kinds, strict=True), 1)
    )
    frame: pd.DataFrame = relation.project(", ".join(columns)).df()
    for name, kind in zip(frame.columns, kinds, strict=True):
        if exact := _EXACT.get(kind):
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


def _fetch_code(source: str, relation: Relation, frame: pd.DataFrame) -> str:
    """Code for the values that `_fetch` gave, with a cast only where `.df()` would differ."""
    columns, conversions = [], []
    is_renamed = relation.columns != list(frame.columns)
    for position, (name, kind) in enumerate(zip(frame.columns, relation.types, strict=True), 1):
        column = f"#{position}" if is_renamed else written(name)
        if kind.id in _EXACT and frame[name].dtype != object:
            column += "::BIGINT"
        elif not (_is_native(kind.id) or kind.id == "varchar"):
            column += "::VARCHAR"
            if exact := _EXACT.get(kind.id):
                target = f"sql_result[{literal(name)}]"
                convert = f'map({exact.__name__}, na_action="ignore")'
                conversions.append(f"{target} = {target}.astype(object).{convert}")
        columns.append(column if column == written(name) else f"{column} AS {written(name)}")
    if columns != list(map(written, frame.columns)):
        source += f".select({literal(', '.join(columns))})"
    has_decimal = any(kind.id == "decimal" for kind in relation.types)
    return program(
        "from decimal import Decimal" * has_decimal, f"sql_result = {source}.df()", *conversions
    )
