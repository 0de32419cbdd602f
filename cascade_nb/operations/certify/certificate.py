"""What a batch with `agree=` reports. The last report, as JSON, is its certificate."""

from dataclasses import dataclass, field
from typing import Literal

from cascade_nb.core.events import Event

Phase = Literal[
    "learning", "routing", "auditing", "correcting", "asking all", "retrying", "updating", "reusing"
]
CLASSIFIER_NAME = "classifier"


@dataclass(frozen=True)
class AuditResult:
    #: The rows that had not been asked, from which it drew.
    population: int
    drawn: int
    wrong: int
    #: At most `most_wrong` of the population were wrong, except with this chance.
    chance: float
    most_wrong: int


@dataclass(frozen=True)
class LabelResult:
    label: str
    rows: int
    #: Those of its rows that did not get it from the last model.
    guessed: int
    #: The audited rows to which the last model gave it, and those that had it already.
    audited: int
    agreed: int
    mostly_missed: bool


@dataclass(frozen=True)
class Certificate:
    model: str
    agree: float
    certainty: float
    seed: int
    #: The rows that were not skipped. Every share is of these.
    rows: int
    #: Requests to the last model, and the same by stage.
    asked: int
    asked_for: dict[Phase, int]
    #: Rows that share the answer to an identical prompt, and rows left with no label.
    copied: int
    failed: int
    #: The rows that each source has labelled.
    sources: dict[str, int]
    audits: list[AuditResult]
    #: Wrong labels found and replaced since the last audit began.
    corrected: int
    #: The least share of rows that agree, with the stated certainty. None before an audit.
    bound: float | None
    #: Dollars, with a replayed reply at what it first cost. None if a model has no price.
    cost: float | None
    #: An estimate of what asking about every row would cost, and the difference.
    full_cost: float | None
    saved: float | None
    #: The model whose embeddings the classifier was given, or "given" for the user's own.
    embeddings: str | None = None
    #: Rows that came and went since the latest audit, which was that of an earlier table.
    added: int = 0
    dropped: int = 0
    labels: list[LabelResult] = field(default_factory=list)
    #: Why every row was asked, if it was.
    note: str | None = None


@dataclass(frozen=True)
class CertifiedProgress(Event):
    """Each one replaces the one before. It certifies nothing until `stage` is "done"."""

    transient = True
    stage: Phase | Literal["done", "unfinished"]
    so_far: Certificate
    #: Of an audit under way: prompts to ask, those asked, and those that had another label.
    checking: tuple[int, int, int] | None = None
