"""Going on from a certified table, when it is run again or some of its rows have changed.

An audit bounds the wrong labels among the rows that it drew from. Any part of those rows has no
more, so the bound survives dropped rows, whichever they are. It says nothing of a new row.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from cascade_nb.core.text import digest
from cascade_nb.operations.certify.certificate import AuditResult, Phase
from cascade_nb.operations.certify.classifier import Classifier
from cascade_nb.operations.certify.features import Floats, Ints
from cascade_nb.operations.certify.method import CLASSIFIER, OPEN, Audited, Method, Steps
from cascade_nb.operations.certify.planning import Risk

#: Finding one wrong label takes about this many requests.
_REQUESTS_A_CORRECTION = 4
#: A new audit, with the corrections after it, costs about this many of the smallest audits.
_COST_OF_AUDITING = 6


def prompt_id(prompt: Hashable) -> str:
    return digest([str(prompt), *getattr(prompt, "digests", ())])[:16]


@dataclass(frozen=True)
class Snapshot:
    """A finished method, as the store holds it. The names are a stored format.

    A prompt is its place in `prompts`, and a label its place in `labels`.
    """

    prompts: list[str]
    labels: list[str]
    #: These five have an entry for each prompt.
    copies: list[int]
    answers: list[int]
    audited_copies: list[int]
    audited_labels: list[int]
    givers: list[int]
    #: The prompts that the last model was asked, in order, and those of each cheaper model.
    asked: list[tuple[Phase, list[int]]]
    drafted: list[list[int]]
    sampled: list[int]
    drawn: list[int]
    audits: list[AuditResult]
    audited_rows: int
    corrected_elsewhere: int
    allowed: int
    risk: list[list[float]]

    @classmethod
    def of(cls, method: Method) -> "Snapshot":
        audited, purposes = method.audited, method.purposes
        return cls(
            list(map(prompt_id, method.prompts)),
            list(map(repr, method.labels)),
            method.copies.tolist(),
            method.answers.tolist(),
            audited.copies.tolist(),
            audited.codes.tolist(),
            audited.givers.tolist(),
            [(why, list(some)) for why, some in groupby(purposes, purposes.__getitem__)],
            [np.flatnonzero(one != OPEN).tolist() for one in method.drafts],
            method.sampled,
            audited.drawn.tolist(),
            method.audits,
            audited.rows,
            audited.corrected_elsewhere,
            method.allowed,
            method.risk.counts.tolist(),
        )

    @property
    def asked_ids(self) -> set[str]:
        return {self.prompts[prompt] for _, some in self.asked for prompt in some}


def closest(snapshots: Sequence[Snapshot], ids: Sequence[str]) -> Snapshot | None:
    """The one that differs least from these rows. A few shared rows do not make it this table."""
    rows, related = Counter(ids), []
    for one in snapshots:
        shared = sum(min(n, rows[id]) for id, n in zip(one.prompts, one.copies, strict=True))
        if 2 * shared >= min(len(ids), sum(one.copies)) > 0:
            related.append((len(ids) + sum(one.copies) - 2 * shared, one))
    return min(related, key=lambda pair: pair[0])[1] if related else None


class Carried(Method):
    """Starts from an earlier table's answers, labels and audit."""

    _spare_suspects = 2

    def __init__(self, earlier: Snapshot, *arguments: Any) -> None:
        """The other arguments are those of `Method`."""
        super().__init__(*arguments)
        self._earlier = earlier
        numbers = {prompt_id(prompt): number for number, prompt in enumerate(self.prompts)}
        #: Each earlier prompt's number now, or -1 if it has gone.
        self._places = np.array([numbers.get(id, -1) for id in earlier.prompts], dtype=np.intp)
        # The labels came from the earlier draws, so a new draw must be independent of those.
        history = digest([list(numbers), earlier.prompts, earlier.sampled])
        self._random = np.random.default_rng(int(history, 16))
        self._inherited: Audited | None = None

    def _remaining(self, prompts: Sequence[int]) -> Ints:
        places = self._places[list(prompts)]
        return places[places >= 0]

    def _moved(self, values: Any, otherwise: int) -> Ints:
        """A value for each earlier prompt becomes one for each prompt of this table."""
        moved, stays = np.full(len(self.prompts), otherwise), self._places >= 0
        moved[self._places[stays]] = np.asarray(values)[stays]
        return moved

    def _begin(self) -> Steps:
        earlier, is_far = self._earlier, self._is_far_from_earlier(0)
        for why, prompts in earlier.asked:  # These replies are in the store.
            if why != "reusing":
                yield from self._ask(self._remaining(prompts), "learning" if is_far else why)
        for tier, prompts in enumerate(earlier.drafted):
            yield from self._ask(self._remaining(prompts), "routing", tier)
        self.sampled = self._remaining(earlier.sampled).tolist()
        if not self._inherit():
            yield from super()._begin()
            return
        is_uncovered = (self.copies > self.audited.copies) | (self.audited.codes == OPEN)
        yield from self._ask(np.flatnonzero(is_uncovered & (self.answers == OPEN)), "updating")

    def _inherit(self) -> bool:
        """Take over the labels, and the audit too if it serves. Returns whether it does."""
        earlier, codes = self._earlier, {repr(label): at for at, label in enumerate(self.labels)}
        # The two at the end are for OPEN and FAILED, which are negative.
        recoded = np.array([*(codes.get(label, OPEN) for label in earlier.labels), OPEN, OPEN])
        answers, fixed = np.array(earlier.answers), np.array(earlier.audited_labels)
        was_answered = (self._moved(answers, OPEN) >= 0) & (self.answers >= 0)
        if np.any(was_answered & (self._moved(recoded[answers], OPEN) != self.answers)):
            return False  # The model now answers otherwise, so the audit was not of this model.
        labels, givers = self._moved(recoded[fixed], OPEN), self._moved(earlier.givers, CLASSIFIER)
        self.risk = Risk(earlier.risk)
        self.audited = self._inherited = Audited(labels, givers, self.copies * 0, self.open[:0])
        unlabelled = (self._moved(fixed, OPEN) >= 0) & (labels == OPEN) & (self.answers == OPEN)
        if self._is_far_from_earlier(int(unlabelled.sum())) or not np.any(self.answers >= 0):
            return False
        copies = np.array(earlier.audited_copies)
        has_gone = (self._places < 0) & (fixed >= 0) & (answers >= 0) & (fixed != answers)
        self.audits = list(earlier.audits)
        self.audited = self._inherited = Audited(
            labels,
            givers,
            self._moved(copies, 0),
            self._remaining(earlier.drawn),
            earlier.audited_rows,
            earlier.corrected_elsewhere + int(copies[has_gone].sum()),
        )
        return True

    def _is_far_from_earlier(self, unlabelled: int) -> bool:
        """Whether new audits would cost less than keeping the old one.

        It goes by the size of the change, and not by what the old audit found. Otherwise a table
        would get a second chance only when its first audit was unlucky.
        """
        new = np.sum(self.copies > self._moved(self._earlier.copies, 0)) + unlabelled
        corrections = _REQUESTS_A_CORRECTION * max(0, self._earlier.allowed - self.allowed)
        return bool(new + corrections > _COST_OF_AUDITING * self._smallest_audit)

    def _judge(self, classifier: Classifier, prompts: Ints) -> tuple[Ints, Floats, Floats]:
        """Until a new audit has been tried, only the model's own answer changes a label."""
        fixed = self.audited.codes[prompts]
        guesses, leads, fixed_leads = classifier.judge(prompts, fixed)
        stands = (fixed >= 0) & (self.audited.givers[prompts] == CLASSIFIER)
        stands &= self.audited is self._inherited
        return np.where(stands, fixed, guesses), np.where(stands, fixed_leads, leads), fixed_leads
