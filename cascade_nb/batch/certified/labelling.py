"""The method at work in a batch: its questions become requests, and its result the rows' labels."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from cascade_nb.batch.certified.classifier import Label
from cascade_nb.batch.certified.events import (
    CLASSIFIER_NAME,
    AuditResult,
    Certificate,
    CertifiedProgress,
    Stage,
)
from cascade_nb.batch.certified.labels import label_results, warning_about
from cascade_nb.batch.certified.method import CLASSIFIER, LAST, OPEN, Ask, Method, Steps
from cascade_nb.batch.certified.outputs import fields_of
from cascade_nb.batch.outcome import Outcome, authors
from cascade_nb.core.events import Notice
from cascade_nb.core.messages import Usage
from cascade_nb.core.money import to_dollars
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import counted
from cascade_nb.values.prompt import Prompt

if TYPE_CHECKING:
    from cascade_nb.batch.map import Batch

#: Models are compared by their list prices for this, since a replayed row costs nothing.
_TYPICAL_REQUEST = Usage(300, 10)
#: A cheaper model's cost as a share of the last one's: where prices cannot tell, and at least.
_UNKNOWN_COST, _LEAST_COST = 0.1, 0.01
_ROWS_AT_A_TIME = 500


@dataclass(frozen=True)
class _WithFiles:
    """A prompt whose files tell it from others, though the classifier reads only its text."""

    text: str
    digests: tuple[str, ...] = field(repr=False)

    def __str__(self) -> str:
        return self.text


def _as_key(prompt: Prompt) -> Hashable:
    if isinstance(prompt, str):
        return prompt
    text = "\n".join(part if isinstance(part, str) else "" for part in prompt)
    return _WithFiles(text, tuple(part.digest for part in prompt if not isinstance(part, str)))


def _relative_cost(model: Provider, last: Provider) -> float:
    if not model.price or not last.price or last.price.free:
        return _UNKNOWN_COST
    return max(_LEAST_COST, model.price.cost(_TYPICAL_REQUEST) / last.price.cost(_TYPICAL_REQUEST))


async def _unhurried(count: int) -> AsyncIterator[int]:
    """Like `range`, but it lets the view and a stop in."""
    for at in range(count):
        if not at % _ROWS_AT_A_TIME:
            await asyncio.sleep(0)
        yield at


def _next(steps: Steps, labels: Any) -> Ask | None:
    try:
        return steps.send(labels)
    except StopIteration:  # It cannot cross a future.
        return None


class Labelling:
    @classmethod
    async def of(cls, batch: "Batch") -> "Labelling":
        prompts = {
            position: _as_key(prompt)
            async for position in _unhurried(len(batch))
            if (prompt := batch.prompt(position)) is not None
        }
        return cls(batch, prompts)

    def __init__(self, batch: "Batch", prompts: dict[int, Hashable]) -> None:
        plan, options = batch.plan, batch.options
        assert plan.output and options.agree
        self._batch, self._positions = batch, list(prompts)
        self._fields = fields_of(plan.output.kind)
        self._models = plan.providers
        self._target = float(options.agree), float(options.certainty), options.seed or 0
        costs = [_relative_cost(model, self._models[LAST]) for model in self._models[:LAST]]
        self._method = Method(list(prompts.values()), *self._target, costs)
        self._outputs: dict[Label, Any] = {}
        #: The last model's outcome for each prompt that it was asked.
        self._outcomes: dict[int, Outcome] = {}
        self._asked_for: Counter[Stage] = Counter()
        self._filled: Counter[str] = Counter()
        self._money = self._copied = self._failed = 0

    @property
    def _strong_model(self) -> str:
        return " and ".join(authors(self._outcomes.values())) or self._models[LAST].label

    async def run(self) -> None:
        batch, plan = self._batch, self._batch.plan
        if len(self._models) > 1 and (plan.accept or plan.min_confidence is not None):
            text = (
                "Under agree= the audit judges cheaper models: accept= and min_confidence= do not."
            )
            batch.emit(Notice(text, warning=True))
        try:
            if await self._follow(self._method.steps()):
                self._fill()
                self._certify()
        finally:
            if batch.certificate is None:
                batch.emit(CertifiedProgress("unfinished", replace(self._so_far(), bound=None)))

    async def _follow(self, steps: Steps) -> bool:
        labels = None
        while ask := await asyncio.to_thread(_next, steps, labels):
            if (labels := await self._answer(ask)) is None:
                return False
        return True

    async def _answer(self, ask: Ask) -> list[Label | None] | None:
        """In parts, for the view's sake. Each is long, since its last rows run with few others."""
        size = max(8 * self._batch.options.concurrency, math.ceil(len(ask.rows) / 20))
        labels: list[Label | None] = []
        for start in range(0, len(ask.rows), size):
            wrong = sum(one != other for one, other in zip(labels, ask.expected, strict=False))
            checking = (len(ask.rows), start, wrong) if ask.expected else None
            self._batch.emit(CertifiedProgress(ask.stage, self._so_far(), checking))
            rows = ask.rows[start : start + size]
            outcomes = await self._batch.ask([self._positions[row] for row in rows], ask.tier)
            if outcomes is None:
                return None
            labels += [self._note(ask, *pair) for pair in zip(rows, outcomes, strict=True)]
        return labels

    def _note(self, ask: Ask, row: int, outcome: Outcome) -> Label | None:
        self._money += outcome.first_money
        label = None
        if outcome.output is not None or outcome.status == "completed":
            label = tuple(field.read(outcome.output) for field in self._fields)
            self._outputs.setdefault(label, outcome.output)
        if ask.tier == LAST:
            prompt = int(self._method.prompt_of[row])
            copies = int(self._method.copies[prompt])
            self._outcomes[prompt] = outcome
            self._asked_for[ask.stage] += 1
            if label is None:
                self._failed += copies
            else:
                self._copied += copies - 1
                self._filled[outcome.author or self._strong_model] += copies
        return label

    def _fill(self) -> None:
        """With no pause, so that a stop cannot leave guessed labels without their certificate."""
        method, first_rows = self._method, set(self._method.first_row.tolist())
        codes, answers = method.codes.tolist(), method.answers.tolist()
        for row, prompt in enumerate(method.prompt_of.tolist()):
            if answers[prompt] == OPEN:
                giver = method.audits[-1].givers[prompt]
                source = CLASSIFIER_NAME if giver == CLASSIFIER else self._models[giver].label
                output = self._outputs[method.labels[codes[prompt]]]
                self._batch.fill(self._positions[row], output, source)
                self._filled[source] += 1
            elif row not in first_rows:
                self._batch.share(self._positions[row], self._positions[method.first_row[prompt]])

    def _certify(self) -> None:
        method, batch = self._method, self._batch
        labels, note = label_results(method, self._fields), self._why_all_were_asked()
        certificate = self._so_far()
        if note:
            rows = certificate.rows
            bound = (rows - self._failed) / rows if rows else None
            certificate = replace(certificate, bound=bound)
            batch.warn(note)
        certificate = replace(certificate, labels=labels, note=note)
        if warning := warning_about(labels):
            batch.emit(Notice(warning, warning=True))
        batch.certificate = asdict(certificate)
        batch.emit(CertifiedProgress("done", certificate))

    def _why_all_were_asked(self) -> str | None:
        method, (agree, _, _) = self._method, self._target
        if len(method.open):
            return None
        prompts, target = len(method.answers), f"{agree * 100:g}% agreement"
        if not prompts:
            return "No row has a prompt, so nothing was asked."
        if self._failed > method.allowed:
            why = f"{counted(self._failed, 'row')} failed, which is too many for {target}"
        elif method.is_too_small:
            what = "row" if prompts == len(self._positions) else "distinct prompt"
            why = f"with only {counted(prompts, what)}, an audit of {target} would save little"
        else:
            why = f"nothing cheaper could be shown to reach {target}"
        return f"{self._strong_model} was asked about every row: {why}."

    def _so_far(self) -> Certificate:
        method, rows = self._method, len(self._positions)
        audits = [
            AuditResult(
                one.population, len(one.drawn), one.wrong, round(one.chance, 12), one.most_wrong
            )
            for one in method.audits
        ]
        cost, full_cost = self._costs()
        return Certificate(
            self._strong_model,
            *self._target,
            rows=rows,
            asked=len(self._outcomes),
            asked_for=dict(self._asked_for),
            copied=self._copied,
            failed=self._failed,
            sources=dict(self._filled),
            audits=audits,
            corrected=method.corrected_rows if audits else 0,
            bound=(rows - method.open_wrong - method.failed_rows) / rows if audits else None,
            cost=cost,
            full_cost=full_cost,
            saved=None if cost is None or full_cost is None else round(full_cost - cost, 12),
        )

    def _costs(self) -> tuple[float | None, float | None]:
        if not all(model.price for model in self._models):
            return None, None
        outcomes, method = self._outcomes, self._method
        unasked = len(method.answers) - len(outcomes)
        # Doubtful rows may be shorter or longer than most, so the random ones stand for the rest.
        typical: Sequence[int] = [one for one in set(method.sampled) if one in outcomes] or [
            *outcomes
        ]
        if not typical:
            return to_dollars(self._money), None
        rest = unasked * fmean(outcomes[prompt].first_money for prompt in typical)
        asked = sum(outcome.first_money for outcome in outcomes.values())
        return to_dollars(self._money), to_dollars(asked + round(rest))
