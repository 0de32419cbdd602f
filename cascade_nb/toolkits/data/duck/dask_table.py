"""A Dask DataFrame, of which only the columns in use are fetched, a partition at a time."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from cascade_nb.exceptions import ToolConfigurationError
from cascade_nb.toolkits.data.code import literal, literals, variable
from cascade_nb.toolkits.data.duck.arrow_table import StreamedTable


class DaskTable(StreamedTable):
    def __init__(self, name: str, value: Any) -> None:
        self._frame, self._code = value, variable(name)
        if value.ndim == 1:
            label = "value" if value.name is None else str(value.name)
            self._frame = value.to_frame(label)
            self._code += f".to_frame({literal(label)})"
        if not all(isinstance(label, str) for label in self._frame.columns):
            self._frame = self._frame.rename(columns=str)
            self._code += ".rename(columns=str)"
        if self._frame.columns.has_duplicates:
            raise ToolConfigurationError(f"{name!r} has two columns of one name. Rename one.")
        empty, left_out = self._frame._meta, {}
        self._known = {c for c in empty.select_dtypes("category") if self._frame[c].cat.known}
        types = {}
        for label in empty.columns:
            try:
                types[label] = self._type_of(label, empty[label])
            except (pa.ArrowException, TypeError):
                left_out[label] = str(empty[label].dtype)
        empty = empty.drop(columns=list(left_out))
        is_row_number = empty.index.names == [None] and empty.index.dtype.kind in "iu"
        self._has_index = not (is_row_number or empty.index.name in types)
        schema = pa.Schema.from_pandas(empty, preserve_index=self._has_index)
        fields = [field.with_type(types.get(field.name, field.type)) for field in schema]
        super().__init__(name, pa.schema(fields, schema.metadata), left_out)

    def _type_of(self, label: str, empty: "pd.Series[Any]") -> pa.DataType:
        """Dask knows a column's dtype, but not what objects it holds, nor all categories."""
        if isinstance(empty.dtype, pd.CategoricalDtype) and label not in self._known:
            if empty.cat.ordered:
                raise TypeError("The order of the categories is not known.")
            empty = empty.astype(object)
        if empty.dtype != object:
            return pa.array(empty).type
        import dask

        # The type is worked out on the cluster, from the first partition that has a value.
        for part in self._frame[label].dropna().astype(object).to_delayed():
            kind = dask.delayed(pa.array)(part).type.compute()  # type: ignore[attr-defined]
            if pa.types.is_decimal(kind):  # Later partitions may have more digits.
                return pa.decimal128(38, kind.scale)
            if not pa.types.is_null(kind):
                return kind
        return pa.string()

    def _chosen(self, columns: list[str]) -> list[str]:
        return [column for column in columns if column in self._frame.columns]

    def read(self, columns: list[str]) -> Any:
        schema = pa.schema([self.schema.field(column) for column in columns])

        def batches() -> Iterator[pa.RecordBatch]:
            for delayed in self._frame[self._chosen(columns)].to_delayed():
                part = pa.Table.from_pandas(delayed.compute(), preserve_index=self._has_index)
                # This cast is checked, so a partition that belies its dtypes is an error.
                yield from part.select(columns).cast(schema).to_batches()

        return pa.RecordBatchReader.from_batches(schema, batches())

    def code(self, columns: list[str] | None) -> str:
        chosen = f"[{literals(self._chosen(columns))}]" if columns else ""
        frame = f"{self._code}{chosen}.compute()"
        table = f"pa.Table.from_pandas({frame}, preserve_index={self._has_index})"
        return f"{table}.select({literals(columns)})" if columns else table

    def categories(self, column: str) -> list[list[Any]]:
        return [list(self._frame._meta[column].cat.categories)] if column in self._known else []
