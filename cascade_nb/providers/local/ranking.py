"""A table put in order for SmolLM2-1.7B, which names the first row whatever it is told.

The model says which end a superlative means, since "fastest" may be a high speed or a low time.
"""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from cascade_nb.providers.local.grounding import stems
from cascade_nb.providers.local.tables import Measure, measures, shortened, whole_table
from cascade_nb.providers.local.turns import chat

_SUPERLATIVE = re.compile(r"(?i)\b(?:(?<!at )(?:most|least)(?: \w+)?|\w{3,}est|best|worst)\b")
_TASK = "Say whether the word means a big number or a small number."
_EXAMPLES = [
    ("Which town is the coldest? (temperature)", "coldest: small"),
    ("Where are the walls thickest? (width)", "thickest: big"),
    ("Which route is the quickest? (minutes)", "quickest: small"),
    ("Which drink is the most popular? (cups)", "most popular: big"),
    ("What sells worst? (units)", "worst: small"),
    ("Which hotel is the costliest? (rate)", "costliest: big"),
]


class Ranking(NamedTuple):
    question: str
    superlative: str
    measure: Measure

    @classmethod
    def asked_for(cls, question: str, result: str) -> Self | None:
        """None unless one superlative goes with one column, and no row is asked for by name."""
        words, table, asked = _SUPERLATIVE.findall(question), whole_table(result), stems(question)
        if len(words) != 1 or table is None:
            return None
        offered = list(measures(table))
        meant = [one for one in offered if len(offered) == 1 or stems(one.name) & asked]
        if len(meant) != 1 or any(set() < stems(name) <= asked for name, _ in meant[0].cells):
            return None
        return cls(question, words[0], meant[0])

    @property
    def prompt(self) -> str:
        lines = [
            line for pair in _EXAMPLES for line in zip(("user", "assistant"), pair, strict=True)
        ]
        asked = ("user", f"{self.question} ({self.measure.name or 'value'})")
        return f"{chat(_TASK, [*lines, asked])}{self.superlative}:"

    def table(self, logprobs: Mapping[str, float]) -> str:
        is_high = logprobs.get(" big", -math.inf) >= logprobs.get(" small", -math.inf)
        rows = sorted(self.measure.cells, key=lambda cell: float(cell[1]), reverse=is_high)
        first, *rest = (f"{name} ({value})" for name, value in rows)
        by = self.measure.name and f", by {self.measure.name},"
        return shortened(f"The {self.superlative}{by} is {first}. Next come {', '.join(rest)}.")
