"""What `estimate` returns: the table, its chart, its warnings and its methods sentence."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cascade_nb.blocks import INK, Block, Callout, Note, Picture, Shown, Table
from cascade_nb.core.text import counted, one_line
from cascade_nb.operations.estimate.columns import Columns, names_in
from cascade_nb.operations.estimate.figures import figures, gold_to_halve
from cascade_nb.operations.estimate.intervals import FEWEST_FOR_A_MEAN
from cascade_nb.operations.estimate.randomness import doubt_about

_ROWS_SHOWN, _NAMES_LISTED = 40, 6
_CORRECTED_COLOUR, _NAIVE_COLOUR = "#3884ff", "#db9614"


class Estimate(Shown):
    """A corrected figure for each label or mean, and for each group.

    Attributes:
        table: A frame with `estimate`, `low`, `high` and `naive`, and the counts `gold` and `rows`.
        methods: The sentence for a methods section.
        warnings: What may make the figures wrong, or has kept one from being given.
    """

    def __init__(
        self, columns: Columns, column: Hashable, truth: Hashable, by: Any, certainty: float
    ) -> None:
        self._columns, self._certainty = columns, certainty
        self._column, self._truth, self._by = column, truth, names_in(by)
        self._figures = figures(columns, certainty).set_axis(self._index())
        self.table = self._figures.drop(columns=["naive_low", "naive_high"])
        self._doubt = doubt_about(columns)
        self.warnings = list(self._warnings())

    def _index(self) -> Any:
        labels, names = self._columns.labels, self._by
        if not names:
            return pd.Index(labels or ["mean"], name=self._column)
        keys = list(self._columns.groups)
        if labels:
            keys, names = [(*key, one) for key in keys for one in labels], [*names, self._column]
        index = pd.MultiIndex.from_tuples(keys, names=names)
        return index if len(names) > 1 else index.get_level_values(0)

    def _warnings(self) -> Iterator[str]:
        if self._doubt:
            yield (
                f"The gold rows do not look like a random sample: they differ from the others in "
                f"{self._doubt}. The intervals hold only for a random one, such as "
                "`data.sample(300)`."
            )
        columns, labels = self._columns, self._columns.labels or []
        if columns.hides_the_classifier:
            yield (
                "The gold rows have the model's labels where other rows have the classifier's, as "
                "happens when they were scored first. So the figures use the gold rows alone, and "
                "hold only if those were drawn at random from all rows. For narrower intervals, "
                "draw new gold rows."
            )
        if columns.filler:
            yield f"Most of {self._truth!r} is {columns.filler!r}, which was read as no gold label."
        for name, here, there in (
            (self._truth, columns.gold, columns.model),
            (self._column, columns.model, columns.gold),
        ):
            if alone := [labels[int(n)] for n in np.setdiff1d(here[here >= 0], there) if labels]:
                yield f"Only {name!r} has {_listed(alone)}. If that is a misspelling, correct it."
        lacking: Any = self.table.index[self.table.low.isna()]
        if len(lacking):
            groups = lacking.droplevel(-1).unique() if labels else lacking
            need = f"{FEWEST_FOR_A_MEAN} gold rows whose values are not all the same"
            yield (
                f"No valid interval can be given for {_listed(list(groups))}. "
                f"It takes at least {'one gold row in the group' if labels else need}."
            )

    @property
    def methods(self) -> str:
        columns = self._columns
        rows, gold = len(columns.gold), int((~np.isnan(columns.gold)).sum())
        labelled = int((~np.isnan(columns.model)).sum())
        sample = "a sample, which may not be random," if self._doubt else "a random sample"
        helper = " and a classifier trained on its answers" if columns.is_guessed.any() else ""
        what = ("shares" if columns.labels else "mean") + " within each group" * bool(self._by)
        method = (
            f"estimated the {what} from the gold labels alone"
            if columns.hides_the_classifier
            else f"corrected the model's {what} by prediction-powered inference with a tuned "
            "weight (Angelopoulos, Duchi and Zrnic, 2023)"
        )
        return (
            f"A language model{helper} labelled {f'{labelled:,} of' if labelled < rows else 'all'} "
            f"{counted(rows, 'row')}, and {sample} of {gold:,} of the rows had gold labels. We "
            f"{method}, and report {self._certainty * 100:g}% confidence intervals with a "
            "correction for small samples."
        )

    @cached_property
    def _advice(self) -> str:
        if self.table.low.isna().all():
            return ""
        more = gold_to_halve(self._columns, self._certainty, self._figures)
        width = "the widest interval" if len(self.table) > 1 else "the interval"
        if more is None:
            return f"Even gold labels on every row would not halve {width}. That takes more rows."
        return f"About {float(f'{more:.2g}'):,.0f} more gold labels would halve {width}."

    def _blocks(self) -> Iterator[Block]:
        shown, written = self._figures.head(_ROWS_SHOWN), self._writer()
        yield from map(Callout, self.warnings)
        yield Table(
            ["", "estimate", f"{self._certainty * 100:g}% interval", "naive", "gold rows", "rows"],
            [
                [
                    _name(name),
                    written(row.estimate),
                    "none" if np.isnan(row.low) else f"{written(row.low)} to {written(row.high)}",
                    written(row.naive),
                    f"{row.gold:,.0f}",
                    f"{row.rows:,.0f}",
                ]
                for name, row in shown.iterrows()
            ],
            ["left", *["right"] * 5],
        )
        if len(self.table) > len(shown):
            yield Note(f"These are the first {len(shown)} of {len(self.table):,} rows of `table`.")
        yield self._chart(shown)
        yield Note(f"Naive is the model's labels alone. {self._advice}".strip())
        yield Callout(f"For a methods section: {self.methods}", "info")

    def _writer(self) -> Any:
        """Numbers get the digits that tell the ends of the narrowest interval apart."""
        widths = (self.table.high - self.table.low).dropna()
        digits = max(0, 1 - int(np.floor(np.log10(widths.min())))) if len(widths) else 2
        form = f".{max(1, digits - 2)}%" if self._columns.labels else f",.{digits}f"
        return lambda value: "–" if np.isnan(value) else format(value, form)

    def _chart(self, shown: pd.DataFrame) -> Picture:
        from matplotlib.figure import Figure
        from matplotlib.ticker import PercentFormatter

        figure = Figure(figsize=(6.4, 0.9 + 0.36 * len(shown)), layout="constrained")
        axes, places = figure.subplots(), np.arange(len(shown))
        for name, names, offset, colour, marker in (
            ("corrected", ("estimate", "low", "high"), -0.14, _CORRECTED_COLOUR, "o"),
            ("naive", ("naive", "naive_low", "naive_high"), 0.14, _NAIVE_COLOUR, "x"),
        ):
            middle, low, high = (shown[one].to_numpy() for one in names)
            axes.hlines(places + offset, low, high, color=colour, linewidth=2)
            axes.plot(middle, places + offset, marker, color=colour, markersize=5, label=name)
        axes.set_yticks(places, [_name(one) for one in shown.index], parse_math=False)
        axes.set_ylim(len(shown) - 0.5, -0.5)
        if self._columns.labels:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside upper right", ncols=2, frameon=False, labelcolor=INK, fontsize=9)
        return Picture.of(figure)


def _name(key: Any) -> str:
    parts = key if isinstance(key, tuple) else [key]
    return ", ".join(one_line(str(part), 40) for part in parts)


def _listed(names: list[Any]) -> str:
    more = len(names) - _NAMES_LISTED
    listed = ", ".join(repr(_name(one)) for one in names[:_NAMES_LISTED])
    return listed + f" and {more:,} more" * (more > 0)
