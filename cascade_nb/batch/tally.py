"""Counting rows as they finish, in time and memory that do not grow with their number."""

import re
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from cascade_nb.batch.fields import label_text, output_fields
from cascade_nb.batch.outcome import UNFINISHED, Outcome
from cascade_nb.batch.summary import Cause
from cascade_nb.core.text import one_line

LATEST_ROWS = 6
_MOST_CAUSES, _EXAMPLES = 50, 5
#: A field of an open type holds labels while its values are this few and this short.
_MOST_LABELS, _LONGEST_LABEL = 40, 40
# What differs between errors of one cause: ids and long numbers, though not an HTTP status.
_PARTICULARS = re.compile(r"\b(?![45]\d\d\b)[\w-]*\d[\w.,-]*")


@dataclass
class _Group:
    status: str
    #: The first few rows, with their errors.
    examples: list[tuple[int, str]] = field(default_factory=list)
    rows: int = 0


class Tally:
    def __init__(self, output_type: Any) -> None:
        self.statuses: Counter[str] = Counter()
        #: Rows by the name that the server gave its model.
        self.served_as: Counter[str] = Counter()
        self.shared = self.replayed = self.replayed_money = 0
        self.input_tokens = self.output_tokens = 0
        self.latest: deque[int] = deque(maxlen=LATEST_ROWS)
        self.fields = output_fields(output_type, flatten=True)
        self._labels = {
            one.name: (
                one,
                bool(one.choices),
                Counter(dict.fromkeys(map(label_text, one.choices), 0)),
            )
            for one in self.fields
        }
        self._groups: dict[tuple[str, str], _Group] = {}

    def add(self, slot: int, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        if outcome.model:
            self.served_as[outcome.model] += 1
        if outcome.shared:
            self.shared += 1
        else:
            self.input_tokens += outcome.input_tokens or 0
            self.output_tokens += outcome.output_tokens or 0
            self.replayed += outcome.replayed
            self.replayed_money += outcome.first_money * outcome.replayed
        if outcome.status in UNFINISHED:
            return
        self.latest.append(slot)
        if outcome.status == "completed":
            self._count_labels(outcome.output)
        else:
            self._group(slot, outcome.status, outcome.error or "")

    def _count_labels(self, output: Any) -> None:
        for name, (one, is_closed, counts) in list(self._labels.items()):
            value = one.read(output)
            items = value if isinstance(value, list | set | tuple) else [value]
            for item in items:
                is_label = item is None or isinstance(item, str | int | Enum)
                text = label_text(item) if is_label else ""
                counts[text] += 1
                is_short = len(text) <= _LONGEST_LABEL and len(counts) <= _MOST_LABELS
                if not (is_closed or (is_label and is_short)):
                    del self._labels[name]
                    break

    def _group(self, slot: int, status: str, error: str) -> None:
        key = status, _PARTICULARS.sub("#", error[:300])
        if key not in self._groups and len(self._groups) >= _MOST_CAUSES:
            key = status, ""
        group = self._groups.setdefault(key, _Group(status))
        group.rows += 1
        example = slot, error if key[1] else "Other causes; see the error column."
        group.examples = sorted([*group.examples, example])[:_EXAMPLES]

    def labels(self) -> dict[str, dict[str, int]]:
        """Free text and ids, of which few values repeat, are left out."""
        return {
            name: dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))
            for name, (_, is_closed, counts) in self._labels.items()
            if counts.total() >= (1 if is_closed else max(2, 2 * len(counts)))
        }

    def causes(self, label_of: Callable[[int], str]) -> list[Cause]:
        return [
            Cause(
                group.status,
                one_line(group.examples[0][1], 400),
                group.rows,
                [label_of(slot) for slot, _ in group.examples],
            )
            for group in sorted(self._groups.values(), key=lambda one: (-one.rows, one.examples))
        ]
