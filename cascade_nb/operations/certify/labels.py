"""How each label fared, since a high agreement overall can hide a rare one that is missed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from scipy.stats import binom

from cascade_nb.batch.fields import OutputField, label_text
from cascade_nb.operations.certify.certificate import LabelResult
from cascade_nb.operations.certify.features import Ints
from cascade_nb.operations.certify.method import OPEN, Method

_NAMED = 8


def label_results(method: Method, fields: Sequence[OutputField]) -> list[LabelResult]:
    return [row for at, field in enumerate(fields) for row in _results(method, at, field)]


def _results(method: Method, at: int, field: OutputField) -> Iterator[LabelResult]:
    def values(codes: Ints) -> list[Any]:
        return [method.labels[code][at] if code >= 0 else ... for code in codes.tolist()]

    codes = method.codes[method.prompt_of]
    rows = Counter(values(codes))
    guessed = Counter(values(codes[method.answers[method.prompt_of] == OPEN]))
    sampled = Counter(values(method.answers[method.sampled]))
    drawn = method.audited.drawn
    answers = values(method.answers[drawn])
    fixed = values(method.audited.codes[drawn])
    audited = Counter(answers)
    agreed = Counter(one for one, other in zip(answers, fixed, strict=True) if one == other)
    for value in dict.fromkeys([*field.choices, *(label[at] for label in method.labels)]):
        missed = audited[value] - agreed[value]
        # Random rows have it too often for its true count to be within twice the count given.
        twice = min(1.0, 2 * rows[value] / max(len(codes), 1))
        is_scarce = binom.sf(sampled[value] - 1, len(method.sampled), twice) < 0.01
        is_never_guessed = rows[value] > 0 and not guessed[value]
        is_missed = is_scarce or is_never_guessed or missed > max(1, agreed[value])
        yield LabelResult(
            f"{field.name}=" * bool(field.path) + label_text(value),
            rows[value],
            guessed[value],
            audited[value],
            agreed[value],
            bool(guessed and is_missed),
        )


def warning_about(results: Sequence[LabelResult]) -> str | None:
    missed = [
        f"{one.label!r} ("
        + (f"right on {one.agreed} of {one.audited} audited" if one.audited else "none audited")
        + f", given to {one.guessed:,} unasked)"
        for one in results
        if one.mostly_missed
    ]
    if not missed:
        return None
    more = f" and {len(missed) - _NAMED} more" if len(missed) > _NAMED else ""
    return (
        f"The classifier seems to miss most rows of {', '.join(missed[:_NAMED])}{more}. The "
        "guarantee is for all rows together. To count or find these, leave out agree=."
    )
