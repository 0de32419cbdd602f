"""A table put in order for SmolLM2-1.7B, which names the first row whatever it is told.

The model says whether the question asks for an extreme, and for which end, since "fastest" may be
a high speed or a low time.
"""

import re
from typing import NamedTuple, Self

from cascade_nb.providers.local.call_grammar import one_of
from cascade_nb.providers.local.mentions import mentions, shares_a_word
from cascade_nb.providers.local.tables import Measure, measures, shortened, whole_table
from cascade_nb.providers.local.turns import chat

_TASK = "Find the superlative, if there is one. Say whether it means a big or a small number."
_EXAMPLES = [
    ("Which town is the coldest? (temperature)", "coldest: small"),
    ("Where are the walls thickest? (width)", "thickest: big"),
    ("What does the forest tour cost? (price)", "none"),
    ("Which route is the quickest? (minutes)", "quickest: small"),
    ("Which drink is the most popular? (cups)", "most popular: big"),
    ("List the rate of each. (rate)", "none"),
    ("What sells worst? (units)", "worst: small"),
    ("Which hotel is the costliest? (rate)", "costliest: big"),
]


class Ranking(NamedTuple):
    question: str
    measure: Measure

    @classmethod
    def asked_for(cls, question: str, result: str) -> Self | None:
        """None unless one column is meant, and no row is asked for by name."""
        offered = list(measures(table)) if (table := whole_table(result)) else []
        meant = [one for one in offered if len(offered) == 1 or shares_a_word(question, one.name)]
        if len(meant) != 1 or any(mentions(question, name) for name, _ in meant[0].cells):
            return None
        return cls(question, meant[0])

    @property
    def prompt(self) -> str:
        lines = [
            line for pair in _EXAMPLES for line in zip(("user", "assistant"), pair, strict=True)
        ]
        return chat(_TASK, [*lines, ("user", f"{self.question} ({self.measure.name or 'value'})")])

    @property
    def grammar(self) -> str:
        """The superlative is one or two of the question's own words."""
        word = one_of(re.findall(r"\w+", self.question) or ["none"])
        return f'root ::= "none" | word (" " word)? ": " ("big" | "small")\nword ::= {word}'

    def table(self, verdict: str) -> str | None:
        """The rows in the order that the model's verdict calls for, if it calls for one."""
        superlative, _, end = verdict.partition(": ")
        if end not in ("big", "small"):
            return None
        rows = sorted(self.measure.cells, key=lambda cell: float(cell[1]), reverse=end == "big")
        first, *rest = (f"{name} ({value})" for name, value in rows)
        by = self.measure.name and f", by {self.measure.name},"
        return shortened(f"The {superlative}{by} is {first}. Next come {', '.join(rest)}.")
