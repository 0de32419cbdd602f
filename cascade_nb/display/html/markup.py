"""Text from a model or a tool as HTML that cannot act, and the few styles that the views use.

Styles are inline, inherit the text colour and tint with rgba(), because an untrusted notebook
keeps nothing else, and so that one output suits light and dark themes.
"""

import html
import re
from typing import Any

import nh3
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from cascade_nb.core.text import printable

GREY, BLUE, GREEN, AMBER, RED = "128,128,128", "56,132,255", "46,160,67", "219,150,20", "229,72,77"
MONO = "font-family:monospace;font-size:12px"
#: Beyond this an answer is shown as plain text, as parsing it would stall the view.
LONGEST_MARKDOWN = 200_000
_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
_DATA_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,")
# TeX that can make a link, load code, restyle the page or redefine other commands.
_ACTIVE_TEX = re.compile(
    r"\\(href|url|require|style|class|cssId|data|unicode|mmlToken|bbox|let|[gex]?def|"
    r"(re)?new[a-z]+|setOptions|Declare[A-Za-z]+|definecolor|csname)(?![A-Za-z])|url\s*\("
)


def escape(text: str) -> str:
    return html.escape(printable(text))


def muted(text: str) -> str:
    return f'<span style="opacity:0.68;font-size:12px">{escape(text)}</span>'


def pill(text: str, colour: str) -> str:
    return (
        f'<span style="background-color:rgba({colour},0.2);border-radius:9px;padding:1px 8px;'
        f'font-size:12px;white-space:nowrap">{escape(text)}</span>'
    )


def callout(text: str, colour: str) -> str:
    return (
        f'<div style="background-color:rgba({colour},0.12);border-left:3px solid rgb({colour});'
        f'padding:4px 10px;margin:6px 0;font-size:13px">{escape(text)}</div>'
    )


def preformatted(text: str) -> str:
    return (
        f'<div style="{MONO};white-space:pre-wrap;max-height:260px;overflow:auto;margin:3px 0;'
        f'padding:5px 8px;border-radius:4px;background-color:rgba({GREY},0.1)">{escape(text)}</div>'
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
    return "<div>" + " ".join(cell.format(item) for item in items if item) + "</div>"


def surface(body: str) -> str:
    """The outermost element. Its classes keep MathJax from reading dollars as maths."""
    return (
        '<div class="cascade-nb jp-RenderedHTMLCommon tex2jax_ignore mathjax_ignore" '
        f'style="line-height:1.55;padding:0;overflow-wrap:anywhere">{body}</div>'
    )


def card(body: str) -> str:
    frame = f"border:1px solid rgba({GREY},0.3);border-radius:8px;padding:10px 14px;max-width:880px"
    return f'<div style="{frame}">{surface(body)}</div>'


def _maths(renderer: Any, tokens: Any, index: int, *_: object) -> str:
    token = tokens[index]
    if _ACTIVE_TEX.search(token.content):
        return f"<code>{html.escape(token.content)}</code>"
    opening, closing = ("\\(", "\\)") if token.type == "math_inline" else ("\\[", "\\]")
    tex = opening + html.escape(token.content) + closing
    return f'<span class="tex2jax_process mathjax_process">{tex}</span>'


def _image_as_text(renderer: Any, tokens: Any, index: int, *_: object) -> str:
    return html.escape(f"![{tokens[index].content}]({tokens[index].attrs['src']})")


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_LINK.match(url))


_parser = _Markdown("commonmark", {"html": False, "breaks": True})
_parser.enable(["table", "strikethrough"])
# As in Pandoc, a $ beside a space or a digit on its outer side is money.
dollarmath_plugin(
    _parser, allow_labels=False, allow_space=False, allow_digits=False, double_inline=True
)
for _rule in ("math_inline", "math_inline_double", "math_block"):
    _parser.add_render_rule(_rule, _maths)
_parser.add_render_rule("image", _image_as_text)


def markdown(text: str) -> str:
    if len(text) > LONGEST_MARKDOWN:
        return preformatted(text)
    rendered: str = _parser.render(printable(text))
    rendered = rendered.replace("<p>", '<p style="margin:0 0 6px 0">')
    return rendered.replace("<table>", '<table style="margin:6px 0">')


def _safe_attribute(tag: str, name: str, value: str) -> str | None:
    allowed = {"href": _LINK, "src": _DATA_IMAGE}.get(name)
    return value if allowed is None or allowed.match(value) else None


def sanitised(markup: str) -> str:
    """An object's own HTML, less scripts, styles, and anything that loads from elsewhere."""
    return nh3.clean(
        printable(markup),
        attribute_filter=_safe_attribute,
        url_schemes={"http", "https", "mailto", "data"},
    )
