"""Gold labels as people type them, matched with the values that a model can give."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal
from enum import Enum
from types import NoneType
from typing import Any, get_args, get_origin

from cascade_nb.batch.fields import OutputField, bare, item_type, label_text, output_fields
from cascade_nb.batch.rows import Rows
from cascade_nb.core.checks import require
from cascade_nb.core.text import counted, one_line, suggestion
from cascade_nb.exceptions import WorkflowConfigurationError

_NUMBER = re.compile(r"[-+]?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(e[-+]?[0-9]{1,3})?")
_ALL_DIGITS = Context(prec=60)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_WRAPPING = " \t\r\n*\"'`"
_INVISIBLE = dict.fromkeys([0xFEFF, 0x200B])
_TRUTH_WORDS = {
    True: ("true", "t", "yes", "y", Decimal(1)),
    False: ("false", "f", "no", "n", Decimal(0)),
}
TRUTHS: dict[Hashable, bool] = {
    word: truth for truth, words in _TRUTH_WORDS.items() for word in words
}


def _plain(value: Any) -> str:
    text = unicodedata.normalize("NFKC", label_text(value)).translate(_INVISIBLE)
    return " ".join(text.casefold().split())


def folded(value: Any) -> Hashable:
    """The same for `"Positive "` and `"positive"`, and for `3`, `3.0` and `"3"`."""
    text = _plain(value)
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def scored_field(output_type: Any, truth: Any, named: str | None) -> OutputField:
    """The part of the answer that the gold labels are for."""
    fields = output_fields(output_type, flatten=True)
    if named is None:
        same_name = [one for one in fields if folded(one.name) == folded(truth)]
        candidates = same_name or [one for one in fields if _single(one).choices] or fields
    else:
        candidates = [one for one in fields if one.name == named]
    require(
        len(candidates) == 1,
        f"Which field of the output is scored against {truth!r}? Give field= (--field), or name "
        f"the column as the field. The fields are: {', '.join(one.name for one in fields)}.",
    )
    kind = bare(candidates[0].kind)
    require(
        (get_origin(kind) or kind) not in (tuple, dict) or item_type(kind),
        f"evaluate scores a label or a list of labels, but {candidates[0].name!r} is neither. "
        "Make it a Literal, or a list of one.",
    )
    return candidates[0]


class Labels(str):
    """A set of labels, as one text that is the same whatever their order."""

    items: frozenset[str]

    @classmethod
    def of(cls, items: Iterable[str]) -> "Labels":
        distinct = frozenset(items)
        labels = cls("; ".join(sorted(distinct)) or "(none)")
        labels.items = distinct
        return labels


def _single(field: OutputField) -> OutputField:
    """The field, or for a list, one of its items."""
    return OutputField(field.path, item_type(field.kind) or field.kind)


def _is_several(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) == 1


class Gold:
    """The rows that have a gold label, and each label in one spelling."""

    def __init__(self, rows: Rows, truth: Any, field: OutputField) -> None:
        self.field, self.is_list = field, bool(item_type(field.kind))
        self._kind, self._choices = bare(_single(field).kind), _single(field).choices
        if self._choices and NoneType in get_args(field.kind) and not self.is_list:
            self._choices += (None,)
        self._exact = {label_text(choice) for choice in self._choices}
        self._names = spellings(self._choices)
        cells = {row: rows.value(row, truth) for row in range(len(rows))}
        typed = {
            row: self._items(v)
            for row, v in cells.items()
            if not rows.is_missing(v) and folded(v) != ""
        }
        require(typed, f"No row has a gold label in {truth!r}.")
        require(
            self.is_list or not any(map(_is_several, cells.values())),
            f"{truth!r} holds lists of labels, so make output= a list, such as list[Label].",
        )
        self._check(truth, Counter(label_text(one) for items in typed.values() for one in items))
        #: Digits that are text on both sides may be a code or a version, where each one counts.
        self._has_codes = self._kind in (None, str, Any) and any(
            isinstance(one, str) and isinstance(folded(one), Decimal)
            for items in typed.values()
            for one in items
        )
        self.labels = {row: self._joined(items) for row, items in typed.items()}

    def _items(self, cell: Any) -> list[Any]:
        """A cell's labels. A spreadsheet holds several as `a; b`, `a, b` or `['a', 'b']`."""
        if not self.is_list:
            return [self._dated(cell)]
        if isinstance(cell, str) and folded(cell) not in self._names:
            text = cell.strip().removeprefix("[").removesuffix("]")
            if (quoted := _QUOTED.findall(text)) and not _QUOTED.sub("", text).strip(", \n"):
                cell = [one[1:-1] for one in quoted]
            else:
                parts = re.split("[;|\n]" if re.search("[;|\n]", text) else ",", text)
                cell = [] if folded(text) == "none" else [one for one in parts if one.strip()]
        return list(map(self._dated, cell if _is_several(cell) else [cell]))

    def _dated(self, value: Any) -> Any:
        """A date or a time in one spelling, whether it came as text, a date or a timestamp."""
        if self._kind in (date, datetime) and not isinstance(value, date):
            with suppress(ValueError):
                value = datetime.fromisoformat(str(value).strip())
        if not isinstance(value, datetime):
            return value
        if self._kind is date or (value.time() == time() and not value.tzinfo):
            return value.date()
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat(" ")

    def _joined(self, items: list[Any]) -> str:
        return Labels.of(map(self._name, items)) if self.is_list else self._name(items[0])

    def _check(self, truth: Any, typed: Counter[str]) -> None:
        if self._exact:
            odd = [
                one for one in typed if one not in self._exact and folded(one) not in self._names
            ]
            wanted = f"one of {one_line(', '.join(map(label_text, self._choices)), 200)}"
        elif self._kind in (int, float):
            odd = [one for one in typed if not isinstance(folded(one), Decimal)]
            wanted = "a number"
        elif self._kind in (date, datetime):
            odd = [one for one in typed if not re.match(r"\d{4}-\d\d-\d\d", one)]
            wanted = "a date such as 2024-03-31"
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
        key = self._key(value)
        if isinstance(key, Decimal):
            return self._names.setdefault(key, f"{key.normalize(_ALL_DIGITS):f}")
        return self._names.setdefault(key, " ".join(text.split()))

    def _key(self, value: Any) -> Hashable:
        key = folded(value)
        if self._has_codes and isinstance(key, Decimal):
            return re.sub(r"^(-?)\.", r"\g<1>0.", _plain(value)).removesuffix(".0")
        return key

    def label_in(self, output: Any) -> str:
        """A model's answer, spelt as the gold label is if they are the same."""
        value = self.field.read(output)
        return self._joined(list(map(self._tidied, (value or ()) if self.is_list else [value])))

    def _tidied(self, value: Any) -> Any:
        if isinstance(value, str) and not self._exact and self._key(value) not in self._names:
            # Free text, such as "**Positive.**". A dot at the start belongs to it, as in ".5".
            return value.lstrip(_WRAPPING).rstrip(_WRAPPING + ".!") or value
        return self._dated(value)


def spellings(choices: tuple[Any, ...]) -> dict[Hashable, str]:
    """The ways to type each choice, less those that two choices share."""
    meanings: dict[Hashable, set[str]] = {}
    for choice in choices:
        meanings.setdefault(folded(choice), set()).add(label_text(choice))
    truths = {one: TRUTHS[folded(one)] for one in choices if folded(one) in TRUTHS}
    # Among more labels, 0 and 1 are no answer of yes or no.
    words = [one for one in truths if len(meanings) == 2 or isinstance(folded(one), str)]
    is_yes_or_no = {truths[one] for one in words} == {True, False}
    others: dict[Hashable, set[str]] = {}
    for choice in choices:
        means_truth = isinstance(choice, bool) or (is_yes_or_no and choice in words)
        own = [folded(choice.name)] if isinstance(choice, Enum) else []
        for word in [*own, *(_TRUTH_WORDS[truths[choice]] if means_truth else ())]:
            others.setdefault(word, set()).add(label_text(choice))
    return {key: names.pop() for key, names in (others | meanings).items() if len(names) == 1}
