"""What a model is told of the user's variables: types and columns, and never a value."""

from collections.abc import Mapping
from typing import Any

from cascade_nb.core.text import one_line
from cascade_nb.values.render import is_instance

MOST_COLUMNS = 100
_OF_THE_SHELL = frozenset({"In", "Out", "exit", "quit", "get_ipython", "open"})


def users_variables(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in list(namespace.items())
        if not (name.startswith("_") or name in _OF_THE_SHELL)
    }


def is_table(value: object) -> bool:
    return (
        is_instance(value, "pandas", "DataFrame")
        or is_instance(value, "polars", "DataFrame", "LazyFrame")
        or is_instance(value, "pyarrow", "Table")
    )


def describe_variable(name: str, value: Any) -> str:
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if is_instance(value, "types", "ModuleType"):
        return f"{name}: the module {value.__name__}"
    text = f"{name}: {'' if library in ('builtins', '__main__') else f'{library} '}{kind.__name__}"
    if is_instance(value, "pandas", "Series") or is_instance(value, "numpy", "ndarray"):
        return f"{text} of {_plain_dtype(value.dtype)}"
    if not is_table(value):
        return text
    columns = [f"{one_line(repr(label), 80)} {dtype}" for label, dtype in _columns(value)]
    if rest := len(columns[MOST_COLUMNS:]):
        columns[MOST_COLUMNS:] = [f"and {rest:,} more"]
    levels = [repr(level) for level in value.index.names if level] if library == "pandas" else []
    index = f"; indexed by {', '.join(levels)}" if levels else ""
    return f"{text} with columns {', '.join(columns)}{index}"


def _columns(table: Any) -> list[tuple[Any, str]]:
    if is_instance(table, "pandas", "DataFrame"):
        return [(label, _plain_dtype(dtype)) for label, dtype in table.dtypes.items()]
    import narwhals

    # The name alone, since an enum's full type lists its values.
    schema = narwhals.from_native(table).collect_schema()
    return [(label, type(dtype).__name__) for label, dtype in schema.items()]


def _plain_dtype(dtype: Any) -> str:
    """Alike on pandas 2 and 3, so that a recording replays on both."""
    if dtype.kind in "Mm":
        return "datetime" if dtype.kind == "M" else "timedelta"
    return "text" if str(dtype) in ("object", "str", "string") else str(dtype)
