"""What `evaluate` gives: how each prompt and model did on each case."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import isnan
from typing import TYPE_CHECKING, Any

from cascade_nb.batch.stage import Row, Stage
from cascade_nb.blocks import Block, Callout, Note, Shown, as_text
from cascade_nb.core.checks import is_number, require
from cascade_nb.core.text import counted
from cascade_nb.operations.evaluate import exhibit
from cascade_nb.operations.evaluate.cases import Cases
from cascade_nb.operations.evaluate.scores import Difference, Run, Trial, Verdict, compare

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Shown):
    """The scores of each prompt and model, which `evaluate` returns.

    It displays as a table of scores, a chart of accuracy against cost, and the failures.

    Example:
        ```python
        from cascade_nb import ScriptedModel, evaluate

        rows = [{"text": "Superb", "gold": "good"}, {"text": "Awful", "gold": "bad"}]
        scores = evaluate(rows, "Good or bad? {text}", "gold", ScriptedModel(["good"]))
        assert list(scores.table.accuracy) == [0.5]
        assert list(scores.disagreements.text) == ["Awful"]
        scores.require(0.5)
        ```
    """

    trials: Sequence[Trial]
    _cases: Cases
    #: The stage of each trial.
    _stages: Sequence[Stage]
    #: How many cases were not scored, since a value that a prompt needs is missing.
    skipped: int
    #: The records of the judges' stages.
    _judges: dict[str, Any]

    def __await__(self) -> Generator[None, None, "Evaluation"]:
        """So that `await evaluate(...)` gives the same as `evaluate(...)`."""
        yield from ()
        return self

    @property
    def left_out(self) -> int:
        """How many rows were not asked, since they expect nothing."""
        return self._cases.left_out

    @cached_property
    def baseline(self) -> Trial | None:
        """Always giving the commonest gold label. There is none if more than labels is scored."""
        first = self.trials[0]
        if self._cases.names != ["truth"] or not first.runs:
            return None
        truth = [gold for gold, _ in first.labelled]
        label = min(Counter(truth).items(), key=lambda pair: (-pair[1], pair[0]))[0]
        row, name = Row((0, 0), "completed"), f"always {label!r}"
        runs = [Run(row, {"truth": Verdict(one == label)}, one, label) for one in truth]
        return Trial(
            name, "", name, runs, first.draws, 0.0, is_evenly_spaced=first.is_evenly_spaced
        )

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.runs and not trial.unfinished]

    @property
    def best(self) -> Trial | None:
        """The most accurate of the finished trials; of equals, the cheapest."""
        return min(
            self.finished,
            key=lambda one: (-sum(one.right), isnan(one.cost_per_1000), one.cost_per_1000),
            default=None,
        )

    @cached_property
    def differences(self) -> list[tuple[Trial, Difference]]:
        """The best against each of the others, and last against the baseline."""
        best, contenders = self.best, [*self.finished, *filter(None, [self.baseline])]
        return [
            (other, compare(best.right, other.right, len(contenders)))
            for other in contenders
            if best and other is not best and not best.is_evenly_spaced
        ]

    @property
    def table(self) -> "pd.DataFrame":
        """A row of scores for each prompt and model, in the order given."""
        import pandas as pd

        gold, checks = self._cases.gold, self._checks
        table = pd.DataFrame(
            {"prompt": one.prompt, "model": one.model, **one.scores._asdict()}
            | {"failed": one.failed, "cost_per_1000": one.cost_per_1000}
            | {"unfinished": one.unfinished}
            | ({"always": one.always} if one.draws > 1 else {})
            | {name: one.share(name) for name in checks}
            | {
                f"f1_{k}": v
                for k, v in one.f1.items()
                if gold and gold.is_list and not one.unfinished
            }
            for one in self.trials
        )
        counts = {
            "rows": len(self.trials[0].right),
            "left_out": self.left_out,
            "skipped": self.skipped,
        }
        records = {"trials": {one.name: one.record for one in self.trials}, "judges": self._judges}
        table.attrs = {"cascade": counts | records}
        return table

    @property
    def _checks(self) -> list[str]:
        """The checks that have a column of their own. Labels alone need none but `accuracy`."""
        return [] if self._cases.names == ["truth"] else self._cases.names

    @property
    def runs(self) -> "pd.DataFrame":
        """Every run, on its case's index: whether it passed, why not, its calls and its result."""
        pairs = [(trial, run) for trial in self.trials for run in trial.runs]
        runs = [run for _, run in pairs]
        verdicts = {
            name: [run.verdicts.get(name, Verdict(None)).passed for run in runs]
            for name in self._cases.checks
        }
        is_cut = any(run.row.cut for run in runs)
        columns: dict[str, list[Any]] = {
            "prompt": [trial.prompt for trial, _ in pairs],
            "model": [trial.model for trial, _ in pairs],
            "draw": [run.row.index[1] for run in runs],
            "passed": [bool(run.passed) for run in runs],
            "why": [run.why or None for run in runs],
            **({"cut": [run.row.cut for run in runs]} if is_cut else {}),
            **verdicts,
            "calls": [run.made for run in runs],
            "output": [run.row.output for run in runs],
            "status": [run.row.status for run in runs],
            "result": [run.row.kept for run in runs],
        }
        kinds: dict[str, Any] = {"draw": int, "passed": bool} | ({"cut": bool} if is_cut else {})
        kinds |= dict.fromkeys(verdicts, "boolean")
        return self._frame(columns, runs).astype(kinds)

    def _frame(self, columns: dict[Any, list[Any]], runs: Sequence[Run]) -> "pd.DataFrame":
        import pandas as pd

        table = self._cases.table
        places = [table.places[run.row.index[0]] for run in runs]
        index = pd.Index(places) if table.index is None else table.index.take(places)
        series = {name: pd.Series(values, dtype=object) for name, values in columns.items()}
        return pd.DataFrame(series).set_axis(index)

    def _answers(self, rows: Sequence[int]) -> dict[Any, list[Any]]:
        """The columns of `answers`, for these positions among each trial's runs."""
        table, gold, runs = (
            self._cases.table,
            self._cases.gold,
            [self.trials[0].runs[n] for n in rows],
        )
        used = (name for name in table.columns if any(s.prompts.uses(name) for s in self._stages))
        columns = {
            "input_truth" if name == "truth" else name: [
                table.value(one.row.index[0], name) for one in runs
            ]
            for name in used
        }
        columns |= {"truth": [run.truth for run in runs]} if gold else {}
        columns |= {"draw": [run.row.index[1] for run in runs]} if self.trials[0].draws > 1 else {}
        for trial in self.finished:
            runs = [trial.runs[row] for row in rows]
            name = f"{trial.name} (answer)" if trial.name in columns else trial.name
            columns[name] = [run.label if gold else run.row.output for run in runs]
            for field in self._stages[0].fields if gold else ():
                if gold and field.path != gold.field.path:
                    columns[f"{name}.{field.name}"] = [field.read(run.row.output) for run in runs]
        return columns

    @property
    def answers(self) -> "pd.DataFrame":
        """Every scored case: its input, its gold label, and each finished trial's answer."""
        runs = self.trials[0].runs
        return self._frame(self._answers(range(len(runs))), runs)

    @cached_property
    def _disagreeing(self) -> list[int]:
        each = enumerate(zip(*(one.runs for one in self.finished), strict=True))
        return [at for at, runs in each if not all(run.passed for run in runs)]

    @property
    def disagreements(self) -> "pd.DataFrame":
        """The rows of `answers` that any trial got wrong."""
        return self.answers.iloc[self._disagreeing]

    @property
    def confusions(self) -> dict[str, "pd.DataFrame"]:
        """For each finished trial, runs counted by gold label (down) and by answer (across)."""
        import pandas as pd

        def matrix(trial: Trial) -> pd.DataFrame:
            gold = sorted({label for label, _ in trial.confusion})
            given = gold + sorted({answer for _, answer in trial.confusion} - set(gold))
            counts = [[trial.confusion[label, answer] for answer in given] for label in gold]
            return pd.DataFrame(
                counts, pd.Index(gold, name="truth"), pd.Index(given, name="answer")
            )

        return {trial.name: matrix(trial) for trial in self.finished if trial.labelled}

    @property
    def verdict(self) -> str:
        """Whether the best differs from the rest by more than chance."""
        if not (best := self.best):
            return ""
        if best.is_evenly_spaced:
            return (
                "These rows are evenly spaced and not random, so the scores hold for them alone, "
                "with no interval or test. For those, give seed=0 (--seed 0)."
            )
        others = [pair for pair in self.differences if pair[0] is not self.baseline]
        sentences = []
        if beaten := [one.name for one, difference in others if difference.is_real]:
            sentences.append(f"{best.name} beats {', '.join(beaten)} by more than chance.")
        if level := [one.name for one, difference in others if not difference.is_real]:
            rows = counted(len(best.right), self._noun)
            sentences.append(f"On {rows}, {best.name} cannot be told from {', '.join(level)}.")
        if baseline := self.baseline:
            relation = "beats" if sum(best.right) > sum(baseline.right) else "is worse than"
            if not self.differences[-1][1].is_real:
                relation = "is not shown to be better than"
            sentences.append(f"{best.name} {relation} the baseline, {baseline.name}.")
        return " ".join(sentences)

    def require(self, share: float = 1.0) -> None:
        """Raise an `AssertionError` that lists the failures, unless enough runs passed.

        It uses the observed share, for each prompt and model. An unfinished or skipped run fails.

        Args:
            share: The least share of runs that must pass, from 0 to 1.
        """
        __tracebackhide__ = True
        require(
            is_number(share) and share <= 1,
            f"require takes a share from 0 to 1, such as 0.9, not {share!r}.",
        )
        said: list[Block] = []
        for trial, stage in zip(self.trials, self._stages, strict=True):
            passed, runs = sum(trial.right), len(trial.runs) + self.skipped * trial.draws
            if not runs or passed < Fraction(str(share)) * runs:
                count = f"{passed:,} of {counted(runs, 'run')} ({passed / max(1, runs):.1%})"
                said.append(
                    Note(f"{trial.name} passed {count}, and {share * 100:g}% are required.")
                )
                said += exhibit.failures([(trial, stage)], most=50, with_unfinished=True)
        if said:
            skipped = (
                f"Not run, for want of a value in the prompt: {counted(self.skipped, 'case')}."
            )
            said += [Note(skipped)] * bool(self.skipped)
            raise AssertionError(as_text(said))

    @property
    def _noun(self) -> str:
        return "case" if self._checks else "row"

    def _blocks(self) -> list[Block]:
        rows = [run.row for one in self.trials for run in one.runs if not run.row.shared]
        replayed = sum(row.replayed for row in rows)
        mark = "[replayed]" if replayed == len(rows) else "[partly replayed]"
        return [*self._findings(), Note(mark * bool(replayed))]

    def _findings(self) -> list[Block]:
        """The blocks without the mark of a replay, which a job's view gives for itself."""
        best, gold, trials = self.best, self._cases.gold, self.trials
        if self._checks:
            mistakes = exhibit.failures(list(zip(trials, self._stages, strict=True)))
        else:
            shown = self._disagreeing[: exhibit.FAILURES_SHOWN]
            indices = [trials[0].runs[at].row.index for at in shown]
            total = len(self._disagreeing)
            mistakes = exhibit.disagreements(self._stages[0], indices, self._answers(shown), total)
        return [
            exhibit.scores([*trials, *filter(None, [self.baseline])], self._checks),
            Note(self._extent + exhibit.captions(trials)),
            Callout(self.verdict, "warn" if self._cases.is_evenly_spaced else "info"),
            *self._cautions(),
            *mistakes,
            *([exhibit.tests(best, self.differences)] if best and self.differences else []),
            *exhibit.chart(self.finished, self.baseline),
            *(
                exhibit.by_label(self.finished)
                if gold and gold.is_list
                else [exhibit.mistakes(one, one is best) for one in self.finished if one.labelled]
            ),
        ]

    @property
    def _extent(self) -> str:
        first, table = self.trials[0], self._cases.table
        expected = "wanted calls" if "calls" in self._cases.names else "a gold label"
        said = counted(len(first.right), self._noun) + f", {first.draws} draws of each" * (
            first.draws > 1
        )
        said += f", a sample of {len(table.whole):,}." if table is not table.whole else "."
        said += f" Left out for want of {expected}: {self.left_out:,}." * bool(self.left_out)
        return said + f" Skipped for want of a value in the prompt: {self.skipped:,}." * bool(
            self.skipped
        )

    def _cautions(self) -> Generator[Block, None, None]:
        if unscored := [one.name for one in self.trials if one.unfinished]:
            yield Callout(
                f"There are no scores for {', '.join(unscored)}, since some runs have no verdict."
            )
        verdicts = (v for one in self.trials for run in one.runs for v in run.verdicts.values())
        if faults := [one.why for one in verdicts if one.is_broken]:
            yield Callout(f"{faults[0]} ({counted(len(faults), 'run')})", "bad")
        blank = {run.row.index[0] for run in self.trials[0].runs if run.wanted is None}
        if blank and "calls" in self._cases.names:
            yield Callout(
                f"The calls of {counted(len(blank), 'case')} were not checked, since the cell is "
                "blank. Where no call is wanted, write `none` or `[]`."
            )
        for trial in self.finished:
            if trial.failed:
                runs = counted(len(trial.runs), "row" if trial.draws == 1 else "draw")
                what = f"no answer for {trial.failed:,} of {runs}"
                yield Callout(f"{trial.name} has {what}, which count as wrong.")
