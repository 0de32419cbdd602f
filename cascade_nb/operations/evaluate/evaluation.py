"""What `evaluate` gives: each prompt and model's answers, scored against the gold labels."""

import math
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from cascade_nb.blocks import Block, Callout, Note, Shown
from cascade_nb.core.text import counted
from cascade_nb.operations.evaluate import exhibit
from cascade_nb.operations.evaluate.scores import Difference, Trial, compare

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Shown):
    trials: Sequence[Trial]
    #: The columns that the prompts use, and the gold label as `truth`, for the scored rows.
    inputs: "pd.DataFrame" = field(repr=False)
    #: Rows that were not asked, since they have no gold label.
    left_out: int = 0
    #: The rows with a gold label, of which a sample may have been scored.
    labelled: int = 0

    def _blocks(self) -> list[Block]:
        scored, unfinished = len(self.inputs), len(self.trials) - len(self.finished)
        of = f", a sample of the {self.labelled:,} with a gold label" * (scored < self.labelled)
        left_out = f" Left out for want of a gold label: {self.left_out:,}." * bool(self.left_out)
        missing = (
            f"There are no scores for {unfinished} of {len(self.trials)}, which are unfinished."
        )
        return [
            exhibit.scores([*self.trials, self.baseline]),
            Note(f"{counted(scored, 'row')}{of}.{left_out}{exhibit.captions(self.trials)}"),
            Callout(self.verdict, "info"),
            *[Callout(missing)] * bool(unfinished),
            *(Callout(one.failure_note) for one in self.finished if one.failed),
            *([exhibit.tests(self.best, self.differences)] if self.best else []),
            *exhibit.chart(self.finished, self.baseline),
            *(exhibit.mistakes(one, one is self.best) for one in self.finished),
        ]

    def __await__(self) -> Generator[None, None, "Evaluation"]:
        """So that `await evaluate(...)` gives the same as `evaluate(...)`."""
        yield from ()
        return self

    @cached_property
    def baseline(self) -> Trial:
        """Always giving the commonest gold label."""
        truth = self.trials[0].truth
        label = min(Counter(truth).items(), key=lambda pair: (-pair[1], pair[0]))[0]
        name = f"always {label!r}"
        return Trial(name, "", name, truth, [label] * len(truth), cost_per_1000=0.0)

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.unfinished]

    @property
    def best(self) -> Trial | None:
        """The most accurate of the finished trials; of equals, the cheapest."""
        return min(
            self.finished,
            key=lambda one: (-sum(one.right), math.isnan(one.cost_per_1000), one.cost_per_1000),
            default=None,
        )

    @cached_property
    def differences(self) -> list[tuple[Trial, Difference]]:
        """The best against each of the others, and last against the baseline."""
        best, contenders = self.best, [*self.finished, self.baseline]
        return [
            (other, compare(best.right, other.right, len(contenders)))
            for other in contenders
            if best and other is not best
        ]

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each prompt and model, in the order given."""
        import pandas as pd

        table = pd.DataFrame(
            {"prompt": one.prompt, "model": one.model, **one.scores._asdict()}
            | {"failed": one.failed, "cost_per_1000": one.cost_per_1000}
            | {"unfinished": one.unfinished}
            for one in self.trials
        )
        records = {one.name: one.record for one in self.trials}
        counts = {"rows": len(self.inputs), "left_out": self.left_out}
        table.attrs = {"cascade": {**counts, "trials": records}}
        return table

    @property
    def answers(self) -> "pd.DataFrame":
        """Every scored row: its input, its gold label, and each finished trial's answer."""
        import pandas as pd

        given = pd.DataFrame({one.name: one.answers for one in self.finished}, dtype=object)
        both = pd.concat([self.inputs.reset_index(drop=True), given], axis="columns")
        return both.set_axis(self.inputs.index)

    @property
    def disagreements(self) -> "pd.DataFrame":
        """The rows of `answers` on which any trial differs from the gold label."""
        rows = enumerate(zip(*(one.right for one in self.finished), strict=True))
        return self.answers.iloc[[position for position, right in rows if not all(right)]]

    @property
    def confusions(self) -> dict[str, "pd.DataFrame"]:
        """For each finished trial, rows counted by gold label (down) and by answer (across)."""
        import pandas as pd

        def matrix(trial: Trial) -> pd.DataFrame:
            gold = sorted(set(trial.truth))
            given = gold + sorted({answer for _, answer in trial.confusion} - set(gold))
            counts = [[trial.confusion[label, answer] for answer in given] for label in gold]
            return pd.DataFrame(
                counts, pd.Index(gold, name="truth"), pd.Index(given, name="answer")
            )

        return {trial.name: matrix(trial) for trial in self.finished}

    @property
    def verdict(self) -> str:
        """Whether the best differs from the rest by more than chance."""
        if not (best := self.best):
            return ""
        *others, (baseline, against_baseline) = self.differences
        sentences = []
        if beaten := [one.name for one, difference in others if difference.is_real]:
            sentences.append(f"{best.name} beats {', '.join(beaten)} by more than chance.")
        if level := [one.name for one, difference in others if not difference.is_real]:
            rows = counted(len(best.truth), "row")
            sentences.append(f"On {rows}, {best.name} cannot be told from {', '.join(level)}.")
        if not against_baseline.is_real:
            relation = "is not shown to be better than"
        elif against_baseline.only_best > against_baseline.only_other:
            relation = "beats"
        else:
            relation = "is worse than"
        return " ".join([*sentences, f"{best.name} {relation} the baseline, {baseline.name}."])
