"""Polars frames, Arrow tables and DuckDB relations, read a batch at a time."""

import functools
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any

import duckdb
import pyarrow as pa

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.code import literal, literals, variable
from cascade_nb.toolkits.data.duck.arrow_columns import (
    LARGE_ROWS,
    Layout,
    labels_of,
    zones_of,
)
from cascade_nb.toolkits.data.duck.reader import written
from cascade_nb.toolkits.data.duck.syntax import Connection, Relation
from cascade_nb.toolkits.data.duck.table import Table, unique_name
from cascade_nb.values.frames import frame_of

BATCH_ROWS = 122_880
_COARSE = (pa.duration("s"), pa.duration("ms"))
_TO_MICROSECONDS = (
    '(lambda t: t.cast(pa.schema(f.with_type(pa.duration("us")) if pa.types.is_duration(f.type) '
    "else f for f in t.schema), safe=False))"
)


class _Stream:
    """DuckDB asks for a new stream at each scan, and filters it by its own rules, not Arrow's."""

    def __init__(self, schema: pa.Schema, read: Callable[[], Any]) -> None:
        self._schema, self._read = schema, read
        self._fine = pa.schema(
            field.with_type(pa.duration("us")) if field.type in _COARSE else field
            for field in schema
        )

    def __arrow_c_schema__(self) -> Any:
        return self._fine.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        batches = self._read()
        if _has_coarse_durations(self._schema):
            batches = pa.RecordBatchReader.from_stream(batches).cast(self._fine)
        return batches.__arrow_c_stream__()


def _has_coarse_durations(fields: Iterable[pa.Field]) -> bool:
    """DuckDB overflows when it brings a duration that pandas marked as missing to microseconds."""
    return any(field.type in _COARSE for field in fields)


class StreamedTable(Table):
    is_streamed = True

    def __init__(
        self, name: str, schema: pa.Schema, left_out: dict[str, str] | None = None
    ) -> None:
        if not schema.names:
            raise ToolConfigurationError(f"{name!r} has no columns, so there is nothing to query.")
        taken: set[str] = set()
        if twins := [one for one in schema.names if unique_name(one, taken) != one]:
            raise ToolConfigurationError(
                f"{name!r} has a column {twins[0]!r} that SQL cannot tell from another, since it "
                "ignores case, or that has no name. Rename it."
            )
        self.schema, self.zones, self._layout = (
            schema,
            zones_of(schema),
            Layout(schema, functools.cache(self.categories)),
        )
        self.left_out = (left_out or {}) | self._layout.left_out

    @abstractmethod
    def read(self, columns: list[str]) -> Any:
        """These columns, as anything that gives an Arrow stream."""

    @abstractmethod
    def code(self, columns: list[str] | None) -> str: ...

    @abstractmethod
    def categories(self, column: str) -> list[list[Any]]: ...

    def scan(self, connection: Connection, names: Collection[str] | None) -> tuple[Relation, str]:
        readable = [field for field in self.schema if field.name not in self.left_out]
        if not readable:
            raise ValueError(f"SQL can read none of its columns: {', '.join(self.left_out)}.")
        fields = [field for field in readable if names is None or field.name.lower() in names]
        if any(name.startswith("row_label") for name in names or ()):  # Stored under another name.
            fields = readable
        fields = fields or readable[:1]
        try:
            relation = self._bound(connection, fields)
        except duckdb.Error:
            if not self.leave_out(
                {f.name: f.type for f in fields},
                lambda name: self._bound(connection, [self.schema.field(name)]),
            ):
                raise
            return self.scan(connection, names)
        chosen = [field.name for field in fields]
        is_part = self.left_out or len(chosen) < len(self.schema)
        code = self.code(chosen if is_part else None)
        code = (
            f"from_arrow({_TO_MICROSECONDS}({code}))"
            if _has_coarse_durations(fields)
            else f"from_arrow({code})"
        )
        columns = self._layout.select_list(relation, chosen, ())
        if columns == "*":
            return relation, code
        return relation.select(columns), f"{code}.select({literal(columns)})"

    def _bound(self, connection: Connection, fields: list[pa.Field]) -> Relation:
        schema = pa.schema(fields)
        return connection.from_arrow(_Stream(schema, lambda: self.read(schema.names)))


