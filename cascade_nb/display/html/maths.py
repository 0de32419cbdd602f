"""Markdown rules for TeX between `$`, `$$`, `\\(` or `\\[`. Each looks ahead a bounded way."""

import html
import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_MOST_LINES = 60
_CLOSERS = {"$$": "$$", "\\[": "\\]"}
_INLINE = re.compile(
    r"\$\$(?P<display>(?:\\.|[^$\\]){1,2000}+)\$\$"
    # Words alone, as in \[1\], are brackets that were escaped.
    r"|\\\[(?![\w ,]*\\\])(?P<display2>(?:\\[^\[\]]|[^\\]){1,2000}+)\\\]"
    r"|\\\((?P<inline>(?:\\[^()]|[^\\]){1,2000}+)\\\)"
    # As in Pandoc, a $ beside a space, or with a digit on its outer side, is money.
    r"|(?<!\d)\$(?!\s)(?P<inline2>(?:\\.|[^$\\]){1,2000}+)(?<![\s(])\$(?!\d)",
    re.DOTALL,
)
# TeX that can make a link, load code, restyle the page or redefine other commands.
_ACTIVE = re.compile(
    r"\\(href|url|require|style|class|cssId|data|unicode|mmlToken|bbox|let|[gex]?def|"
    r"(re)?new[a-z]+|setOptions|Declare[A-Za-z]+|definecolor|csname)(?![A-Za-z])|url\s*\("
    # These would end the formula early, or leave it open.
    r"|(?<!\\)(\\\\)*\\[()\[\]]"
)


def inline_rule(state: StateInline, silent: bool) -> bool:
    if not (match := _INLINE.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        kind = str(match.lastgroup)
        token = state.push("maths", "", 0)
        token.content, token.block = match[kind], kind.startswith("display")
    state.pos = match.end()
    return True


def block_rule(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, where a line such as `- b` is no list."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    closer = _CLOSERS.get(line(first)[:2])
    if not closer or state.is_code_block(first):
        return False
    lines = []
    for number in range(first, min(end, first + _MOST_LINES)):
        lines.append(line(number)[2 * (number == first) :].rstrip())
        if closer in lines[-1] or state.isEmpty(number):
            break
    tex, closed, rest = "\n".join(lines).partition(closer)
    if not closed or rest or len(lines) == 1:  # On one line, the inline rule decides.
        return False
    if not silent:
        state.line = first + len(lines)
        token = state.push("maths", "", 0)
        token.content, token.block, token.map = tex, True, [first, state.line]
    return True


def maths_html(tex: str, is_display: bool) -> str:
    if _ACTIVE.search(tex):
        return f"<code>{html.escape(tex)}</code>"
    opening, closing = ("\\[", "\\]") if is_display else ("\\(", "\\)")
    style = ' style="display:block;overflow-x:auto;overflow-y:hidden"' * is_display
    marked = opening + html.escape(tex) + closing
    return f'<span{style} class="tex2jax_process mathjax_process">{marked}</span>'
