"""An `Evaluation` as a notebook shows it: the verdict, the scores, their cost, and the mistakes."""

import io
import math
import warnings
from collections import Counter
from typing import Any

from cascade_nb.batch.evaluation import FAILED, Evaluation, Trial
from cascade_nb.core.events import Event, Replayed
from cascade_nb.core.money import format_dollars
from cascade_nb.core.result import Totals
from cascade_nb.core.text import counted, one_line, printable
from cascade_nb.display.batch import BatchReport
from cascade_nb.display.batch_parts import aligned, heading
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html.pictures import Block, Image, inline
from cascade_nb.display.saved import Bundle, as_outputs
from cascade_nb.display.transcript import money_notes, replay_label, spend_label

_HEADER = ["", "accuracy", "95% interval", "kappa", "macro F1", "failed", "per 1,000 rows"]
#: With more gold labels than this, the commonest mistakes stand in for the matrix.
_LARGEST_MATRIX = 15
_MISTAKES_SHOWN = 12
_OTHER = "(other)"
_INK = "#808080"  # Legible on both a light and a dark page.


class EvaluationReport(BatchReport):
    """While it runs it is the batch under way, and then the scores of all."""

    def add(self, event: Event) -> None:
        if not (isinstance(event, Replayed) and event.shared):  # Sharing a reply is no replay.
            super().add(event)

    def _own_totals(self) -> Totals:
        return self._totals

    def bundle(self, outcome: Any, quiet: bool) -> list[Bundle]:
        totals = self._totals
        facts = filter(None, [replay_label(totals), spend_label(totals), *money_notes(totals)])
        return as_outputs(*_whole(outcome, [*self._warnings], " · ".join(facts)))


def bundle_of(evaluation: Evaluation) -> Bundle:
    blocks, text = _whole(evaluation, [], "")
    return {"text/html": ui.surface(inline(blocks)), "text/plain": text}


def _whole(evaluation: Evaluation, cautions: list[str], spend: str) -> tuple[list[Block], str]:
    cautions = list(filter(None, [evaluation.note, *cautions, *_failures(evaluation)]))
    facts = " ".join(filter(None, [_extent(evaluation), *_captions(evaluation)]))
    lines = list(map(_score_line, [*evaluation.trials, evaluation.baseline]))
    blocks = [
        *(ui.callout(text, ui.AMBER) for text in cautions),
        ui.callout(evaluation.verdict, ui.BLUE) if evaluation.verdict else "",
        ui.table(_HEADER, [list(map(ui.escape, one)) for one in lines], ["left"] + ["right"] * 6),
        f"<div>{ui.muted(facts)}</div>",
        _tests_html(evaluation),
        *_chart(evaluation),
        *(_mistakes_html(trial, trial is evaluation.best) for trial in evaluation.finished),
        f"<div>{ui.muted(spend)}</div>" if spend else "",
    ]
    text = [
        *aligned([_HEADER, *lines]),
        facts,
        evaluation.verdict,
        *cautions,
        spend and f"[{spend}]",
    ]
    return blocks, printable("\n".join(filter(None, text)))


def _score_line(trial: Trial) -> list[str]:
    cost = "unknown" if math.isnan(trial.cost_per_1000) else format_dollars(trial.cost_per_1000)
    if trial.unfinished:
        return [trial.name, "unfinished", f"{trial.unfinished:,} rows left", "", "", "", cost]
    accuracy, low, high, kappa, f1 = trial.scores
    interval = f"{low:.1%} to {high:.1%}"
    agreement = "undefined" if math.isnan(kappa) else f"{kappa:z.2f}"
    return [
        trial.name,
        f"{accuracy:.1%}",
        interval,
        agreement,
        f"{f1:.2f}",
        f"{trial.failed:,}",
        cost,
    ]


def _extent(evaluation: Evaluation) -> str:
    scored = len(evaluation.inputs)
    of = f", a sample of the {evaluation.labelled:,} with a gold label"
    left_out = f" Left out for want of a gold label: {evaluation.left_out:,}."
    return (
        f"{counted(scored, 'row')}{of * (scored < evaluation.labelled)}."
        f"{left_out * bool(evaluation.left_out)}"
    )