class ArrowTable(StreamedTable):
    """A table, a record batch or a dataset."""

    def __init__(self, name: str, value: Any) -> None:
        import pyarrow.dataset

        is_dataset = isinstance(value, pyarrow.dataset.Dataset)
        self._value, self._is_dataset, self._name = value, is_dataset, name
        super().__init__(name, value.schema)

    def is_large(self) -> bool:
        return not self._is_dataset and len(self._value) > LARGE_ROWS

    def read(self, columns: list[str]) -> Any:
        if self._is_dataset:
            return self._value.scanner(columns=columns, fragment_readahead=1).to_reader()
        return pa.table(self._value.select(columns)).to_reader(BATCH_ROWS)

    def code(self, columns: list[str] | None) -> str:
        if self._is_dataset and (columns or _has_coarse_durations(self.schema)):
            return (
                f"{variable(self._name)}.to_table(columns={literals(columns or self.schema.names)})"
            )
        return variable(self._name) + (f".select({literals(columns)})" if columns else "")

    def categories(self, column: str) -> list[list[Any]]:
        if not self._is_dataset:
            return labels_of(pa.table(self._value)[column].chunks)
        parts, schema = self._value.get_fragments(), self._value.schema
        firsts = (part.scanner(schema=schema, columns=[column]).head(1) for part in parts)
        return labels_of([chunk for first in firsts for chunk in first[column].chunks])


class PolarsTable(StreamedTable):
    """DuckDB by itself would collect a lazy frame whole."""

    def __init__(self, name: str, value: Any) -> None:
        import polars

        self._frame, self._code = frame_of(value), variable(name)
        if self._frame is not value:
            self._code += f".to_frame({literal(self._frame.columns[0])})"
        self._is_lazy = isinstance(value, polars.LazyFrame)
        try:
            self._dtypes = self._frame.collect_schema()
        except (polars.exceptions.PolarsError, OSError) as error:
            raise ToolConfigurationError(f"{name!r} cannot be read: {error}") from None
        # Arrow has no type for these.
        left_out = {
            column: str(dtype)
            for column, dtype in self._dtypes.items()
            if re.search(r"^Object$|Int128", str(dtype))
        }
        stand_ins = dict.fromkeys(left_out, polars.Null)
        super().__init__(name, pa.schema(polars.Schema({**self._dtypes, **stand_ins})), left_out)

    def is_large(self) -> bool:
        return not self._is_lazy and len(self._frame) > LARGE_ROWS

    def read(self, columns: list[str]) -> Any:
        import polars

        # By position, since a name such as "^a$" would be taken for a pattern.
        chosen = polars.nth([self.schema.get_field_index(column) for column in columns])
        return self._frame.lazy().select(chosen).collect_batches(chunk_size=BATCH_ROWS)

    def code(self, columns: list[str] | None) -> str:
        chosen = f".select({literals(columns)})" if columns else ""
        return f"{self._code}{chosen}{'.collect()' * self._is_lazy}.to_arrow()"

    def categories(self, column: str) -> list[list[Any]]:
        return [list(self._dtypes[column].categories)]


class RelationTable(StreamedTable):
    """Its own connection computes it, since no other can."""

    is_borrowed = True

    def __init__(self, name: str, relation: Relation) -> None:
        self._relation, self._name = relation, name
        kinds = zip(relation.columns, relation.types, strict=True)
        self._enums = {column: kind.children[0][1] for column, kind in kinds if kind.id == "enum"}
        empty = relation.limit(0).to_arrow_table().schema
        super().__init__(name, pa.schema(map(self._ordered, empty)))

    def _ordered(self, field: pa.Field) -> pa.Field:
        if field.name not in self._enums:
            return field
        return field.with_type(pa.dictionary(field.type.index_type, field.type.value_type, True))

    def read(self, columns: list[str]) -> Any:
        chosen = self._relation.select(", ".join(map(written, columns)))
        return chosen.to_arrow_table() if self.is_held else chosen.to_arrow_reader(BATCH_ROWS)

    def code(self, columns: list[str] | None) -> str:
        chosen = f".select({literal(', '.join(map(written, columns)))})" if columns else ""
        return f"{variable(self._name)}{chosen}.to_arrow_table()"

    def categories(self, column: str) -> list[list[Any]]:
        return [list(self._enums[column])]  # type: ignore[arg-type]
