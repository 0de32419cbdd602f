"""The panel of a batch with `agree=`: who labelled the rows, the cost saved, and the audit."""

import math
from collections.abc import Sequence

from cascade_nb.blocks import Block, Callout, Meter, Section, Table, Tone
from cascade_nb.core.money import format_dollars
from cascade_nb.core.text import counted
from cascade_nb.operations.certify.certificate import (
    CLASSIFIER_NAME,
    Certificate,
    CertifiedProgress,
    LabelResult,
)

_STAGES = {
    "learning": "Teaching a classifier, on the rows that it is least sure of.",
    "routing": "Passing doubtful rows to a cheaper model.",
    "auditing": "Auditing random rows.",
    "correcting": "Correcting the labels most likely to be wrong.",
    "retrying": "Asking again about the rows that failed before.",
    "updating": "Asking about the rows that are new since the audit.",
    "reusing": "Putting stored replies in the place of guesses.",
    "asking all": "Asking about every row.",
}
_PURPOSES = {
    "learning": "to learn",
    "auditing": "to audit",
    "correcting": "to correct",
    "updating": "new or edited",
    "reusing": "stored before",
}
_MOST_LABELS = 200

#: A share of a bar, and its colour.
Part = tuple[float, Tone]


def panel(event: CertifiedProgress) -> list[Block]:
    lines = {"Rows": _rows(event.so_far), "Cost": _cost(event), "Audit": _audit(event)}
    meters = [Meter(name, *line) for name, line in lines.items() if line and event.so_far.rows]
    has_audit = event.stage == "done" and not event.so_far.note
    return [Callout(*headline(event)), *meters, *[_labels(event.so_far.labels)] * has_audit]


def headline(event: CertifiedProgress) -> tuple[str, Tone]:
    now = event.so_far
    if event.stage == "unfinished":
        return (
            "No certificate: the batch ended early, so no row has the classifier's label.",
            "warn",
        )
    if event.stage != "done":
        return f"Not certified yet. {_STAGES[event.stage]}", "info"
    if now.note:
        return now.note, "warn"
    return (
        f"With {now.certainty * 100:g}% certainty, at least {_at_least(now.bound or 0)} of the "
        f"{counted(now.rows, 'row')} have the label that {now.model} would give. "
        f"It was asked about {now.asked / now.rows:.1%} of them."
    ), "good"


def _at_least(share: float) -> str:
    return f"{math.floor(round(share * 1000, 6)) / 10:g}%"


def _rows(now: Certificate) -> tuple[str, list[Part]]:
    purposes = [f"{n:,} {_PURPOSES[why]}" for why, n in now.asked_for.items() if why in _PURPOSES]
    said = [f"{now.asked:,} asked" + (f" ({', '.join(purposes)})" if not now.note else "")]
    parts: list[Part] = [(now.asked + now.copied, "info")]
    if now.copied:
        said.append(f"{now.copied:,} share the answer to an identical prompt")
    for source, rows in now.sources.items():
        if source != now.model:
            is_learnt = source == CLASSIFIER_NAME
            said.append(f"{rows:,} labelled by {'the ' * is_learnt}{source}")
            parts.append((rows, "good" if is_learnt else "warn"))
    if now.failed:
        said.append(f"{now.failed:,} failed")
    said[0] = said[0].removesuffix(" ()")
    return " · ".join(said), [(rows / max(now.rows, 1), colour) for rows, colour in parts]


def _cost(event: CertifiedProgress) -> tuple[str, list[Part]] | None:
    now = event.so_far
    if now.cost is None or now.saved is None or not now.full_cost:
        return None
    spent = now.cost / now.full_cost
    text = (
        f"{format_dollars(now.cost)}, against about {format_dollars(now.full_cost)} for every row"
    )
    if event.stage != "done":
        return text, [(spent, "info")]
    outcome = f"about {format_dollars(now.saved)} saved" if now.saved > 0 else "nothing saved"
    return f"{text}: {outcome}", [(spent, "info"), (1 - spent, "good")]


def _audit(event: CertifiedProgress) -> tuple[str, list[Part]] | None:
    now = event.so_far
    if event.checking:
        size, checked, wrong = event.checking
        text = f"{checked:,} of {size:,} random rows checked, {wrong:,} wrong so far"
        return text, [((checked - wrong) / size, "good"), (wrong / size, "bad")]
    if not now.audits or now.note or event.stage == "unfinished":
        return None
    audit = now.audits[-1]
    earlier = f" (audit {len(now.audits)})" if len(now.audits) > 1 else ""
    changes = {"came": now.added, "went": now.dropped}
    since = " and ".join(f"{counted(rows, 'row')} {what}" for what, rows in changes.items() if rows)
    text = (
        f"{audit.wrong:,} of {audit.drawn:,} random rows were wrong{earlier}, so at most "
        f"{audit.most_wrong:,} of {audit.population:,} were. With {now.corrected:,} corrected, "
        f"at least {_at_least(now.bound or 0)} agree; the target is {now.agree * 100:g}%"
    ) + f". The audit was carried over from an earlier table, since which {since}" * bool(since)
    wrong_share = audit.wrong / audit.drawn
    return text, [(1 - wrong_share, "good"), (wrong_share, "bad")]


def _labels(labels: Sequence[LabelResult]) -> Block:
    worst_first = sorted(
        labels,
        key=lambda one: (not one.mostly_missed, one.agreed / one.audited if one.audited else 2),
    )
    rows = [
        [
            one.label + " (mostly missed)" * one.mostly_missed,
            f"{one.rows:,}",
            f"{one.guessed:,}",
            f"{one.agreed} of {one.audited} ({one.agreed / one.audited:.0%})"
            if one.audited
            else "none drawn",
        ]
        for one in worst_first[:_MOST_LABELS]
    ]
    header = ["label", "rows", "not asked", "agreed in the audit"]
    shown = f", the lowest {_MOST_LABELS}" if len(labels) > _MOST_LABELS else ""
    table = Table(header, rows, ["left"] + ["right"] * 3)
    return Section(f"Agreement for each label{shown}", [table], folded=True)
