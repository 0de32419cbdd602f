"""Finding a quote in a text whose spacing, line-end hyphens, ligatures and quote marks may differ.

Both texts are reduced to their significant characters, which must be equal. What lay between those
characters is then compared, since a hyphen, an apostrophe or a space can change a word or a number.
"""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator

_HYPHENS = "-\u2010\u2011\ufe63\uff0d"
_DASHES = _HYPHENS + "\u2012\u2013\u2014\u2015\u2212"
_MARKS = "\"'`´ʼ‘’‚‛“”„‟«»‹›′″「」『』〝〞＂＇"
_TATWEEL = "\u0640"  # It stretches an Arabic word to fill a line.
_LIGATURES = {"æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE"}
# Unicode would turn 10² into 102, and 1½ into 11⁄2.
_CHANGES_A_NUMBER = ("<super>", "<sub>", "<fraction>", "<circle>")
#: Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no spaces between words.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u2fdf\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
_HAS_DASH = re.compile(f"[{_DASHES}]").search
_HAS_MARK = re.compile(f"[{_MARKS}]").search
_ENDS_A_LINE = re.compile(f"[{_HYPHENS}\u00ad][^\\S\r\n]*[\r\n]\\s*")
_WITHIN_A_WORD = re.compile(f"[{_HYPHENS}'’ʼ]?|{_ENDS_A_LINE.pattern}")
_THIN_SPACES = "\u2009\u202f"  # They group the digits of a long number.
# French and Nordic texts write 2 500 with a no-break space. No cell of a table is 000.
_NEXT_THOUSANDS = re.compile(r"(?<!\d{3})\d(?:[\u00a0\u2007]\d{3}| 0\d\d)(?!\d)")
_MOST_TRIED = 20
_WITHIN_A_NUMBER = ".,:/^\u066b\u066c"


def _is_invisible(character: str) -> bool:
    return character == _TATWEEL or unicodedata.category(character) == "Cf"


@functools.lru_cache(maxsize=20_000)
def _significant(character: str) -> str:
    if character.isspace() or character in _DASHES + _MARKS or _is_invisible(character):
        return ""
    if unicodedata.decomposition(character).startswith(_CHANGES_A_NUMBER):
        return character
    plain = _LIGATURES.get(character) or unicodedata.normalize("NFKD", character)
    return plain.replace(" ", "").replace(_TATWEEL, "")


def _is_in_a_word(character: str) -> bool:
    """Whether it is a letter, a digit or an accent of a script that puts spaces between words."""
    return unicodedata.category(character)[0] in "LMN" and not _IS_UNSPACED(character)


class _Reduced:
    """A text's significant characters. Gap `n` is what lay before character `n`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.characters = "".join(map(_significant, text))

    @functools.cached_property
    def places(self) -> list[int]:
        return [place for place, one in enumerate(self.text) for _ in _significant(one)]

    def gap(self, number: int) -> str:
        start = self.places[number - 1] + 1 if number else 0
        end = self.places[number] if number < len(self.places) else len(self.text)
        gap = _ENDS_A_LINE.sub("-\n", self.text[start:end]) if start < end else ""
        return "".join(one for one in gap if not _is_invisible(one))

    def splits_a_word(self, number: int) -> bool:
        """Whether a cut at this gap leaves part of a word or a number, as 50 is of 1.50."""
        if not 0 < number < len(self.characters):
            return False
        left, right, gap = self.characters[number - 1], self.characters[number], self.gap(number)
        if self.places[number - 1] == self.places[number] or unicodedata.combining(right):
            return True
        if left.isnumeric() and right.isnumeric() and (not gap or gap in _DASHES + _THIN_SPACES):
            return True
        if _NEXT_THOUSANDS.match(self.text, self.places[number - 1]):
            return True
        if _is_in_a_word(left) and _is_in_a_word(right):
            return bool(_WITHIN_A_WORD.fullmatch(gap))
        return self._is_separator(number - 1) or self._is_separator(number)

    def _is_separator(self, number: int) -> bool:
        """Whether this character is the point or the comma inside a number."""
        place = self.places[number]
        around = self.text[max(0, place - 1) : place] + self.text[place + 1 : place + 2]
        return self.text[place] in _WITHIN_A_NUMBER and len(around) == 2 and around.isdecimal()


_reduced = functools.lru_cache(maxsize=16)(_Reduced)  # An answer often quotes one text many times.


def find_quote(quote: str, source: str) -> tuple[int, int] | None:
    """The start and the end of the quote in the source. An exact copy is preferred."""
    first = None
    for start, end in itertools.islice(_matches(_Reduced(quote), _reduced(source)), _MOST_TRIED):
        if source[start:end] == quote.strip():
            return start, end
        first = first or (start, end)
    return first


def _matches(quote: _Reduced, source: _Reduced) -> Iterator[tuple[int, int]]:
    wanted = quote.characters
    if not any(map(str.isalnum, wanted)):
        return
    at = -1
    failed: list[int] = []
    while (at := source.characters.find(wanted, at + 1)) >= 0:
        after = at + len(wanted)
        if source.splits_a_word(at) or source.splits_a_word(after):
            continue
        start, end = source.places[at], source.places[after - 1] + 1
        before = _edge(quote.gap(0)[::-1], source.text[max(0, start - 20) : start][::-1])
        behind = _edge(quote.gap(len(wanted)), source.text[end : end + 20])
        if before is None or behind is None or _drops_a_sign(source.text, start - before):
            continue
        # In a repetitive text, such as a table of zeros, the gap that failed last fails again.
        for n in itertools.chain(failed, range(1, len(wanted))):
            if not _gaps_agree(wanted[n - 1], wanted[n], quote.gap(n), source.gap(at + n)):
                failed = [n]
                break
        else:
            yield start - before, end + behind


def _edge(quoted: str, source: str) -> int | None:
    """How far the dashes and marks at one end of the quote reach into the source, read outwards.

    Marks that the source lacks are passed over, since models put them around a whole quote.
    """
    reach = 0
    for character in quoted:
        kind = _DASHES if character in _DASHES else _MARKS if character in _MARKS else ""
        rest = source[reach:] if kind == _MARKS and quoted[0] in _MARKS else source[reach:].lstrip()
        if rest and rest[0] in kind:
            reach = len(source) - len(rest) + 1
        elif kind == _DASHES:
            return None
    return reach


def _drops_a_sign(text: str, start: int) -> bool:
    """Whether the quote starts at the 5 of -5 or of .5."""
    before = text[max(0, start - 2) : start].rjust(2)
    is_sign = before[1] in _HYPHENS + "\u2013\u2212" or (
        before[1] == "." and not before[0].isalpha()
    )
    return is_sign and text[start].isdecimal()


def _gaps_agree(left: str, right: str, one: str, other: str) -> bool:
    if one == other:
        return True
    are_digits = left.isdecimal() and right.isdecimal()
    if bool(_HAS_DASH(one)) != bool(_HAS_DASH(other)):
        breaks_a_word = not (left.isdecimal() or right.isdecimal())
        return breaks_a_word and "-\n" in one + other
    if are_digits and not (one and other):  # The cells 12 and 34 are not 1234.
        return False
    has_apostrophe = any(len(gap) == 1 and gap in _MARKS for gap in (one, other))
    if has_apostrophe and _is_in_a_word(left) and _is_in_a_word(right):  # We'll is not well.
        return bool(_HAS_MARK(one) and _HAS_MARK(other))
    return True
