"""The parts of an `Evaluation` as blocks: the scores, their cost, and the mistakes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from cascade_nb.batch.exhibits import name_of
from cascade_nb.batch.prompts import preview
from cascade_nb.batch.stage import Index, Stage
from cascade_nb.blocks import INK, Block, Cell, Code, Note, Picture, Section, Table, Tagged
from cascade_nb.core.history import describe_call, rounds_of_turn, start_of_turn
from cascade_nb.core.money import format_dollars
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import counted, cut_middle, one_line, printable
from cascade_nb.operations.evaluate.scores import FAILED, Difference, Run, Trial
from cascade_nb.values.frames import label_of

FAILURES_SHOWN = 10
#: With more gold labels than this, the commonest mistakes stand in for the matrix.
_LARGEST_MATRIX = 15
_MISTAKES_SHOWN, _MOST_LABELS = 12, 30
_OTHER = "(other)"


def scores(trials: Sequence[Trial], checks: Sequence[str]) -> Block:
    has_labels, has_draws = any(one.labelled for one in trials), trials[0].draws > 1

    def line(trial: Trial) -> list[str]:
        accuracy, low, high, kappa, f1 = trial.scores
        cost = "unknown" if math.isnan(trial.cost_per_1000) else format_dollars(trial.cost_per_1000)
        cells = [
            _percent(accuracy),
            "none" if math.isnan(low) else f"{low:.1%} to {high:.1%}",
            *[_percent(trial.always)] * has_draws,
            *(_percent(trial.share(name)) for name in checks),
            *["undefined" if math.isnan(kappa) else f"{kappa:z.2f}", f"{f1:.2f}"] * has_labels,
            f"{trial.failed:,}",
        ]
        if math.isnan(accuracy):
            cells = ["no score", f"{trial.unfinished:,} unfinished", *[""] * (len(cells) - 2)]
        return [trial.name, *cells, cost]

    header = ["", "accuracy", "95% interval", *["always"] * has_draws, *checks]
    header += ["kappa", "macro F1"] * has_labels
    header += ["no answer", "per 1,000 runs"] if checks else ["failed", "per 1,000 rows"]
    return Table(header, list(map(line, trials)), ["left"] + ["right"] * len(header))


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.1%}"


def failures(
    trials: Sequence[tuple[Trial, Stage]], most: int = FAILURES_SHOWN, with_unfinished: bool = False
) -> list[Block]:
    """Each failed case once for each trial: what was wanted, what was done, and its steps."""
    found: list[tuple[Trial, Stage, list[Run]]] = []
    for trial, stage in trials:
        runs = (r for r in trial.runs if r.passed is False or (with_unfinished and not r.passed))
        found += [(trial, stage, list(same)) for _, same in groupby(runs, lambda r: r.row.index[0])]
    blocks: list[Block] = []
    # Case by case, so that the failures of one trial do not crowd out those of another.
    for trial, stage, (run, *more) in sorted(found, key=lambda one: one[2][0].row.index[0])[:most]:
        case = run.row.index[0]
        asked = " · ".join(one.text for one in stage.prompts.previews(case, 140))
        draws = f", {len(more) + 1} of {trial.draws} draws" * (trial.draws > 1)
        tag = f"case {one_line(label_of(stage.table.label(case)), 40)}"
        lines = [f"why:    {one_line(run.why, 1000)}"]
        if run.wanted is not None:
            lines = [f"wanted: {_listed(run.wanted)}", f"made:   {_listed(run.made)}", *lines]
        blocks += [Tagged(tag, "bad", asked, trial.name + draws), Code("\n".join(lines))]
        if run.row.kept:
            blocks.append(Section("Its steps", [Code(_steps(run.row.kept))], folded=True))
    if len(found) > most:
        blocks.append(Note(f"{counted(len(found) - most, 'more failure')}: see .runs."))
    return blocks


def _listed(calls: Sequence[str]) -> str:
    return one_line("; ".join(one.removesuffix("()") for one in calls), 500) or "none"


def _steps(result: RunResult) -> str:
    lines = [cut_middle(result.messages[start_of_turn(result.messages)].content, 1000)]
    for number, (reply, endings) in enumerate(rounds_of_turn(result.messages), 1):
        for call, ending in zip(reply.tool_calls, endings, strict=True):
            lines.append(f"{number}. {describe_call(call)}\n   -> {one_line(ending.content, 300)}")
    return "\n".join([*lines, f"Answer: {cut_middle(str(result), 1000)}"])


def disagreements(
    stage: Stage, indices: Sequence[Index], columns: Mapping[Any, list[Any]], total: int
) -> list[Block]:
    def cell(value: Any) -> Cell:
        return Cell(FAILED, "muted") if value is None else preview(value, 140)

    rows = zip(indices, *columns.values(), strict=True)
    lines = [[Cell(name_of(stage, index), "muted"), *map(cell, values)] for index, *values in rows]
    title = (
        f"Disagreements: the first {len(lines)} of {total:,}"
        if total > len(lines)
        else "Disagreements"
    )
    return [Section(title, [Table(["", *map(str, columns)], lines)])] if lines else []


def by_label(trials: Sequence[Trial]) -> list[Block]:
    labels = sorted({label for trial in trials for label in trial.f1})
    lines = [
        [
            one_line(label, 60),
            *(f"{one.f1[label]:.2f}" if label in one.f1 else "" for one in trials),
        ]
        for label in labels[:_MOST_LABELS]
    ]
    table = Table(["", *(one.name for one in trials)], lines, ["left"] + ["right"] * len(trials))
    more = Note("The other labels are in .table." * (len(labels) > _MOST_LABELS))
    return [Section("F1 for each label", [table, more])] if lines else []


def captions(trials: Sequence[Trial]) -> str:
    models: dict[str, dict[str, None]] = {}
    for trial in trials:
        models.setdefault(trial.caption, {})[trial.model] = None
    return "".join(f" {', '.join(names)}: {text}." for text, names in models.items() if text)


def tests(best: Trial, differences: Sequence[tuple[Trial, Difference]]) -> Block:
    lines = [
        [
            other.name,
            f"{difference.only_best:,}",
            f"{difference.only_other:,}",
            "< 0.001" if difference.p_value < 0.001 else f"{difference.p_value:.3f}",
            "more than chance" if difference.is_real else "within chance",
        ]
        for other, difference in differences
    ]
    header = ["against", "only it is right", "only the other", "p", "the difference is"]
    test = "McNemar's exact test" if best.draws == 1 else "An exact sign-flip test of the passes"
    if best.draws > 1:
        header[1:3] = ["it does better", "the other does"]
    method = f"{test} on the same rows, with Bonferroni's correction for every pair."
    body: list[Block] = [Table(header, lines, ["left", "right", "right", "right"]), Note(method)]
    return Section(f"How {best.name} was tested against the rest", body, folded=True)


def chart(trials: Sequence[Trial], baseline: Trial | None) -> list[Block]:
    priced = [one for one in trials if not math.isnan(one.cost_per_1000)]
    if len(priced) + bool(baseline) < 2 or not any(one.cost_per_1000 for one in priced):
        return []
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(6.2, 2.5 + 0.06 * len(priced)), layout="constrained")
    axes = figure.subplots()
    for number, trial in enumerate(priced):
        accuracy, low, high, *_ = trial.scores
        axes.errorbar(
            trial.cost_per_1000,
            accuracy,
            [[accuracy - low], [high - accuracy]],
            fmt="osD^vP*X"[number % 8],
            capsize=3,
            label=" " + printable(one_line(trial.name, 34)).replace("$", r"\$"),
        )
    if baseline:
        axes.axhline(baseline.scores.accuracy, color=INK, ls="--", lw=1, label="baseline")
    dearest = max(one.cost_per_1000 for one in priced)
    axes.set(xlim=(-0.05 * dearest, 1.08 * dearest), xlabel="dollars per 1,000 rows")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside right upper", frameon=False, labelcolor=INK, fontsize=9)
    return [Section("Accuracy against cost", [Picture.of(figure)])]


def mistakes(trial: Trial, is_open: bool) -> Block:
    gold = sorted({label for label, _ in trial.labelled})
    if len(gold) <= _LARGEST_MATRIX:
        return Section(f"Confusion matrix of {trial.name}", [_matrix(trial, gold)], not is_open)
    wrong = sorted((-n, pair) for pair, n in trial.confusion.items() if pair[0] != pair[1])
    lines = [
        [*(one_line(one, 60) for one in pair), f"{-n:,}"] for n, pair in wrong[:_MISTAKES_SHOWN]
    ]
    table = Table(["truth", "answer", "rows"], lines, ["left", "left", "right"])
    note = Note("The commonest mistakes. The whole matrix is in .confusions.")
    return Section(f"Mistakes of {trial.name}", [table, note], not is_open)


def _matrix(trial: Trial, gold: list[str]) -> Table:
    counts: Counter[tuple[str, str]] = Counter()
    for (label, answer), count in trial.confusion.items():
        counts[label, answer if answer in gold or answer == FAILED else _OTHER] += count
    others = [one for one in (_OTHER, FAILED) if any(counts[label, one] for label in gold)]

    def cell(label: str, answer: str) -> Cell:
        if not (count := counts[label, answer]):
            return Cell("·", "muted")
        share = count / sum(counts[label, one] for one in gold + others)
        if label == answer:
            return Cell(f"{count:,}", "bold", "info", share)
        return Cell(f"{count:,}", "plain", "warn", share)

    down = across = [one_line(label, 80) for label in gold]
    if sum(len(name) + 3 for name in down) > 80:  # Numbers keep every column in sight.
        across = [str(number) for number in range(1, len(gold) + 1)]
        down = [f"{number}. {name}" for number, name in zip(across, down, strict=True)]
    lines: list[list[str | Cell]] = [
        [name, *(cell(label, answer) for answer in gold + others)]
        for name, label in zip(down, gold, strict=True)
    ]
    return Table(["truth ↓ answer →", *across, *others], lines, ["left"] + ["center"] * 17)