def _captions(evaluation: Evaluation) -> list[str]:
    models: dict[str, dict[str, None]] = {}
    for trial in evaluation.trials:
        models.setdefault(trial.caption, {})[trial.model] = None
    return [f"{', '.join(names)}: {caption}." for caption, names in models.items() if caption]


def _failures(evaluation: Evaluation) -> list[str]:
    return [one.failure_note for one in evaluation.finished if one.failed]


def _tests_html(evaluation: Evaluation) -> str:
    if not evaluation.best:
        return ""
    lines = [
        [
            ui.escape(other.name),
            f"{difference.only_best:,}",
            f"{difference.only_other:,}",
            "&lt; 0.001" if difference.p_value < 0.001 else f"{difference.p_value:.3f}",
            "more than chance" if difference.is_real else "within chance",
        ]
        for other, difference in evaluation.differences
    ]
    header = ["against", "only it is right", "only the other", "p", "the difference is"]
    method = "McNemar's exact test on the same rows, with Bonferroni's correction for every pair."
    body = ui.table(header, lines, ["left", "right", "right", "right"]) + ui.muted(method)
    return ui.details(ui.muted(f"How {evaluation.best.name} was tested against the rest"), body)


def _chart(evaluation: Evaluation) -> list[Block]:
    priced = [one for one in evaluation.finished if not math.isnan(one.cost_per_1000)]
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
    axes.axhline(evaluation.baseline.scores.accuracy, color=_INK, ls="--", lw=1, label="baseline")
    dearest = max(one.cost_per_1000 for one in priced) or 1
    axes.set_xlim(-0.05 * dearest, 1.08 * dearest)
    axes.set_xlabel("dollars per 1,000 rows", color=_INK, fontsize=9)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params(colors=_INK, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_INK)
    figure.legend(loc="outside right upper", frameon=False, labelcolor=_INK, fontsize=9)
    png = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # A name may be in a script that the font lacks.
        figure.savefig(png, format="png", dpi=96, transparent=True, metadata={"Software": None})
    return [heading("Accuracy against cost"), Image.of("image/png", png.getvalue())]


def _mistakes_html(trial: Trial, is_open: bool) -> str:
    gold = sorted(set(trial.truth))
    body = _matrix_html(trial, gold) if len(gold) <= _LARGEST_MATRIX else _commonest_html(trial)
    title = f"{'Confusion matrix' if len(gold) <= _LARGEST_MATRIX else 'Mistakes'} of {trial.name}"
    return heading(title) + body if is_open else ui.details(ui.muted(title), body)


def _matrix_html(trial: Trial, gold: list[str]) -> str:
    counts: Counter[tuple[str, str]] = Counter()
    for (label, answer), count in trial.confusion.items():
        counts[label, answer if answer in gold or answer == FAILED else _OTHER] += count
    given = gold + [one for one in (_OTHER, FAILED) if any(counts[g, one] for g in gold)]

    def cell(label: str, answer: str) -> str:
        if not (count := counts[label, answer]):
            return ui.muted("·")
        share = count / sum(counts[label, one] for one in given)
        tint = f"rgba({ui.BLUE if label == answer else ui.AMBER},{0.1 + 0.5 * share:.2f})"
        text = f"<b>{count:,}</b>" if label == answer else f"{count:,}"
        return (
            f'<span style="background-color:{tint};padding:2px 7px;border-radius:4px">{text}</span>'
        )

    header = [ui.muted("truth ↓ answer →"), *(ui.escape(one_line(one, 24)) for one in given)]
    lines = [
        [ui.escape(one_line(label, 24)), *(cell(label, answer) for answer in given)]
        for label in gold
    ]
    return ui.table(header, lines, ["left"] + ["center"] * len(given))


def _commonest_html(trial: Trial) -> str:
    mistakes = [(-count, pair) for pair, count in trial.confusion.items() if pair[0] != pair[1]]
    lines = [
        [*(ui.escape(one_line(one, 60)) for one in pair), f"{-count:,}"]
        for count, pair in sorted(mistakes)[:_MISTAKES_SHOWN]
    ]
    note = ui.muted("The commonest mistakes. The whole matrix is in .confusions.")
    return ui.table(["truth", "answer", "rows"], lines, ["left", "left", "right"]) + note
