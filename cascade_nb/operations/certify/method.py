"""Which rows to ask about, and what to give the rest. It is seeded, and makes no request itself.

1. Learn: ask about the rows that the classifier is least sure of, in rounds.
2. Audit: fix a label for every open row, and ask about a random few. That bounds the wrong ones.
3. Correct: ask about the rows most likely to be wrong, until the bound is low enough.
"""

import math
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cascade_nb.operations.certify.bounds import (
    AUDIT_SHARES,
    allowed_wrong,
    most_wrong,
    smallest_audit,
)
from cascade_nb.operations.certify.certificate import AuditResult, Phase
from cascade_nb.operations.certify.classifier import Classifier, Label
from cascade_nb.operations.certify.features import Features, Floats, Ints
from cascade_nb.operations.certify.planning import Plan, Risk, Search, varied

#: In place of a label's code: not asked yet, or asked with no label coming back.
OPEN, FAILED = -1, -2
#: Who gives a label. Cheaper models are numbered from 0.
LAST, CLASSIFIER = -1, -2

SMALLEST_ROUND = 50
#: Each round adds this share to the rows asked.
GROWTH = 0.2
#: The share of a round that is drawn at random, to see how the sure rows fare.
EXPLORED = 0.15
#: Learning ends once finishing would cost at most this share of the rows asked so far.
FINISH_SHARE = 0.8
#: The classifier learns from no more rows than this, which bounds the time of a fit.
MOST_LEARNT = 20_000
#: A cheaper model is tried on so many rows of each round, and judged on its latest so many.
TRIED_A_ROUND, TRIALS_KEPT = 60, 300


class Ask(NamedTuple):
    """Send back a label, or None, for each of these rows."""

    rows: list[int]
    tier: int
    stage: Phase
    #: In an audit, the labels that are being checked.
    expected: Sequence[Label] = ()


Steps: TypeAlias = Generator[Ask, Sequence[Label | None], None]
#: Gives a vector for each of these rows.
Embedder: TypeAlias = Callable[[Ints], NDArray[Any]]


@dataclass
class Audited:
    """The labels that were fixed for every open prompt before the latest audit, and its draw."""

    codes: Ints
    givers: Ints
    #: How many rows each prompt had then. The bound says nothing of rows that came later.
    copies: Ints
    #: The prompt of each row that was drawn and is still in the table.
    drawn: Ints
    #: The size of the table then.
    rows: int = 0
    #: Wrong labels that were corrected in rows which have since left the table.
    corrected_elsewhere: int = 0


