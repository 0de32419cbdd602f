"""The method at work in a batch: its questions become requests, and its result the rows' labels."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

from cascade_nb.batch.job import Job, JobResult
from cascade_nb.batch.stage import Row
from cascade_nb.core.messages import Usage
from cascade_nb.core.money import to_dollars
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import counted
from cascade_nb.operations.certify.certificate import (
    CLASSIFIER_NAME,
    AuditResult,
    Certificate,
    CertifiedProgress,
    Phase,
)
from cascade_nb.operations.certify.classifier import Label
from cascade_nb.operations.certify.failures import Failures
from cascade_nb.operations.certify.labels import label_results, warning_about
from cascade_nb.operations.certify.method import CLASSIFIER, LAST, OPEN, Ask, Method, Steps
from cascade_nb.operations.certify.panel import panel
from cascade_nb.operations.map import Task
from cascade_nb.values.prompt import Prompt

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


def _has_label(row: Row) -> bool:
    return row.output is not None or row.status == "completed"


def _next(steps: Steps, labels: Any) -> Ask | None:
    try:
        return steps.send(labels)
    except StopIteration:  # It cannot cross a future.
        return None


class Labelling:
    def __init__(self, job: Job, task: Task, target: tuple[float, float, int]) -> None:
        """`target` is the agreement, the certainty and the seed."""
        self._job, self._task, self._target = job, task, target
        self._models = task.plan.providers
        #: A stage for each model. The cheaper models' answers are only candidates for a label.
        self._stages = [
            job.add(task.stage([model]), is_helper=at < len(self._models) - 1)
            for at, model in enumerate(self._models)
        ]
        self._stage = self._stages[LAST]
        #: The rows that have a prompt, in the order in which the method numbers them.
        self._rows: list[Row] = []
        self._outputs: dict[Label, Any] = {}
        #: What became of each prompt that the last model was asked.
        self._outcomes: dict[int, Row] = {}
        self._asked_for: Counter[Phase] = Counter()
        self._guessed: Counter[str] = Counter()
        #: The rows that failed in their template, and so have no prompt.
        self._lost = 0
        self._certificate: Certificate | None = None
        job.log.asks_only_some, job.result = True, self._result

    def _result(self) -> JobResult:
        certificate = self._certificate and asdict(self._certificate)
        return self._task.result(self._job, self._job.panel, certificate=certificate)

    def _report(self, progress: CertifiedProgress) -> None:
        self._job.panel = panel(progress)
        self._job.emit(progress)

    @property
    def _strong_model(self) -> str:
        authors = sorted({one.author for one in self._outcomes.values() if one.author})
        return " and ".join(authors) or self._models[LAST].label

    async def run(self) -> None:
        job, plan, prompts = self._job, self._task.plan, []
        job.begin(self._stage)
        if len(self._models) > 1 and (plan.accept or plan.min_confidence is not None):
            job.warn(
                "Under agree= the audit judges cheaper models: accept= and min_confidence= do not."
            )
        async for position in _unhurried(len(self._stage)):
            row, _ = self._stage.begin((position, 0))
            if row.status:
                self._lost += row.status == "failed"
                job.finish(self._stage, row)
            else:
                self._rows.append(row)
                prompts.append(_as_key(self._stage.prompts.fill(position)[0]))
        costs = [_relative_cost(model, self._models[LAST]) for model in self._models[:LAST]]
        self._method = Method(prompts, *self._target, costs, self._lost)
        try:
            self._failures = await Failures.of(plan, prompts, self._target, job.hear)
            if await self._follow(self._method.steps()):
                self._fill()
                self._certify()
        finally:
            if self._certificate is None:
                self._report(CertifiedProgress("unfinished", replace(self._so_far(), bound=None)))

    async def _follow(self, steps: Steps) -> bool:
        labels = None
        while ask := await asyncio.to_thread(_next, steps, labels):
            if (labels := await self._answer(ask)) is None:
                return False
        return True

    async def _answer(self, ask: Ask) -> list[Label | None] | None:
        """In parts, for the view's sake. Each is long, since its last rows run with few others."""
        size = max(8 * self._job.settings["concurrency"], math.ceil(len(ask.rows) / 20))
        labels: list[Label | None] = []
        for start in range(0, len(ask.rows), size):
            wrong = sum(one != other for one, other in zip(labels, ask.expected, strict=False))
            checking = (len(ask.rows), start, wrong) if ask.expected else None
            self._report(CertifiedProgress(ask.stage, self._so_far(), checking))
            rows = ask.rows[start : start + size]
            # A row that failed in an earlier run fails here too, until the method has ended.
            put_off = self._failures.rows(ask.tier) if ask.stage != "retrying" else set()
            stage = self._stages[ask.tier]
            asked = {row: self._rows[row].index for row in rows if row not in put_off}
            if not await self._job.ask(stage, [position for position, _ in asked.values()]):
                return None
            got = {row: self._note(ask, row, stage.rows[index]) for row, index in asked.items()}
            await self._failures.add(ask.tier, [row for row in got if got[row] is None])
            labels += map(got.get, rows)
            if ask.tier == LAST and ask.stage != "retrying":
                self._asked_for[ask.stage] += len(rows)
        return labels

    def _note(self, ask: Ask, row: int, outcome: Row) -> Label | None:
        if ask.tier == LAST:
            self._outcomes[int(self._method.prompt_of[row])] = outcome
        if not _has_label(outcome):
            return None
        label = tuple(field.read(outcome.output) for field in self._stage.fields)
        self._outputs.setdefault(label, outcome.output)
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
                guessed = replace(
                    self._rows[row], status="completed", output=output, author=source, question=None
                )
                self._job.finish(self._stage, guessed)
                self._guessed[source] += 1
            elif row not in first_rows:
                asked, index = self._outcomes[prompt], self._rows[row].index
                copy = replace(asked, index=index, shared=True, cost=0, paid=0, lost=0)
                self._job.finish(self._stage, copy)

    def _certify(self) -> None:
        method = self._method
        labels, note = label_results(method, self._stage.fields), self._why_all_were_asked()
        certificate = self._so_far()
        if note:
            rows = certificate.rows
            bound = (rows - certificate.failed) / rows if rows else None
            certificate = replace(certificate, bound=bound)
        self._certificate = replace(certificate, labels=labels, note=note)
        if warning := warning_about(labels):
            self._job.warn(warning)
        self._report(CertifiedProgress("done", self._certificate))

    def _why_all_were_asked(self) -> str | None:
        method, (agree, _, _) = self._method, self._target
        if len(method.open):
            return None
        prompts, target = len(method.answers), f"{agree * 100:g}% agreement"
        if not prompts:
            return "No row has a prompt, so nothing was asked."
        if method.failed_rows > method.allowed:
            failed = counted(method.failed_rows + self._lost, "row")
            why = f"{failed} failed, which is too many for {target}"
        elif method.is_too_small:
            what = "row" if prompts == len(self._rows) else "distinct prompt"
            why = f"with only {counted(prompts, what)}, an audit of {target} would save little"
        else:
            why = f"nothing cheaper could be shown to reach {target}"
        return f"{self._strong_model} was asked about every row: {why}."

    def _so_far(self) -> Certificate:
        method, rows = self._method, len(self._rows) + self._lost
        sources, failed, copied = Counter(self._guessed), self._lost, 0
        for prompt, outcome in self._outcomes.items():
            copies = int(method.copies[prompt])
            if _has_label(outcome):
                sources[outcome.author or self._models[LAST].label] += copies
                copied += copies - 1
            else:
                failed += copies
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
            copied=copied,
            failed=failed,
            sources=dict(sources),
            audits=audits,
            corrected=method.corrected_rows if audits else 0,
            bound=(rows - method.open_wrong - method.failed_rows - self._lost) / rows
            if audits
            else None,
            cost=cost,
            full_cost=full_cost,
            saved=None if cost is None or full_cost is None else round(full_cost - cost, 12),
        )

    def _costs(self) -> tuple[float | None, float | None]:
        if not all(model.price for model in self._models):
            return None, None
        outcomes, method = self._outcomes, self._method
        asked = sum(outcome.worth for outcome in outcomes.values())
        money = asked + sum(row.worth for one in self._stages[:LAST] for row in one.rows.values())
        unasked = len(method.answers) - len(outcomes)
        # Doubtful rows may be shorter or longer than most, so the random ones stand for the rest.
        typical: Sequence[int] = [one for one in set(method.sampled) if one in outcomes] or [
            *outcomes
        ]
        if not typical:
            return to_dollars(money), None
        rest = unasked * fmean(outcomes[prompt].worth for prompt in typical)
        return to_dollars(money), to_dollars(asked + round(rest))
