"""Gold labels as people type them, matched with the values that a model can give."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from decimal import Decimal
from enum import Enum
from typing import Any, get_origin

from cascade_nb.batch.fields import OutputField, bare, label_text, output_fields
from cascade_nb.batch.rows import Rows
from cascade_nb.core.checks import require
from cascade_nb.core.text import counted, one_line, suggestion
from cascade_nb.exceptions import WorkflowConfigurationError

_NUMBER = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})")
_INVISIBLE = dict.fromkeys([0xFEFF, 0x200B])
_TRUTH_WORDS = {
    True: ("true", "t", "yes", "y", Decimal(1)),
    False: ("false", "f", "no", "n", Decimal(0)),
}


def folded(value: Any) -> Hashable:
    """The same for `"Positive "` and `"positive"`, and for `3`, `3.0` and `"3"`."""
    text = unicodedata.normalize("NFKC", label_text(value)).translate(_INVISIBLE)
    text = " ".join(text.casefold().split())
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def scored_field(output_type: Any, truth: Any, named: str | None) -> OutputField:
    """The part of the answer that the gold labels are for."""
    fields = output_fields(output_type, flatten=True)
    if named is None:
        same_name = [one for one in fields if folded(one.name) == folded(truth)]
        candidates = same_name or [one for one in fields if one.choices] or fields
    else:
        candidates = [one for one in fields if one.name == named]
    require(
        len(candidates) == 1,
        f"Which field of the output is scored against {truth!r}? Give field=, or name the column "
        f"as the field. The fields are: {', '.join(one.name for one in fields)}.",
    )
    kind = bare(candidates[0].kind)
    require(
        (get_origin(kind) or kind) not in (list, set, frozenset, tuple, dict),
        f"evaluate scores one label for each row, but {candidates[0].name!r} holds several. "
        "Make it a Literal, or a bool for each label.",
    )
    return candidates[0]


class Gold:
    """The rows that have a gold label, and each label in one spelling."""

    def __init__(self, rows: Rows, truth: Any, field: OutputField) -> None:
        if not isinstance(truth, Hashable):
            raise WorkflowConfigurationError(
                f"truth takes the name of a column, not a {type(truth).__name__}."
            )
        hint = suggestion(str(truth), map(str, rows.columns))
        require(truth in rows.columns, f"truth (--truth): there is no column {truth!r}.{hint}")
        self.field = field
        self._exact = {label_text(choice) for choice in field.choices}
        self._names = spellings(field.choices)
        typed = {row: rows.value(row, truth) for row in range(len(rows))}
        typed = {p: v for p, v in typed.items() if not rows.is_missing(v) and folded(v) != ""}
        require(typed, f"No row has a gold label in {truth!r}.")
        self._check(truth, Counter(map(label_text, typed.values())))
        self.labels = {row: self._name(value) for row, value in typed.items()}
        self.left_out = len(rows) - len(typed)

    def _check(self, truth: Any, typed: Counter[str]) -> None:
        if self._exact:
            odd = [
                one for one in typed if one not in self._exact and folded(one) not in self._names
            ]
            wanted = f"one of {one_line(', '.join(map(label_text, self.field.choices)), 200)}"
        elif bare(self.field.kind) in (int, float):
            odd = [one for one in typed if not isinstance(folded(one), Decimal)]
            wanted = "a number"
        else:
            return
        if odd:
            odd.sort(key=lambda one: -typed[one])
            shown = ", ".join(f"{one[:40]!r} ({counted(typed[one], 'row')})" for one in odd[:5])
            raise WorkflowConfigurationError(
                f"The model must answer {wanted}, so it could never match {shown} in {truth!r}."
                f"{suggestion(odd[0].lower(), self._exact)} Correct those gold labels, add them "
                "to output=, or make them blank to leave their rows out. Nothing was sent."
            )

    def _name(self, value: Any) -> str:
        if (text := label_text(value)) in self._exact:
            return text
        key = folded(value)
        plain = f"{key.normalize():f}" if isinstance(key, Decimal) else " ".join(text.split())
        return self._names.setdefault(key, plain)

    def label_in(self, output: Any) -> str:
        """A model's answer, spelt as the gold label is if they are the same."""
        value = self.field.read(output)
        if isinstance(value, str) and not self._exact and folded(value) not in self._names:
            value = value.strip(" \t\r\n.!*\"'`") or value  # Free text, such as "**Positive.**"
        return self._name(value)


def spellings(choices: tuple[Any, ...]) -> dict[Hashable, str]:
    """The ways to type each choice, less those that two choices share."""
    meanings: dict[Hashable, set[str]] = {}
    for choice in choices:
        meanings.setdefault(folded(choice), set()).add(label_text(choice))
    for choice in choices:
        words = _TRUTH_WORDS[choice] if isinstance(choice, bool) else ()
        for word in [folded(choice.name)] if isinstance(choice, Enum) else words:
            meanings.setdefault(word, {label_text(choice)})
    return {key: names.pop() for key, names in meanings.items() if len(names) == 1}
