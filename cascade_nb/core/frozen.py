"""Copying the frozen dataclasses that every step of a run makes."""

from typing import Any, TypeVar

T = TypeVar("T")


def altered(original: T, /, **changes: Any) -> T:
    """As `dataclasses.replace`, but much faster. The class must have a `__post_init__`."""
    kind: Any = type(original)
    copy = object.__new__(kind)
    fields, names = vars(original), kind.__dataclass_fields__.keys()
    if fields.keys() != names:  # What was cached for the original may not hold for the copy.
        fields = {name: getattr(original, name) for name in names}
    vars(copy).update(fields, **changes)
    copy.__post_init__()
    return copy  # type: ignore[no-any-return]
