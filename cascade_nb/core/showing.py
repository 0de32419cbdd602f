"""What a result needs from higher layers, which the engine does not know. The package fills it."""

from collections.abc import Callable
from typing import Any

#: For each kind of result, what makes its MIME bundle.
bundle_makers: dict[str, Callable[[Any], dict[str, str]]] = {}
#: The functions behind methods such as `RunResult.fork`.
from_above: dict[str, Callable[..., Any]] = {}
