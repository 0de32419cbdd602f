"""Checks on the settings that users give."""

import math
from typing import Any

from cascade_nb.exceptions import WorkflowConfigurationError


def is_number(value: object, minimum: float = 0) -> bool:
    """Whether `value` is a finite number, not a bool, and at least `minimum`."""
    if isinstance(value, bool | str):
        return False
    try:
        return math.isfinite(value) and value >= minimum  # type: ignore[arg-type, operator]
    except TypeError:
        return False


def require(condition: object, message: str) -> None:
    if not condition:
        raise WorkflowConfigurationError(message)


def require_count(name: str, value: Any, least: int, most: int, hint: str = "") -> None:
    require(
        hasattr(value, "__index__") and is_number(value, least) and value <= most,
        f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.{hint}",
    )
