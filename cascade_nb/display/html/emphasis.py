"""Markdown's emphasis, less the stars of arithmetic and the underscores of names.

CommonMark reads `120*2 + 75*3` as "1202 + 753" with some italics. This rule runs the parser's own,
and then says which of the marks that it found may not open or close anything.
"""

import re
import unicodedata

from markdown_it.rules_inline import StateInline, emphasis

_LONGEST_NAME = 80


def rule(state: StateInline, silent: bool) -> bool:
    start = state.pos
    if not emphasis.tokenize(state, silent):
        return False
    marks = state.src[start : state.pos]
    before = state.src[max(0, start - _LONGEST_NAME) : start]
    after = state.src[state.pos : state.pos + _LONGEST_NAME]
    may_open, may_close = (_stars if marks[0] == "*" else _underscores)(before, marks, after)
    for delimiter in state.delimiters[-len(marks) :]:
        delimiter.open &= may_open
        delimiter.close &= may_close
    return True


def _is_operand(character: str, signs: str) -> bool:
    """Chinese and Japanese have no spaces, so their emphasis always touches a letter."""
    is_narrow = unicodedata.east_asian_width(character) not in "WF"
    return character in signs or (character.isalnum() and is_narrow)


def _stars(before: str, marks: str, after: str) -> tuple[bool, bool]:
    left, right = before[-1:] or " ", after[:1] or " "
    follows_operand = _is_operand(left, ")]%")
    if len(marks) > 1:  # It may close before a unit, as in **5076**g, but not before a power.
        is_glob = left == right == "/"
        return not (follows_operand or is_glob), not (is_glob or right.isdigit())
    is_product = follows_operand and _is_operand(right, "([$€£")
    # A star that stands for everything, as in count(*) and data/*.csv, touches punctuation.
    return not follows_operand and right not in ")],./;", not is_product and left not in "([/"


def _underscores(before: str, marks: str, after: str) -> tuple[bool, bool]:
    """`__init__`, `_repr_html_` and `coef_` are names. `_word_` and `_A sentence._` are not."""
    head, tail = re.split(r"\W", before)[-1], re.split(r"\W", after)[0]
    word = head + marks + tail
    is_in_path = before.removesuffix(head).endswith((".", "/")) and word[-1] != "_"
    if is_in_path or re.match(r"\(|\.\w", after.removeprefix(tail)):
        return False, False
    if re.fullmatch(r"_[^\W\d_]{2,}_", word):
        return True, True
    if re.fullmatch(r"_+[^\W_]\w*_", word):
        return False, False
    return True, len(marks) > 1 or not head
