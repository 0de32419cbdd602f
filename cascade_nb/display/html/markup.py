"""Text from a model or a tool as HTML that cannot act, and the few styles that the views use.

Styles are inline, inherit the text colour and tint with rgba(), because an untrusted notebook
keeps nothing else, and so that one output suits light and dark themes.
"""

import html
import re
from collections.abc import Sequence

from cascade_nb.core.text import printable
from cascade_nb.display.html.export import export_only, exportable

GREY, BLUE, GREEN, AMBER, RED = "128,128,128", "56,132,255", "46,160,67", "219,150,20", "229,72,77"
MONO = "font-family:monospace;font-size:12px"
WIDTH = 880
#: A cell with more characters than this wraps, between words.
_LONGEST_UNWRAPPED = 28


def escape(text: str) -> str:
    return html.escape(printable(text))


def muted(text: str) -> str:
    return text and f'<span style="opacity:0.72;font-size:12px">{escape(text)}</span>'


def pill(text: str, colour: str) -> str:
    return (
        f'<b style="background-color:rgba({colour},0.2);border-radius:9px;padding:1px 8px;'
        f'font-size:12px;font-weight:normal;white-space:nowrap">{escape(text)}</b>'
    )


def callout(text: str, colour: str) -> str:
    """A command in backticks is set as code."""
    code = f'<code style="{MONO};background-color:transparent;font-weight:bold">\\1</code>'
    markup = re.sub("`([^`]+)`", code, escape(text))
    return (
        f'<blockquote style="background-color:rgba({colour},0.12);border-left:3px solid '
        f'rgb({colour});padding:4px 10px;margin:6px 0;font-size:13px">{markup}</blockquote>'
    )


def preformatted(text: str) -> str:
    return code_box(escape(text))


def code_box(markup: str, whole: bool = False) -> str:
    """A tall box scrolls, unless it must be seen `whole`."""
    height = "" if whole else "max-height:260px;overflow:auto;"
    return (
        f'<pre style="{MONO};line-height:1.45;white-space:pre-wrap;word-break:normal;{height}'
        f'margin:4px 0;padding:6px 9px;border-radius:4px;background-color:rgba({GREY},0.12)">'
        f"{markup}</pre>"
    )


def details(summary: str, body: str) -> str:
    return f'<details><summary style="cursor:pointer">{summary}</summary>{body}</details>'


def meter(used: float, limit: float | None, label: str, width: int = 44) -> str:
    bar = ""
    if limit is not None:
        share = min(1.0, used / limit) if limit else 1.0
        box = "display:inline-block;height:6px;border-radius:3px;vertical-align:"
        bar = (
            f'<span style="{box}middle;line-height:0;width:{width}px;margin-right:6px;'
            f'background-color:rgba({GREY},0.25)"><span style="{box}top;width:{share * 100:.0f}%;'
            f'background-color:rgba({BLUE},0.9)"></span></span>'
        )
    return f"{bar}{muted(label)}"


def in_a_row(*items: str) -> str:
    """Items side by side, which wrap whole in a narrow window."""
    cell = '<span style="display:inline-block;margin-right:12px">{}</span>'
    between = export_only(" ·") + " "
    return "<div>" + between.join(cell.format(item) for item in items if item) + "</div>"


def scrolling(body: str) -> str:
    return f'<div style="overflow:auto;max-height:420px">{body}</div>'


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], align: Sequence[str] = (), size: int = 12
) -> str:
    """Cells are HTML. Words stay whole, so a wide table scrolls. `align` is for each column."""

    def line(tag: str, cells: Sequence[str]) -> str:
        rule = f";border-bottom:1px solid rgba({GREY},0.5)" if tag == "th" else ""
        sides = [*align, *["left"] * len(cells)]
        return "".join(
            f'<{tag} style="padding:3px 10px;text-align:{side}{_fit(cell)}{rule}">{cell}</{tag}>'
            for cell, side in zip(cells, sides, strict=False)
        )

    lines = [line("th", header), *(line("td", row) for row in rows)]
    body = "".join(
        f'<tr style="background-color:rgba({GREY},{0.09 if n and n % 2 == 0 else 0})">{one}</tr>'
        for n, one in enumerate(lines)
    )
    return (
        f'<div style="overflow-x:auto;margin:4px 0 6px 0"><table style="margin:0;'
        f'font-size:{size}px;table-layout:auto;overflow-wrap:normal">{body}</table></div>'
    )


def _fit(cell: str) -> str:
    text = re.sub("<[^<>]*>", "", cell)
    if len(text) > _LONGEST_UNWRAPPED:
        return ";min-width:190px"
    # A word or a number cannot break, and most cells are one, so this keeps a saved table small.
    return "" if re.fullmatch(r"-?[0-9A-Za-z_.,…]*", text) else ";white-space:nowrap"


def surface(body: str) -> str:
    """The outermost element. Its classes keep MathJax from reading dollars as maths."""
    return (
        '<div class="cascade-nb jp-RenderedHTMLCommon tex2jax_ignore mathjax_ignore" style="'
        f'line-height:1.55;padding:0;max-width:{WIDTH}px;overflow-wrap:break-word">'
        f"{exportable(body)}</div>"
    )


def card(body: str) -> str:
    frame = f"border:1px solid rgba({GREY},0.3);border-radius:8px;padding:10px 14px"
    return f'<div style="{frame};max-width:{WIDTH}px">{surface(body)}</div>'
