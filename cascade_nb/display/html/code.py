"""Highlighted code, in colours that read on a light background and on a dark one."""

import html
from typing import Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

from cascade_nb.core.text import printable
from cascade_nb.display.html.markup import code_box

#: Longer code is left in one colour, since some lexers take more than linear time.
LONGEST_HIGHLIGHTED = 20_000
_STYLES: list[tuple[Any, str]] = [
    (Comment, "color:#858585;font-style:italic"),
    (Keyword, "color:#a259e6;font-weight:bold"),
    (Operator.Word, "color:#a259e6;font-weight:bold"),
    (String, "color:#2b9348"),
    (Generic.Inserted, "color:#2b9348"),
    (Number, "color:#c96a12"),
    (Generic.Deleted, "color:#e5484d"),
    *((kind, "color:#2f81e0") for kind in (Name.Function, Name.Class, Name.Builtin, Name.Tag)),
]


def code_html(code: str, language: str, whole: bool = False) -> str:
    return code_box(_highlighted(printable(code), language), whole)


def _highlighted(code: str, language: str) -> str:
    try:
        lexer = get_lexer_by_name(language if len(code) <= LONGEST_HIGHLIGHTED else "text")
    except ClassNotFound:
        return html.escape(code)
    tokens = [(kind, text) for _, kind, text in lexer.get_tokens_unprocessed(code + "\n")]
    if "".join(text for _, text in tokens) != code + "\n":  # A lexer must not change what runs.
        return html.escape(code)
    pieces = []
    for kind, text in tokens:
        style = next((style for parent, style in _STYLES if kind in parent), None)
        escaped = html.escape(text)
        pieces.append(f'<span style="{style}">{escaped}</span>' if style else escaped)
    return "".join(pieces).removesuffix("\n")
