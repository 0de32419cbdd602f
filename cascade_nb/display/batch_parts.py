"""A batch's rows, label counts and errors, as HTML and as text."""

from collections.abc import Sequence

from cascade_nb.batch.summary import Cause, Summary
from cascade_nb.core.text import counted, one_line
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html import steps as layout

_INPUTS, _ANSWERS, _FIELDS, _LABELS, _CAUSES = 4, 12, 6, 8, 5
_CELL_CHARACTERS, _TEXT_CHARACTERS = 140, 48


def heading(text: str) -> str:
    return f'<div style="font-size:12px;font-weight:600;margin-top:8px">{ui.escape(text)}</div>'


def aligned(lines: Sequence[Sequence[str]]) -> list[str]:
    """A table in plain text."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _header(summary: Summary) -> list[str]:
    names = [*summary.input_names[:_INPUTS], *summary.answer_names[:_ANSWERS]]
    return ["", *names, *["status"] * _needs_status(summary)]


def _needs_status(summary: Summary) -> bool:
    return any(row.status != "completed" for row in summary.shown)


def _extent(summary: Summary) -> str:
    """What the table leaves out."""
    ran = summary.rows - summary.unfinished
    rows = f"The first and last of {counted(ran, summary.noun)}." * (len(summary.shown) < ran)
    hidden = max(0, len(summary.answer_names) - _ANSWERS)
    return f"{rows} {counted(hidden, 'more field') + ' in the frame.' if hidden else ''}".strip()


def rows_html(summary: Summary, is_final: bool = False) -> str:
    if not summary.shown:
        return ""

    def cell(text: str) -> str:
        return ui.escape(one_line(text, _CELL_CHARACTERS))

    lines = [
        [
            ui.muted(row.label),
            *map(cell, row.inputs[:_INPUTS]),
            *(
                f"<b>{cell(one)}</b>" if len(one) < 40 else cell(one)
                for one in row.answers[:_ANSWERS]
            ),
            *[_status_html(row.status)] * _needs_status(summary),
        ]
        for row in summary.shown
    ]
    grid = ui.table([cell(name) for name in _header(summary)], lines)
    if not is_final:
        return heading("Latest rows") + grid
    return grid + (f"<div>{ui.muted(note)}</div>" if (note := _extent(summary)) else "")


def _status_html(status: str) -> str:
    if status == "completed":
        return ui.muted(status)
    return ui.pill(status, ui.GREY if status == "skipped" else layout.status_colour(status))


def rows_text(summary: Summary) -> list[str]:
    lines = [
        [row.label, *row.inputs[:_INPUTS], *row.answers[:_ANSWERS]]
        + [row.status] * _needs_status(summary)
        for row in summary.shown
    ]
    cells = [
        [one_line(one, _TEXT_CHARACTERS) for one in line] for line in [_header(summary), *lines]
    ]
    return [*aligned(cells), _extent(summary)] if lines else []


def _label_counts(summary: Summary) -> list[tuple[str, list[tuple[str, int]]]]:
    fields = []
    for name, counts in list(summary.labels.items())[:_FIELDS]:
        pairs = [(one_line(label, 40), count) for label, count in counts.items()]
        if len(pairs) > _LABELS + 4:
            rest = sum(count for _, count in pairs[_LABELS:])
            pairs[_LABELS:] = [(f"({len(pairs) - _LABELS} other labels)", rest)]
        fields.append((name, pairs))
    return fields


def labels_html(summary: Summary) -> str:
    answered = summary.statuses.get("completed", 0)
    blocks = []
    for name, pairs in _label_counts(summary):
        lines = [
            [ui.escape(label), ui.meter(count, answered, f"{count:,} · {count / answered:.0%}", 80)]
            for label, count in pairs
        ]
        grid = ui.table([ui.escape(name), f"of {answered:,} completed"], lines)
        style = "display:inline-block;vertical-align:top;margin-right:16px;max-width:100%"
        blocks.append(f'<div style="{style}">{grid}</div>')
    return f"<div>{''.join(blocks)}</div>" if blocks else ""


def labels_text(summary: Summary) -> list[str]:
    return [
        f"{name}: {', '.join(f'{label} ({count:,})' for label, count in pairs)}"
        for name, pairs in _label_counts(summary)
    ]


def _which(cause: Cause) -> str:
    more = ", …" * (cause.rows > len(cause.labels))
    return f"{'row' if cause.rows == 1 else 'rows'} {', '.join(cause.labels)}{more}"


def _other_causes(summary: Summary) -> str:
    rest = summary.causes[_CAUSES:]
    if not rest:
        return ""
    rows = counted(sum(cause.rows for cause in rest), summary.noun)
    return f"{rows} with other causes: see the error column."


def causes_html(summary: Summary) -> str:
    lines = []
    for cause in summary.causes[:_CAUSES]:
        colour = ui.GREY if cause.status == "skipped" else layout.status_colour(cause.status)
        lines.append(
            f'<div style="font-size:13px;margin:4px 0">'
            f"{ui.pill(f'{cause.rows:,} {cause.status}', colour)} {ui.escape(cause.error)} "
            f"{ui.muted(_which(cause))}</div>"
        )
    return "".join(lines) + (
        f"<div>{ui.muted(rest)}</div>" if (rest := _other_causes(summary)) else ""
    )


def causes_text(summary: Summary) -> list[str]:
    lines = [
        f"{cause.rows:,} {cause.status} ({_which(cause)}): {cause.error}"
        for cause in summary.causes[:_CAUSES]
    ]
    return [*lines, _other_causes(summary)]
