"""How a result gets its display, though the engine knows no display code."""

from collections.abc import Callable
from typing import Any

#: For each kind of result, what makes its MIME bundle. The package fills this in.
bundle_makers: dict[str, Callable[[Any], dict[str, str]]] = {}
