"""The method at work in a batch: its questions become requests, and its result the rows' labels."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.job import Job
from cascade_nb.batch.stage import Row, Stage
from cascade_nb.core.messages import Usage
from cascade_nb.core.money import to_dollars
from cascade_nb.core.protocols import Provider
from cascade_nb.core.text import counted
from cascade_nb.operations.certify.carrying import Carried, Snapshot, prompt_id
from cascade_nb.operations.certify.certificate import (
    CLASSIFIER_NAME,
    Certificate,
    CertifiedProgress,
    Phase,
)
from cascade_nb.operations.certify.classifier import Label
from cascade_nb.operations.certify.features import Ints
from cascade_nb.operations.certify.labels import label_results, warning_about
from cascade_nb.operations.certify.memory import Memory, label_of, stored_labels
from cascade_nb.operations.certify.method import CLASSIFIER, LAST, OPEN, Ask, Method, Steps
from cascade_nb.operations.certify.panel import panel
from cascade_nb.operations.certify.vectors import vectors_for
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


def _next(steps: Steps, labels: Any) -> Ask | None:
    try:
        return steps.send(labels)
    except StopIteration:  # It cannot cross a future.
        return None


class Labelling:
    """Making one adds its stages to the job, whose settings give the target."""

    def __init__(
        self, job: Job, plan: RunPlan, stage_of: Callable[[Sequence[Provider]], Stage]
    ) -> None:
        self._job, self._plan, self._models, given = job, plan, plan.providers, job.settings
        self._target = float(given["agree"]), float(given["certainty"]), int(given["seed"] or 0)
        #: A stage for each model. The cheaper models' answers are only candidates for a label.
        self.stages = [
            job.add(stage_of([model]), is_helper=at < len(self._models) - 1)
            for at, model in enumerate(self._models)
        ]
        #: It gets each row's label.
        self.stage = self.stages[LAST]
        self._vectors = vectors_for(given["embed"], job, self.stage)
        #: The rows that have a prompt, in the order in which the method numbers them.
        self._rows: list[Row] = []
        self._outputs: dict[Label, Any] = {}
        #: What became of each prompt that the last model was asked.
        self._outcomes: dict[int, Row] = {}
        self._asked_for: Counter[Phase] = Counter()
        self._guessed: Counter[str] = Counter()
        #: The rows that failed in their template, and so have no prompt.
        self._lost = 0
        self.certificate: Certificate | None = None
        job.log.asks_only_some = True

    @property
    def record(self) -> dict[str, Any] | None:
        return asdict(self.certificate) if self.certificate else None

    @property
    def reused(self) -> set[int]:
        """The positions of the rows whose stored reply took the place of a guess."""
        method = self._method
        rows = zip(self._rows, method.prompt_of.tolist(), strict=True)
        return {row.index[0] for row, prompt in rows if method.purposes.get(prompt) == "reusing"}

    def _report(self, progress: CertifiedProgress) -> None:
        self._job.panel = panel(progress)
        self._job.emit(progress)

    @property
    def _strong_model(self) -> str:
        authors = sorted({one.author for one in self._outcomes.values() if one.author})
        return " and ".join(authors) or self._models[LAST].label

    async def run(self) -> None:
        job, plan, prompts = self._job, self._plan, []
        job.begin(self.stage)
        if len(self._models) > 1 and (plan.accept or plan.min_confidence is not None):
            job.warn(
                "Under agree= the audit judges cheaper models: accept= and min_confidence= do not."
            )
        async for position in _unhurried(len(self.stage)):
            row, _ = self.stage.begin((position, 0))
            if row.status:
                self._lost += row.status == "failed"
                job.finish(self.stage, row)
            else:
                self._rows.append(row)
                prompts.append(_as_key(self.stage.prompts.fill(position)[0]))
        costs = [_relative_cost(model, self._models[LAST]) for model in self._models[:LAST]]
        embedder = self._embed if self._vectors else None
        arguments = prompts, *self._target, costs, self._lost, embedder
        self._method = Method(*arguments)
        try:
            await self._label(list(map(prompt_id, prompts)), arguments)
        finally:
            if self._vectors:
                self._vectors.stop()
            if self.certificate is None:
                self._report(CertifiedProgress("unfinished", replace(self._so_far(), bound=None)))

    def _embed(self, rows: Ints) -> Any:
        return self._vectors and self._vectors.of([self._rows[row].index[0] for row in rows])

    async def _label(self, ids: Sequence[str], arguments: Sequence[Any]) -> None:
        """`arguments` are those of the method."""
        settings = self.stage.prompts.template, *self._target, self._vectors and self._vectors.name
        self._memory = memory = Memory(self._plan, settings, ids, self._lost, self._job.hear)
        earlier = await memory.recall()
        stored = await self._stored(LAST, self._method.first_row.tolist())
        if earlier and not (memory.own or self._vectors):
            known = earlier.asked_ids
            others = {row for row in stored if ids[row] not in known}
            if others and await self._was_run_afresh(Method(*arguments), others):
                earlier = None
        if earlier:
            self._method = Carried(earlier, *arguments)
        method = self._method
        if not await self._follow(method.steps()):
            return
        has_guesses = len(method.open) > 0
        is_stored = [bool(stored.get(row)) for row in method.first_row[method.open].tolist()]
        if not await self._follow(method.reuse(method.open[np.array(is_stored, dtype=bool)])):
            return
        if has_guesses:
            await memory.keep(Snapshot.of(method))
        self._fill()
        self._certify(None if has_guesses else self._why_all_were_asked())

    async def _stored(self, tier: int, rows: Sequence[int]) -> dict[int, Label | None]:
        positions = {row: self._rows[row].index[0] for row in rows}
        return await stored_labels(self.stages[tier], positions, self._job.hear)

    async def _was_run_afresh(self, method: Method, others: set[int]) -> bool:
        """Whether this table was begun from nothing before, as release 0.2 began every table.

        It was, if the store has all the replies of the method's rounds up to one that asks about
        any of the `others`: the rows that the related table did not ask about.
        """
        steps, labels = method.steps(), None
        while ask := await asyncio.to_thread(_next, steps, labels):
            stored = await self._stored(ask.tier, ask.rows)
            if len(stored) < len(ask.rows):
                return False
            if ask.tier == LAST and others.intersection(ask.rows):
                return True
            labels = [stored[row] for row in ask.rows]
        return False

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
            put_off = self._memory.failed(ask.tier) if ask.stage != "retrying" else set()
            stage = self.stages[ask.tier]
            asked = {row: self._rows[row].index for row in rows if row not in put_off}
            try:
                is_done = await self._job.ask(stage, [position for position, _ in asked.values()])
            finally:  # What was paid for counts, even if a limit or a stop ends the round.
                ended = {row: stage.rows.get(index) for row, index in asked.items()}
                got = {
                    r: self._note(ask, r, one) for r, one in ended.items() if one and one.is_final
                }
                if ask.tier == LAST and ask.stage != "retrying":
                    self._asked_for[ask.stage] += len(got) + len(rows) - len(asked)
            if not is_done:
                return None
            await self._memory.add_failures(ask.tier, [row for row in got if got[row] is None])
            labels += map(got.get, rows)
        return labels

    def _note(self, ask: Ask, row: int, outcome: Row) -> Label | None:
        if ask.tier == LAST:
            self._outcomes[int(self._method.prompt_of[row])] = outcome
        if not outcome.has_answer:
            return None
        label = label_of(outcome.output, self.stage)
        self._outputs.setdefault(label, outcome.output)
        return label

    def _fill(self) -> None:
        """With no pause, so that a stop cannot leave guessed labels without their certificate."""
        method, first_rows = self._method, set(self._method.first_row.tolist())
        codes, answers = method.codes.tolist(), method.answers.tolist()
        for row, prompt in enumerate(method.prompt_of.tolist()):
            if answers[prompt] == OPEN:
                giver = method.audited.givers[prompt]
                source = CLASSIFIER_NAME if giver == CLASSIFIER else self._models[giver].label
                output = self._outputs[method.labels[codes[prompt]]]
                guessed = replace(
                    self._rows[row], status="completed", output=output, author=source, question=None
                )
                self._job.finish(self.stage, guessed)
                self._guessed[source] += 1
            elif row not in first_rows:
                asked, index = self._outcomes[prompt], self._rows[row].index
                copy = replace(asked, index=index, shared=True, cost=0, paid=0, lost=0)
                self._job.finish(self.stage, copy)

    def _certify(self, note: str | None) -> None:
        labels = label_results(self._method, self.stage.fields)
        certificate = self._so_far()
        if note:
            rows = certificate.rows
            bound = (rows - certificate.failed) / rows if rows else None
            certificate = replace(certificate, bound=bound)
        self.certificate = replace(certificate, labels=labels, note=note)
        if warning := warning_about(labels):
            self._job.warn(warning)
        self._report(CertifiedProgress("done", self.certificate))

    def _why_all_were_asked(self) -> str:
        method, (agree, _, _) = self._method, self._target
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
            if outcome.has_answer:
                sources[outcome.author or self._models[LAST].label] += copies
                copied += copies - 1
            else:
                failed += copies
        audits, (added, dropped) = list(method.audits), method.rows_changed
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
            embeddings=self._vectors.name if self._vectors else None,
            added=added,
            dropped=dropped,
        )

    def _costs(self) -> tuple[float | None, float | None]:
        if not all(model.price for model in self._models):
            return None, None
        outcomes, method = self._outcomes, self._method
        asked = sum(outcome.worth for outcome in outcomes.values())
        money = asked + sum(row.worth for one in self.stages[:LAST] for row in one.rows.values())
        unasked = len(method.answers) - len(outcomes)
        # Doubtful rows may be shorter or longer than most, so the random ones stand for the rest.
        typical: Sequence[int] = [one for one in set(method.sampled) if one in outcomes] or [
            *outcomes
        ]
        if not typical:
            return to_dollars(money), None
        rest = unasked * fmean(outcomes[prompt].worth for prompt in typical)
        return to_dollars(money), to_dollars(asked + round(rest))
