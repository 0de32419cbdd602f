"""A stage's rows, label counts and errors, as blocks."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from cascade_nb.batch.fields import label_text
from cascade_nb.batch.stage import UNFINISHED, Index, Row, Stage
from cascade_nb.blocks import Block, Cell, Counts, Note, Section, Table, Tagged, Tone
from cascade_nb.core.text import counted, one_line
from cascade_nb.values.frames import ends, label_of
from cascade_nb.values.quote import Quote, quotes_in
from cascade_nb.values.render import render

_ROWS, _ROWS_OF_A_SAMPLE = 10, 30
_INPUTS, _ANSWERS, _FIELDS, _LABELS, _CAUSES = 4, 12, 6, 8, 5
_CELL_CHARACTERS, _TEXT_CHARACTERS = 140, 48
_ROWS_SEARCHED, _CONTEXT = 1000, 100
_TONES: dict[str, Tone] = {"skipped": "plain", "failed": "bad"}


def latest(stage: Stage) -> list[Block]:
    """What a view shows while the stage runs."""
    title = f"Latest rows of {stage.name}" if stage.name else "Latest rows"
    rows = [Section(title, [_table(stage, stage.latest)])] if stage.latest else []
    return [*rows, *_labels(stage), *causes([stage])]


def first_and_last(stage: Stage) -> list[Block]:
    """What a view shows once the stage has ended."""
    ran = sorted(index for index, row in stage.rows.items() if row.status not in UNFINISHED)
    steps = ends(len(ran), _ROWS if stage.table is stage.table.whole else _ROWS_OF_A_SAMPLE)
    shown, hidden = [stage.rows[ran[step]] for step in steps], len(stage.fields) - _ANSWERS
    notes = [
        f"The first and last of {counted(len(ran), stage.noun)}." * (len(shown) < len(ran)),
        f"{counted(hidden, 'more field')} in the frame." * (hidden > 0),
    ]
    if not shown:
        return []
    extent = Note(" ".join(notes).strip())
    return [_table(stage, shown), extent, *_labels(stage), *_quotes(stage, ran)]


def name_of(stage: Stage, index: Index) -> str:
    """What the user knows this row by."""
    table, row = stage.table, index[0]
    label = one_line(label_of(table.label(row)), 40)
    if table.holds_pages:
        file, page = one_line(str(table.value(row, "file")), 40), table.value(row, "page")
        label = file if table.is_missing(page) else f"{file} p. {page}"
    return label if stage.draws == 1 else f"{label} #{index[1]}"


def _table(stage: Stage, rows: Sequence[Row]) -> Table:
    fields, needs_status = stage.fields[:_ANSWERS], any(row.status != "completed" for row in rows)
    names = [one.text for one in stage.prompts.fields[:_INPUTS]] + [one.name for one in fields]
    lines = [
        [
            Cell(name_of(stage, row.index), "muted"),
            *stage.prompts.previews(row.index[0], _CELL_CHARACTERS)[:_INPUTS],
            *(_answer(one.read(row.output)) for one in fields),
            *[_status(row.status)] * needs_status,
        ]
        for row in rows
    ]
    return Table(["", *names, *["status"] * needs_status], lines, widest=_TEXT_CHARACTERS)


def _quotes(stage: Stage, ran: Sequence[Index]) -> list[Block]:
    lines = (
        [Cell(name_of(stage, index), "muted"), _in_context(quote)]
        for index in ran[:_ROWS_SEARCHED]
        for quote in quotes_in(stage.rows[index].output)
    )
    table = Table(["", "in its source"], list(islice(lines, _ROWS)))
    return [Section("The first quotes", [table])] if table.rows else []


def _in_context(quote: Quote) -> Cell:
    source, start, end = quote.source or "", quote.start or 0, quote.end or 0
    before = "…" * (start > _CONTEXT) + source[max(0, start - _CONTEXT) : start]
    after = source[end : end + _CONTEXT] + "…" * (end + _CONTEXT < len(source))
    return Cell(one_line(quote, 600), context=(before, after))


def _answer(value: Any) -> Cell:
    if value is None:
        return Cell("")
    text = label_text(value) if isinstance(value, str | bool) else render(value).text
    return Cell(one_line(text, _CELL_CHARACTERS), "bold" if len(text) < 40 else "plain")


def _status(status: str) -> Cell:
    return Cell(status, "muted" if status == "completed" else "tag", _TONES.get(status, "warn"))


def _labels(stage: Stage) -> list[Block]:
    blocks: list[Block] = []
    for name, counts in list(stage.labels.items())[:_FIELDS]:
        pairs = [(one_line(label, 40), count) for label, count in counts]
        if len(pairs) > _LABELS + 4:
            rest = sum(count for _, count in pairs[_LABELS:])
            pairs[_LABELS:] = [(f"({len(pairs) - _LABELS} other labels)", rest)]
        blocks.append(Counts(name, pairs, stage.statuses["completed"], "completed"))
    return blocks


def causes(stages: Sequence[Stage]) -> list[Block]:
    found = [(stage, cause) for stage in stages for cause in stage.causes]
    blocks: list[Block] = []
    for stage, cause in found[:_CAUSES]:
        rows = ", ".join(name_of(stage, index) for index, _ in cause.examples)
        which = f"row{'s' * (cause.rows > 1)} {rows}{', …' * (cause.rows > len(cause.examples))}"
        which += f" of {stage.name}" * (len(stages) > 1)
        tag, error = f"{cause.rows:,} {cause.status}", one_line(cause.examples[0][1], 400)
        blocks.append(Tagged(tag, _TONES.get(cause.status, "warn"), error, which))
    if rest := sum(cause.rows for _, cause in found[_CAUSES:]):
        blocks.append(Note(f"{counted(rest, 'row')} with other causes."))
    return blocks
