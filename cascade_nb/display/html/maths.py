"""Markdown rules for TeX between `$`, `$$`, `\\(` or `\\[`. Each looks ahead a bounded way.

A dollar sign is more often money than maths. Where there is doubt the text stays as it was written,
since raw TeX can still be read, and a price that was typeset cannot.
"""

import html
import re

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

_MOST_LINES, _MOST_CHARACTERS = 60, 2000
_CLOSERS = {"$$": "$$", "\\[": "\\]"}
_INLINE_CLOSERS = _CLOSERS | {"$": "$", "\\(": "\\)"}
_OPENER = re.compile(r"\$+|\\[(\[]")
#: What may end a formula, or begin a code span or a link.
_STOP = re.compile(r"\$+|\\.|[`\[<]", re.DOTALL)
_BAD_EDGE = re.compile(r"\A[)\],.;:/*](?!\d)|(?<![\\^_])[-–—(\[,;:/*+=<>~≈→]\Z")
_TERM = re.compile(r"[^\W\d_]{2,}|\S")
_OPERATORS = set("-+*/=<>|_×·")
# TeX that can make a link, load code, restyle the page or redefine other commands.
_ACTIVE = re.compile(
    r"\\(href|url|require|style|class|cssId|data|unicode|mmlToken|bbox|let|[gex]?def|"
    r"(re)?new[a-z]+|setOptions|Declare[A-Za-z]+|definecolor|csname)(?![A-Za-z])|url\s*\("
    # These would end the formula early, or leave it open.
    r"|(?<!\\)(\\\\)*\\[()\[\]]"
)


def inline_rule(state: StateInline, silent: bool) -> bool:
    if not (found := _OPENER.match(state.src, state.pos, state.posMax)):
        return False
    opener, start = found[0], found.end()
    end = _closer_after(state, start, _INLINE_CLOSERS[opener]) if opener in _INLINE_CLOSERS else 0
    tex, after = state.src[start:end], end + len(opener)
    before = state.src[max(0, state.pos - 1) : state.pos]
    if tex and _is_maths(opener, tex, before, state.src[after : after + 1]):
        if not silent:
            token = state.push("maths", "", 0)
            token.content, token.block = tex, opener in _CLOSERS
        state.pos = after
        return True
    if opener[0] != "$":
        return False
    # The whole run is text, or the end of "$$$" could open a formula.
    state.pending += "" if silent else opener
    state.pos = start
    return True


def _closer_after(state: StateInline, start: int, closer: str) -> int:
    """Where the formula ends, or 0. Code spans and links come first, so none can be inside it."""
    for stop in _STOP.finditer(state.src, start, min(state.posMax, start + _MOST_CHARACTERS)):
        mark = stop[0]
        if mark == closer:
            return stop.start()
        if mark in "`[<":
            if _begins_markup(state, stop.start()):
                return 0
        elif mark[0] == closer[0] == "$" or _INLINE_CLOSERS.get(mark) == closer:
            return 0
    return 0


def _begins_markup(state: StateInline, position: int) -> bool:
    here, state.pos = state.pos, position
    state.md.inline.skipToken(state)
    skipped, state.pos = state.src[position : state.pos], here
    return bool(skipped.lstrip(skipped[0]))


def _is_maths(opener: str, tex: str, before: str, after: str) -> bool:
    if opener == "\\[":  # Words alone, as in \[1\], are brackets that were escaped.
        return not re.fullmatch(r"[\w ,]*", tex)
    if opener == "\\(":
        return True
    # Only TeX itself may touch a word or a number, as in CO$_2$ and 3$\times$4, and not df$price.
    is_touching = (before.isascii() and before.isalnum()) or after.isdigit()
    if (is_touching and tex[0] not in "\\^_") or (opener == "$" and tex != tex.strip()):
        return False
    return _reads_as_formula(tex)


def _reads_as_formula(tex: str) -> bool:
    """Whether this is a formula, and not the words between two prices."""
    if _BAD_EDGE.search(tex if "\\" not in tex else tex[:1]) or not re.search(r"[\w\\]", tex):
        return False
    is_equation = "=" in tex and not tex[0].isdigit()
    if is_equation or re.search(r"[\\^{]", tex) or not re.search(r"\s", tex):
        return True
    terms = ["", *_TERM.findall(tex), ""]
    return not any(
        len(term) > 1 and not {left, right} & _OPERATORS and right != "("
        for left, term, right in zip(terms, terms[1:], terms[2:], strict=False)
    )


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
    if closer == "$$" and not _reads_as_formula(tex):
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
