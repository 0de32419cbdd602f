"""Polars frames, Arrow tables and DuckDB relations, read a batch at a time."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.code import literal, literals, variable
from cascade_nb.toolkits.data.duck.arrow_columns import (
    LARGE_ROWS,
    Layout,
    labels_of,
    zones_of,
)
from cascade_nb.toolkits.data.duck.session import written
from cascade_nb.toolkits.data.duck.syntax import Connection, Relation
from cascade_nb.toolkits.data.duck.table import Table, unique_name
from cascade_nb.values.frames import frame_of

BATCH_ROWS = 122_880


class _Stream:
    """DuckDB asks for a new stream at each scan, and filters it by its own rules, not Arrow's."""

    def __init__(self, schema: pa.Schema, read: Callable[[], Any]) -> None:
        self._schema, self._read = schema, read

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self._read().__arrow_c_stream__()


class StreamedTable(Table):
    is_streamed = True

    def __init__(self, name: str, schema: pa.Schema) -> None:
        if not schema.names:
            raise ToolConfigurationError(f"{name!r} has no columns, so there is nothing to query.")
        taken: set[str] = set()
        if twins := [one for one in schema.names if unique_name(one, taken) != one]:
            raise ToolConfigurationError(
                f"{name!r} has a column {twins[0]!r} that SQL cannot tell from another, since it "
                "ignores case, or that has no name. Rename it."
            )
        self.schema, self.zones, self._layout = schema, zones_of(schema), Layout(schema)

    @abstractmethod
    def read(self, columns: list[str]) -> Any:
        """These columns, as anything that gives an Arrow stream."""

    @abstractmethod
    def code(self, columns: list[str] | None) -> str: ...

    @abstractmethod
    def categories(self, column: str) -> list[str]: ...

    def scan(self, connection: Connection, names: Collection[str] | None) -> tuple[Relation, str]:
        fields = [field for field in self.schema if names is None or field.name.lower() in names]
        if any(name.startswith("row_label") for name in names or ()):  # Stored under another name.
            fields = list(self.schema)
        schema = pa.schema(fields or [self.schema[0]])
        relation = connection.from_arrow(_Stream(schema, lambda: self.read(schema.names)))
        code = self.code(schema.names if len(schema) < len(self.schema) else None)
        return self._layout.as_in_pandas(relation, f"from_arrow({code})", self.categories)


class ArrowTable(StreamedTable):
    """A table, a record batch or a dataset."""

    def __init__(self, name: str, value: Any) -> None:
        import pyarrow.dataset

        super().__init__(name, value.schema)
        is_dataset = isinstance(value, pyarrow.dataset.Dataset)
        self._value, self._is_dataset, self._name = value, is_dataset, name

    def is_large(self) -> bool:
        return not self._is_dataset and len(self._value) > LARGE_ROWS

    def read(self, columns: list[str]) -> Any:
        if self._is_dataset:
            return self._value.scanner(columns=columns, fragment_readahead=1).to_reader()
        return pa.table(self._value.select(columns)).to_reader(BATCH_ROWS)

    def code(self, columns: list[str] | None) -> str:
        return variable(self._name)

    def categories(self, column: str) -> list[str]:
        rows = self._value.head(1, columns=[column]) if self._is_dataset else pa.table(self._value)
        return labels_of(rows[column].chunks)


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
        for column, dtype in self._dtypes.items():
            if dtype in (polars.Object, polars.Int128):
                raise ToolConfigurationError(
                    f"Column {column!r} of {name!r} is {dtype}, which DuckDB cannot read. "
                    "Cast it or drop it."
                )
        super().__init__(name, pa.schema(self._dtypes))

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

    def categories(self, column: str) -> list[str]:
        return list(self._dtypes[column].categories)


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

    def categories(self, column: str) -> list[str]:
        return list(self._enums[column])  # type: ignore[arg-type]
