"""`%cascade spend`: the spend file by day and model, and by named budget."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from typing import Any

from cascade_nb.blocks import INK, Block, Callout, Note, Picture, Section, Shown, Table
from cascade_nb.budget import spend_file
from cascade_nb.budget.named import current_book
from cascade_nb.budget.spend_file import Charge, SpendFile, Standing, counted_against
from cascade_nb.core.money import format_money, to_dollars
from cascade_nb.core.text import counted, one_line

#: The cheaper models beyond these share a colour and a column.
MOST_MODELS = 6
#: A longer table of days is folded under the chart.
MOST_OPEN_DAYS = 14


class SpendReport(Shown):
    def __init__(self, charges: Sequence[Charge], since: str) -> None:
        self._charges, self._since = charges, since
        book = current_book()
        self._path = book.path
        self._limits = book.read(_limits) if book.path.exists() else {}

    def _blocks(self) -> Iterator[Block]:
        charges = self._charges
        span = f" since {self._since}" if "-" in self._since else f" in the last {self._since}"
        total = sum(charge.cost or 0 for charge in charges)
        requests = counted(len(charges), "request")
        yield Callout(f"{format_money(total)} for {requests}{span if self._since else ''}.", "info")
        if unpriced := sum(charge.cost is None for charge in charges):
            yield Callout(
                f"The total leaves out {counted(unpriced, 'request')} with no known price."
            )
        if assumed := sum(charge.cost or 0 for charge in charges if charge.assumed):
            yield Note(
                f"{format_money(assumed)} of it is assumed: a request whose bill is not known "
                "counts for the most that it can have cost."
            )
        if total:
            yield from _by_day(charges)
        if self._limits:
            yield _by_budget(charges, self._limits, span if self._since else " in all")
        yield Note(f"Days are in UTC. From {self._path}; cascade_nb.spend() lists each request.")


def _limits(file: SpendFile) -> dict[str, Standing]:
    return {name: file.standing(name, spend_file.now()) for name in file.limits()}


def _by_day(charges: Sequence[Charge]) -> Iterator[Block]:
    by_model: Counter[str] = Counter()
    for charge in charges:
        by_model[charge.model] += charge.cost or 0
    models = [model for model, money in by_model.most_common(MOST_MODELS) if money]
    series: dict[str, Counter[date]] = {model: Counter() for model in models}
    for charge in charges:
        if charge.cost:
            name = charge.model if charge.model in models else "other models"
            day = datetime.fromtimestamp(charge.time, UTC).date()
            series.setdefault(name, Counter())[day] += charge.cost
    days = sorted(set().union(*series.values()))
    rows = [[str(day), *(format_money(one[day]) for one in series.values())] for day in days]
    rows.append(["total", *(format_money(one.total()) for one in series.values())])
    header, align = ["day", *series], ["left", *["right"] * len(series)]
    yield from _chart(days, series)
    if len(days) > MOST_OPEN_DAYS:
        yield Section(f"Each of {len(days):,} days", [Table(header, rows[:-1], align)], folded=True)
        rows = rows[-1:]
    yield Table(header, rows, align)


def _chart(days: list[date], series: dict[str, Counter[date]]) -> Iterator[Picture]:
    try:
        from matplotlib.figure import Figure
    except ImportError:  # The table has the same figures.
        return
    figure: Any = Figure(figsize=(7.5, 2.6), layout="constrained")
    axes, places = figure.subplots(), [day.toordinal() for day in days]
    below, bars = [0.0] * len(days), []
    for money in series.values():
        heights = [to_dollars(money[day]) for day in days]
        bars.append(axes.bar(places, heights, bottom=below))
        below = [one + other for one, other in zip(below, heights, strict=True)]
    first = min(places[0], places[-1] - 6)
    ticks = range(places[-1], first - 1, -(1 + (places[-1] - first) // 7))
    axes.set_xticks(ticks, [f"{date.fromordinal(tick):%d %b}" for tick in ticks])
    axes.set(xlim=(first - 0.6, places[-1] + 0.6), ylim=(0, max(below) * 1.05), ylabel="dollars")
    axes.ticklabel_format(axis="y", style="plain")
    labels = [one_line(name, 40).replace("$", r"\$") for name in series]
    figure.legend(
        bars, labels, loc="outside right upper", frameon=False, labelcolor=INK, fontsize=9
    )
    yield Picture.of(figure)


def _by_budget(charges: Sequence[Charge], limits: dict[str, Standing], span: str) -> Table:
    spent: Counter[str] = Counter()
    for charge in charges:
        for name in counted_against(charge.budget):
            spent[name] += charge.cost or 0
    rows = [
        [
            name,
            format_money(spent[name]),
            format_money(one.money or 0) + (f" a {one.per}" if one.per else ""),
            format_money(max(0, (one.money or 0) - one.cost)),
            str(spend_file.next_first_day(one.per, spend_file.now())) if one.per else "never",
        ]
        for name, one in limits.items()
    ]
    header = ["budget", f"spent{span}", "limit", "left now", "renews"]
    return Table(header, rows, ["left", "right", "right", "right"])
