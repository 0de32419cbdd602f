"""The parts of an `Evaluation` as blocks: the scores, their cost, and the mistakes."""

import math
from collections import Counter
from collections.abc import Sequence

from cascade_nb.blocks import INK, Block, Cell, Note, Picture, Section, Table
from cascade_nb.core.money import format_dollars
from cascade_nb.core.text import one_line, printable
from cascade_nb.operations.evaluate.scores import FAILED, Difference, Trial

_HEADER = ["", "accuracy", "95% interval", "kappa", "macro F1", "failed", "per 1,000 rows"]
#: With more gold labels than this, the commonest mistakes stand in for the matrix.
_LARGEST_MATRIX = 15
_MISTAKES_SHOWN = 12
_OTHER = "(other)"


def scores(trials: Sequence[Trial]) -> Block:
    return Table(_HEADER, list(map(_score_line, trials)), ["left"] + ["right"] * 6)


def _score_line(trial: Trial) -> list[str]:
    cost = "unknown" if math.isnan(trial.cost_per_1000) else format_dollars(trial.cost_per_1000)
    if trial.unfinished:
        return [trial.name, "unfinished", f"{trial.unfinished:,} rows left", "", "", "", cost]
    accuracy, low, high, kappa, f1 = trial.scores
    shares = [f"{accuracy:.1%}", f"{low:.1%} to {high:.1%}"]
    agreement = "undefined" if math.isnan(kappa) else f"{kappa:z.2f}"
    return [trial.name, *shares, agreement, f"{f1:.2f}", f"{trial.failed:,}", cost]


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
    method = "McNemar's exact test on the same rows, with Bonferroni's correction for every pair."
    body: list[Block] = [Table(header, lines, ["left", "right", "right", "right"]), Note(method)]
    return Section(f"How {best.name} was tested against the rest", body, folded=True)


def chart(trials: Sequence[Trial], baseline: Trial) -> list[Block]:
    priced = [one for one in trials if not math.isnan(one.cost_per_1000)]
    if not priced:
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
    axes.axhline(baseline.scores.accuracy, color=INK, ls="--", lw=1, label="baseline")
    dearest = max(one.cost_per_1000 for one in priced) or 1
    axes.set(xlim=(-0.05 * dearest, 1.08 * dearest), xlabel="dollars per 1,000 rows")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside right upper", frameon=False, labelcolor=INK, fontsize=9)
    return [Section("Accuracy against cost", [Picture.of(figure)])]


def mistakes(trial: Trial, is_open: bool) -> Block:
    gold = sorted(set(trial.truth))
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

    down = across = [one_line(label, 20) for label in gold]
    if sum(len(name) + 3 for name in down) > 80:  # Numbers keep every column in sight.
        across = [str(number) for number in range(1, len(gold) + 1)]
        down = [f"{number}. {name}" for number, name in zip(across, down, strict=True)]
    lines: list[list[str | Cell]] = [
        [name, *(cell(label, answer) for answer in gold + others)]
        for name, label in zip(down, gold, strict=True)
    ]
    return Table(["truth ↓ answer →", *across, *others], lines, ["left"] + ["center"] * 17)
