"""The settings of one batch, as `Agent.map` takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cascade_nb.core.checks import require, require_count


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
        for name, least, most in (("sample", 1, 10**9), ("seed", 0, 2**64), ("repeats", 1, 1000)):
            if (value := getattr(self, name)) is not None:
                require_count(name, value, least, most)
                object.__setattr__(self, name, int(value))  # numpy's integers are not JSON.
        for name in ("details", "retry_failed", "flatten"):
            value = getattr(self, name)
            require(value in (True, False), f"{name} must be True or False, not {value!r}.")
        require(
            isinstance(self.variables, Mapping),
            f"variables must be a dict, not a {type(self.variables).__name__}.",
        )
        require(
            self.agree is not None or self.certainty == MapOptions.certainty,
            "certainty (--certainty) is that of a certificate, so it needs agree (--agree 0.95).",
        )
        require(
            self.seed is None or self.sample is not None or self.agree is not None,
            "seed (--seed) chooses the rows of a sample, so it needs sample (--sample N). "
            "It does not seed the model.",
        )

    @property
    def draws(self) -> int:
        return self.repeats or 1
