"""The outcomes of a batch's rows as they come in, and the summary of them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cascade_nb.assembly.plan import RunPlan
from cascade_nb.batch.fields import label_text
from cascade_nb.batch.options import MapOptions
from cascade_nb.batch.outcome import UNFINISHED, Outcome, plus
from cascade_nb.batch.projection import Projection
from cascade_nb.batch.prompts import Prompts
from cascade_nb.batch.rows import Rows
from cascade_nb.batch.summary import ShownRow, Summary
from cascade_nb.batch.tally import Tally
from cascade_nb.core.messages import Message
from cascade_nb.core.text import one_line
from cascade_nb.values.frames import ends, label_of
from cascade_nb.values.render import render

ROWS_SHOWN, SAMPLE_SHOWN = 10, 30
#: The budget that is suggested has this much room above the projected cost.
HEADROOM = 1.15
_UNSEEN_TOKENS = 2000


class Results:
    def __init__(self, plan: RunPlan, rows: Rows, prompts: Prompts, options: MapOptions) -> None:
        self._plan, self._rows, self._prompts, self._draws = plan, rows, prompts, options.draws
        self._outcomes: list[Outcome | None] = [None] * (len(rows) * options.draws)
        #: What was paid for a row besides its final run.
        self._other_costs: dict[int, float | None] = {}
        self._answered_prompts: set[int] = set()
        self.tally = Tally(plan.output and plan.output.kind)
        self.resumable = bool(plan.store) and all(one.replayable for one in plan.providers)
        prices = [provider.price for provider in plan.providers]
        self._projection = None
        if prices[0] and all(prices) and options.agree is None:
            self._projection = Projection(
                prompts, rows.population, options.draws, prices[0], self.resumable
            )

    def __getitem__(self, slot: int) -> Outcome | None:
        return self._outcomes[slot]

    def add(self, slot: int, outcome: Outcome, question: Message | None = None) -> Outcome:
        position, draw = divmod(slot, self._draws)
        if self.resumable and question and outcome.model:
            key = hash((question.digest, draw))
            if outcome.replayed and key in self._answered_prompts:
                outcome = outcome._replace(shared=True)
            self._answered_prompts.add(key)
        if self._projection and question and not (outcome.shared or outcome.status in UNFINISHED):
            self._projection.add(self._rows.places[position], outcome.first_money)
        self._outcomes[slot] = outcome
        self.tally.add(slot, outcome)
        return outcome

    def add_cost(self, slot: int, cost: float | None) -> None:
        self._other_costs[slot] = plus(self._other_costs.get(slot, 0.0), cost)

    def outcomes(self, unreached: Outcome) -> list[Outcome]:
        outcomes = [outcome or unreached for outcome in self._outcomes]
        for slot, cost in self._other_costs.items():
            outcomes[slot] = outcomes[slot]._replace(cost=plus(outcomes[slot].cost, cost))
        return outcomes

    def so_far(self) -> Summary:
        return self._summary(list(self.tally.latest))

    def at_the_end(self, unreached: Outcome, used_by_others: int = 0) -> Summary:
        """`used_by_others` is what the budget had lost before the batch began."""
        statuses = self.tally.statuses
        left = len(self._outcomes) - statuses.total()
        cut_short = [status for status in UNFINISHED if statuses[status]]
        ended_by = unreached.status if left else cut_short[0] if cut_short else None
        ran = [s for s, one in enumerate(self._outcomes) if one and one.status not in UNFINISHED]
        is_sample = len(self._rows) < len(self._rows.population)
        steps = ends(len(ran), SAMPLE_SHOWN if is_sample else ROWS_SHOWN)
        summary = self._summary([ran[step] for step in steps])
        reasons = (one.error for one in self._outcomes if one and one.status == ended_by)
        return replace(
            summary,
            statuses=_commonest_first(statuses + Counter({unreached.status: left})),
            unfinished=left + sum(statuses[status] for status in UNFINISHED),
            ended_by=ended_by,
            reason=unreached.error if left else next(reasons, None),
            budget_to_finish=summary.cost_of_all and self._budget_for(summary, used_by_others),
        )

    def _summary(self, slots: Sequence[int]) -> Summary:
        tally = self.tally
        costs = self._projection.costs() if self._projection else None
        return Summary(
            rows=len(self._outcomes),
            total=len(self._rows.population) * self._draws,
            draws=self._draws,
            statuses=_commonest_first(tally.statuses),
            shared=tally.shared,
            replayed=tally.replayed,
            replayed_money=tally.replayed_money,
            cost_of_all=costs[0] if costs else None,
            cost_to_finish=costs[1] if costs else None,
            resumable=self.resumable,
            causes=tally.causes(self._label),
            labels=tally.labels(),
            input_names=[field.text for field in self._prompts.fields],
            answer_names=[field.name for field in tally.fields],
            shown=list(map(self._shown, slots)),
        )

    def _budget_for(self, summary: Summary, used_by_others: int) -> int:
        """The last requests need room for their worst case, which is far above their cost."""
        assert summary.cost_of_all
        last, prompts = self._plan.providers[-1], self._prompts
        text = [self._plan.opening(()).system, prompts.template, *prompts.shared.values()]
        tokens = _UNSEEN_TOKENS + sum(map(len, text))
        worst = (
            last.price.worst(tokens, min(last.least_output, last.max_tokens)) if last.price else 0
        )
        money = summary.cost_of_all * (HEADROOM + 4 / summary.total) + 2 * worst + used_by_others
        step: int = 10 ** (len(str(int(money))) - 2)
        return math.ceil(money / step) * step

    def _label(self, slot: int) -> str:
        position, draw = divmod(slot, self._draws)
        label = one_line(label_of(self._rows.label(position)), 40)
        return label if self._draws == 1 else f"{label} #{draw}"

    def _shown(self, slot: int) -> ShownRow:
        outcome = self._outcomes[slot]
        assert outcome
        inputs = self._prompts.previews(self._rows.places[slot // self._draws])
        answers = [_brief(field.read(outcome.output)) for field in self.tally.fields]
        return ShownRow(self._label(slot), inputs, answers, outcome.status)


def _commonest_first(statuses: Counter[str]) -> dict[str, int]:
    return dict(sorted(statuses.items(), key=lambda pair: (-pair[1], pair[0])))


def _brief(value: Any) -> str:
    if value is None:
        return ""
    return one_line(label_text(value) if isinstance(value, str | bool) else render(value).text, 300)
