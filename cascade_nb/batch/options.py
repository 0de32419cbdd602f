"""The settings of one batch, as `Agent.map` takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cascade_nb.core.checks import require_count


@dataclass(frozen=True)
class MapOptions:
    concurrency: int = 8
    sample: int | None = None
    seed: int | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    details: bool = False
    repeats: int | None = None
    retry_failed: bool = False
    flatten: bool = False
    agree: float | None = None
    certainty: float = 0.95

    def __post_init__(self) -> None:
        require_count("concurrency", self.concurrency, 1, 1000)
        if self.sample is not None:
            require_count("sample", self.sample, 1, 10**9)
