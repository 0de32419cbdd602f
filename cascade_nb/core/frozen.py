"""Copying the frozen dataclasses that every step of a run makes."""

from typing import Any, TypeVar

T = TypeVar("T")


def altered(original: T, /, **changes: Any) -> T:
    """As `dataclasses.replace`, in a quarter of the time. The class must have a `__post_init__`."""
    kind: Any = type(original)
    copy = object.__new__(kind)
    fields = {name: getattr(original, name) for name in kind.__dataclass_fields__}
    vars(copy).update(fields, **changes)
    copy.__post_init__()
    return copy  # type: ignore[no-any-return]
