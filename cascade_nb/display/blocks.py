"""Blocks as HTML."""

import math
from collections.abc import Iterable, Sequence

from cascade_nb import blocks as b
from cascade_nb.display.html import markup as ui
from cascade_nb.display.html.pictures import Block, Image, inline, thumbnail

COLOURS = {"plain": ui.GREY, "info": ui.BLUE, "good": ui.GREEN, "warn": ui.AMBER, "bad": ui.RED}


def bundle_of(blocks: Sequence[b.Block]) -> dict[str, str]:
    return {"text/html": ui.surface(as_html(blocks)), "text/plain": b.as_text(blocks)}


def as_html(blocks: Iterable[b.Block]) -> str:
    return inline(as_parts(blocks))


def as_parts(blocks: Iterable[b.Block]) -> list[Block]:
    """HTML and images in turn, so that `saved.as_outputs` can give each image its own output."""
    return [part for block in blocks for part in _parts(block)]


def _parts(block: b.Block) -> list[Block]:
    match block:
        case b.Callout():
            return [block.text and ui.callout(block.text, COLOURS[block.tone])]
        case b.Note():
            return [block.text and f"<div>{ui.muted(block.text)}</div>"]
        case b.Tagged():
            tag, text = ui.pill(block.tag, COLOURS[block.tone]), ui.escape(block.text)
            aside = ui.muted(block.aside)
            return [f'<div style="font-size:13px;margin:4px 0">{tag} {text} {aside}</div>']
        case b.Table():
            rows = [list(map(_cell, row)) for row in block.rows]
            return [ui.table(list(map(ui.escape, block.header)), rows, block.align)]
        case b.Meter():
            return [_meter(block)]
        case b.Counts():
            return [_counts(block)]
        case b.Code():
            return [ui.preformatted(block.text)]
        case b.Picture():
            return [Image.of("image/png", block.png)]
        case b.Section() if block.folded:
            return [ui.details(ui.muted(block.title), as_html(block.blocks))]
        case b.Section():
            style = "font-size:12px;font-weight:600;margin-top:8px"
            return [f'<div style="{style}">{ui.escape(block.title)}</div>', *as_parts(block.blocks)]


def _cell(cell: str | b.Cell) -> str:
    if isinstance(cell, str):
        return ui.escape(cell)
    if cell.file:
        return thumbnail(cell.file)
    if cell.context:
        before, after = map(ui.muted, cell.context)
        marked = f'<b style="background-color:rgba({ui.AMBER},0.3)">{ui.escape(cell.text)}</b>'
        return f'<span dir="auto">{before}{marked}{after}</span>'
    if cell.style == "tag":
        return ui.pill(cell.text, COLOURS[cell.tone])
    text = ui.muted(cell.text) if cell.style == "muted" else ui.escape(cell.text)
    text = f"<b>{text}</b>" if cell.style == "bold" else text
    if not cell.tint:
        return text
    tint = f"rgba({COLOURS[cell.tone]},{0.1 + 0.5 * cell.tint:.2f})"
    return f'<span style="background-color:{tint};padding:2px 3px;border-radius:4px">{text}</span>'


def _meter(meter: b.Meter) -> str:
    pieces = "".join(
        '<span style="display:inline-block;height:8px;vertical-align:top;'
        f"width:{math.floor(min(share, 1) * 1000) / 10}%;"
        f'background-color:rgba({COLOURS[tone]},0.85)"></span>'
        for share, tone in meter.parts
        if share > 0
    )
    return (
        '<div style="margin:5px 0"><span style="display:inline-block;min-width:48px;'
        f'font-size:12px;font-weight:600;vertical-align:top">{ui.escape(meter.name)}</span> '
        '<span style="display:inline-block;width:85%;line-height:1.4"><span style="display:block;'
        "height:8px;line-height:0;margin:5px 0 2px;border-radius:4px;overflow:hidden;"
        f'white-space:nowrap;background-color:rgba({ui.GREY},0.2)">{pieces}</span>'
        f"{ui.muted(meter.text)}</span></div>"
    )


def _counts(block: b.Counts) -> str:
    rows = [
        [ui.escape(label), ui.meter(n, block.total, f"{n:,} · {n / max(block.total, 1):.0%}", 80)]
        for label, n in block.counts
    ]
    grid = ui.table([ui.escape(block.name), ui.escape(f"of {block.total:,} {block.of}")], rows)
    style = "display:inline-block;vertical-align:top;margin-right:16px;max-width:100%"
    return f'<div style="{style}">{grid}</div>'
