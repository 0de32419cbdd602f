"""A batch's table: each row's prompt going in, and the frame of answers coming out."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.values.prompt import Prompt, PromptValues
from cascade_nb.values.template import MissingValue, fill, names_in, unknown_name

if TYPE_CHECKING:
    import pandas as pd

FIXED_COLUMNS = ("status", "cost", "error")
# A prompt that none of so many rows can fill is a mistake, and not a matter of bad rows.
_ROWS_TRIED = 100


class Outcome(NamedTuple):
    status: str
    output: Any = None
    cost: float | None = 0.0
    error: str | None = None


class _Row(Mapping[Any, Any]):
    """One row, read from the columns so that each value keeps its column's type."""

    def __init__(self, columns: dict[Any, Any], position: int) -> None:
        self._columns, self._position = columns, position

    def __getitem__(self, name: Any) -> Any:
        return self._columns[name][self._position]

    def __getattribute__(self, name: str) -> Any:
        # A column comes before a method, so that `row.items` is the column of that name.
        is_column = name in object.__getattribute__(self, "_columns")
        return self[name] if is_column else object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        return list(map(str, self._columns))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class Rows:
    def __init__(self, rows: Any, sample: int | None) -> None:
        try:
            import pandas as pd
        except ImportError:
            raise WorkflowConfigurationError("map needs pandas: pip install pandas") from None
        self._pd = pd
        frame = self._as_frame(rows)
        if not frame.columns.is_unique:
            name = frame.columns[frame.columns.duplicated()][0]
            raise WorkflowConfigurationError(f"Two columns are named {name!r}. Rename one.")
        self.total = len(frame)
        if sample is not None and sample < self.total:
            frame = frame.iloc[[step * self.total // sample for step in range(sample)]]
        self._index = frame.index
        self._columns = {name: column.array for name, column in frame.items()}
        for level, name in enumerate(frame.index.names):
            if name is not None:
                self._columns.setdefault(name, frame.index.get_level_values(level).array)

    def _as_frame(self, rows: Any) -> Any:
        pd = self._pd
        if isinstance(rows, pd.DataFrame | pd.Series):
            return pd.DataFrame(rows)
        is_list = hasattr(rows, "__iter__") and not isinstance(rows, str | Mapping)
        records: list[Any] = list(rows) if is_list else [None]
        if not all(isinstance(record, Mapping) for record in records):
            raise WorkflowConfigurationError(
                f"map takes a pandas DataFrame or a list of dicts, not this {type(rows).__name__}."
            )
        return pd.DataFrame(
            list(map(dict, records)), dtype=object
        )  # A gap must not turn 1 into 1.0.

    def __len__(self) -> int:
        return len(self._index)

    def check(self, template: str, variables: Mapping[str, Any]) -> None:
        if not isinstance(template, str) or not template.strip():
            raise WorkflowConfigurationError("The prompt is empty. Write one that uses {column}.")
        if not (len(self) or self._columns):
            return
        names, columns = names_in(template), list(map(str, self._columns))
        for name in names:
            if name not in self._columns and name != "row" and name not in variables:
                raise unknown_name(name, columns, "column or variable")
        if not any(name in self._columns or name == "row" for name in names):
            raise WorkflowConfigurationError(
                "The prompt uses no column, so every row would ask the same. Write {column} or "
                f'{{row["Column Name"]}}. The columns are: {", ".join(columns[:20])}.'
            )
        mistake = None
        for position in range(min(len(self), _ROWS_TRIED)):
            try:
                self.prompt(position, template, variables, limit=100)
                return
            except WorkflowConfigurationError as error:
                mistake = error
            except MissingValue:
                continue
        if mistake:
            raise mistake

    def prompt(
        self, position: int, template: str, variables: Mapping[str, Any], limit: int
    ) -> tuple[Prompt, bool]:
        """The prompt, and whether a value was cut. Raises `MissingValue` if the row lacks one."""
        values = PromptValues(limit)

        def show(value: Any) -> str:
            if self._pd.api.types.is_scalar(value) and self._pd.isna(value):
                raise MissingValue
            return values.show(value)

        row = _Row(self._columns, position)
        maps: list[Any] = [row, {"row": row}, variables]
        return values.prompt(fill(template, ChainMap(*maps), show)), bool(values.portions)

    def frame(self, outcomes: list[Outcome], output_type: Any) -> "pd.DataFrame":
        columns: dict[str, Any] = {}
        fields = getattr(output_type, "model_fields", {})
        if fields and set(fields) != {"root"}:
            for field in fields:
                name = field
                while name in FIXED_COLUMNS or (name != field and name in fields):
                    name = f"output_{name}"
                values = [getattr(outcome.output, field, None) for outcome in outcomes]
                columns[name] = self._column(values)
        else:
            columns["output"] = self._column([outcome.output for outcome in outcomes])
        columns["status"] = self._column([outcome.status for outcome in outcomes])
        columns["cost"] = self._pd.Series([outcome.cost for outcome in outcomes], dtype=float)
        columns["error"] = self._pd.Series([outcome.error for outcome in outcomes], dtype=object)
        return self._pd.DataFrame(columns).set_axis(self._index)

    def _column(self, values: list[Any]) -> Any:
        column = self._pd.Series(values, dtype=object)
        kinds = set(map(type, values))
        if kinds in ({int, type(None)}, {bool, type(None)}):
            return column.convert_dtypes()  # Nullable, so a row without an answer makes no floats.
        return column if kinds == {str, type(None)} else column.infer_objects()