class Method:
    """Rows with one prompt are asked once. Arrays have an entry for each distinct prompt."""

    #: A round of correcting asks about this many more rows than it seems to need.
    _spare_suspects = 10

    def __init__(
        self,
        prompts: Sequence[Hashable],
        agree: float,
        certainty: float,
        seed: int,
        tier_costs: Sequence[float] = (),
        lost: int = 0,
        embedder: Embedder | None = None,
    ) -> None:
        """`str(prompt)` is learnt from. A cheaper model's cost is a share of the last one's.

        `lost` more rows failed before they had a prompt. They count against the target.
        """
        self._random = np.random.default_rng(seed)
        # Numbered in a random order, so that no tie is broken by how the rows were sorted.
        distinct = list(dict.fromkeys(prompts))
        self.prompts = [distinct[at] for at in self._random.permutation(len(distinct))]
        numbers = {prompt: number for number, prompt in enumerate(self.prompts)}
        self.prompt_of = np.array([numbers[prompt] for prompt in prompts], dtype=np.intp)
        _, self.first_row, self.copies = np.unique(
            self.prompt_of, return_index=True, return_counts=True
        )
        self.allowed = allowed_wrong(len(prompts) + lost, agree) - lost
        self._chances = [share * (1 - certainty) for share in AUDIT_SHARES]
        self._smallest_audit = smallest_audit(len(prompts), max(0, self.allowed), self._chances[0])
        self.is_too_small = len(distinct) < 2 * (SMALLEST_ROUND + self._smallest_audit)
        self.labels: list[Label] = []
        self._codes: dict[Label, int] = {}
        self.answers = np.full(len(distinct), OPEN)
        self.audits: list[AuditResult] = []
        none = np.full(len(distinct), OPEN)
        self.audited = Audited(none, np.full_like(none, CLASSIFIER), self.copies * 0, none[:0])
        #: The prompts of all rows drawn at random, in learning too.
        self.sampled: list[int] = []
        self._asked: list[int] = []
        #: Why the last model was first asked about each prompt, in the order of asking.
        self.purposes: dict[int, Phase] = {}
        self.risk = Risk()
        self._tier_costs, self._embedder = tier_costs, embedder
        self.drafts = [np.full(len(distinct), OPEN) for _ in tier_costs]
        self._forecasts: list[float] = []

    @property
    def open(self) -> Ints:
        return np.flatnonzero(self.answers == OPEN)

    @property
    def codes(self) -> Ints:
        """Each prompt's place in `labels`: its answer, or else what the latest audit fixed."""
        return np.where(self.answers == OPEN, self.audited.codes, self.answers)

    @property
    def failed_rows(self) -> int:
        return int(self.copies[self.answers == FAILED].sum())

    @property
    def corrected_rows(self) -> int:
        """Rows whose label at the latest audit has since been replaced by a different answer."""
        fixed = self.audited.codes
        is_corrected = (fixed != OPEN) & (self.answers >= 0) & (fixed != self.answers)
        return int(self.audited.copies[is_corrected].sum()) + self.audited.corrected_elsewhere

    @property
    def rows_changed(self) -> tuple[int, int]:
        """How many rows have come since the latest audit, and how many have gone."""
        stayed = int(np.minimum(self.copies, self.audited.copies).sum())
        return (len(self.prompt_of) - stayed, self.audited.rows - stayed) if self.audits else (0, 0)

    @property
    def open_wrong(self) -> int:
        """The most open rows that can be wrong, unless the latest audit misled."""
        copies = self.copies[self.open]
        covered = int(np.minimum(copies, self.audited.copies[self.open]).sum())
        bound = self.audits[-1].most_wrong - self.corrected_rows if self.audits else 0
        return min(max(bound, 0), covered) + int(copies.sum()) - covered

    def _is_certified(self) -> bool:
        # The target alone would allow the last rows to be pure guesses.
        most = min(self.allowed - self.failed_rows, self.copies[self.open].sum() / 2)
        return bool(self.open_wrong <= most)

    def steps(self) -> Steps:
        """When it ends, the prompts still `open` take their labels from the latest audit."""
        yield from self._begin()
        if not self.is_too_small:
            yield from self._rounds()
        if len(self.open) and not self._is_certified():
            yield from self._ask(self.open, "asking all")
        if self.failed_rows:
            yield from self._ask(np.flatnonzero(self.answers == FAILED), "retrying")

    def reuse(self, prompts: Ints) -> Steps:
        """After `steps`, take these prompts' stored replies. Each can only raise the bound."""
        yield from self._ask(prompts, "reusing")

    @cached_property
    def _features(self) -> Features:
        embeddings = self._embedder(self.first_row) if self._embedder else None
        return Features(list(map(str, self.prompts)), embeddings)

    def _begin(self) -> Steps:
        if not self.is_too_small:
            if self._embedder:
                _ = self._features  # If embedding fails, nothing has been paid for yet.
            yield from self._ask(self._explore(SMALLEST_ROUND), "learning")

    def _can_go_on(self) -> bool:
        has_room = self.failed_rows <= self.allowed and len(self.open) > 0
        return has_room and bool(np.any(self.answers >= 0)) and not self._is_certified()

    def _rounds(self) -> Steps:
        learnt = 0
        while self._can_go_on():
            asked = np.array(self._asked)
            examples = asked[self.answers[asked] >= 0][:MOST_LEARNT]
            if len(examples) > learnt:
                codes = self.answers[examples]
                classifier = Classifier(self._features, examples, codes, self.labels)
                self.risk.fade(learnt / len(examples) if learnt else 1)
                learnt = len(examples)
            yield from self._round(classifier)

    def _judge(self, classifier: Classifier, prompts: Ints) -> tuple[Ints, Floats, Floats]:
        """The label that an audit would now fix for each, its lead, and that of the fixed one."""
        return classifier.judge(prompts, self.audited.codes[prompts] if self.audits else None)

    def _round(self, classifier: Classifier) -> Steps:
        prompts = self.open
        guesses, leads, fixed_leads = self._judge(classifier, prompts)
        risks = self.risk.of(leads)
        plan = self._plan(prompts, risks)
        size = max(SMALLEST_ROUND, math.ceil(GROWTH * len(self._asked)))
        if not plan.audit_size and len(self._asked) >= 20 * SMALLEST_ROUND:
            size = len(self._asked)  # Little is being learnt, so fits are not worth their time.
        if suspects := self._suspects(prompts, fixed_leads, plan):
            yield from self._ask(prompts[suspects[:size]], "correcting")
        elif self._is_time_to_audit(plan):
            yield from self._audit(prompts, guesses, plan)
        else:
            yield from self._learn(prompts, leads, risks, size)
        seen = self.answers[prompts] >= 0
        self.risk.observe(leads[seen], (self.answers[prompts] != guesses)[seen])

    def _learn(self, prompts: Ints, leads: Floats, risks: Floats, size: int) -> Steps:
        explored = self._explore(math.ceil(EXPLORED * size))
        doubtful = prompts[np.lexsort((leads, -risks * self.copies[prompts]))]
        doubtful = doubtful[~np.isin(doubtful, explored)]
        chosen = np.append(explored, varied(doubtful, size - len(explored), self._features.themes))
        yield from self._ask(chosen, "learning")
        for tier in range(len(self.drafts)):
            if self._tier_risk(tier) <= 0.5:
                yield from self._ask(
                    self._random.permutation(chosen)[:TRIED_A_ROUND], "learning", tier
                )

    def _draw(self, size: int) -> Ints:
        """The prompts of so many open rows, drawn uniformly without replacement."""
        rows = np.flatnonzero(self.answers[self.prompt_of] == OPEN)
        rows = self._random.choice(rows, min(size, len(rows)), replace=False)
        drawn: Ints = self.prompt_of[rows]
        self.sampled += drawn.tolist()
        return drawn

    def _explore(self, size: int) -> Ints:
        return np.unique(self._draw(size))

    def _tier_risk(self, tier: int) -> float:
        asked, drafts = np.array(self._asked), self.drafts[tier]
        tried = asked[(drafts[asked] != OPEN) & (self.answers[asked] >= 0)][-TRIALS_KEPT:]
        return float((np.sum(drafts[tried] != self.answers[tried]) + 1) / (len(tried) + 2))

    def _plan(self, prompts: Ints, risks: Floats) -> Plan:
        if len(self.audits) == len(self._chances):
            return Plan(0, len(prompts))
        copies, chance = self.copies[prompts], self._chances[len(self.audits)]

        def finish(risks: Floats) -> tuple[int, float]:
            allowed = self.allowed - self.failed_rows
            return Search(risks, copies).best_audit(allowed, chance, self._smallest_audit)

        plans = [Plan(*finish(risks))]
        for tier, cost in enumerate(self._tier_costs):
            risk = self._tier_risk(tier)
            gains = (risks - risk) * copies
            helped = np.argsort(-gains, kind="stable")[: np.sum(gains > 0)]
            for share in (1, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05) if len(helped) else ():
                routed, mixed = helped[: math.ceil(share * len(helped))], risks.copy()
                mixed[routed] = risk
                unpaid = int(np.sum(self.drafts[tier][prompts[routed]] == OPEN))
                plans.append(Plan(*finish(mixed), tier, routed, cost * unpaid))
        plan = min(plans, key=lambda plan: plan.cost)
        self._forecasts.append(len(self._asked) + plan.cost)
        return plan

    def _is_time_to_audit(self, plan: Plan) -> bool:
        cheap = FINISH_SHARE * len(self._asked)
        # Routing can stay dear however much is learnt, so it waits only while learning pays.
        has_stalled = len(self._forecasts) > 5 and self._forecasts[-1] >= self._forecasts[-4]
        is_cheap = plan.cost <= cheap or (has_stalled and plan.asks <= cheap)
        return plan.audit_size > 0 and is_cheap

    def _audit(self, prompts: Ints, guesses: Ints, plan: Plan) -> Steps:
        codes, givers = np.full(len(self.answers), OPEN), np.full(len(self.answers), CLASSIFIER)
        codes[prompts] = guesses
        if len(plan.routed):
            routed, drafts = prompts[plan.routed], self.drafts[plan.tier]
            yield from self._ask(routed[drafts[routed] == OPEN], "routing", plan.tier)
            routed = routed[drafts[routed] >= 0]
            codes[routed], givers[routed] = drafts[routed], plan.tier
        # The labels and the audit's size are fixed before the draw. The proof needs no more.
        population, chance = int(self.copies[prompts].sum()), self._chances[len(self.audits)]
        drawn = self._draw(plan.audit_size)
        checked = np.unique(drawn)
        expected = [self.labels[code] for code in codes[checked]]
        yield from self._ask(checked, "auditing", expected=expected)
        wrong = int(np.sum(self.answers[drawn] != codes[drawn]))
        bound = most_wrong(population, len(drawn), wrong, chance)
        self.audits.append(AuditResult(population, len(drawn), wrong, round(chance, 12), bound))
        self.audited = Audited(codes, givers, self.copies, drawn, len(self.prompt_of))

    def _suspects(self, prompts: Ints, fixed_leads: Floats, plan: Plan) -> list[int]:
        """Where to look for the wrong labels, unless a fresh audit would cost less."""
        if not self.audits:
            return []
        risks, givers = self.risk.of(fixed_leads), self.audited.givers[prompts]
        for tier in np.unique(givers[givers >= 0]):
            given = givers == tier
            risks[given] *= min(1.0, self._tier_risk(tier) / risks[given].mean())
        search = Search(risks, self.copies[prompts])
        length = search.length(self.open_wrong, self.allowed - self.failed_rows)
        # Half the forecast, since another round costs no request and going too far does.
        size = int(length / 2) + self._spare_suspects
        return search.order[:size].tolist() if length <= plan.cost else []

    def _ask(
        self, prompts: Ints, stage: Phase, tier: int = LAST, expected: Sequence[Label] = ()
    ) -> Steps:
        labels = yield Ask(self.first_row[prompts].tolist(), tier, stage, expected)
        for label in labels:
            if label is not None and label not in self._codes:
                self._codes[label] = len(self.labels)
                self.labels.append(label)
        codes = [FAILED if label is None else self._codes[label] for label in labels]
        (self.answers if tier == LAST else self.drafts[tier])[prompts] = codes
        if tier == LAST:
            self._asked += prompts.tolist()
            for prompt in prompts.tolist():
                self.purposes.setdefault(prompt, stage)
