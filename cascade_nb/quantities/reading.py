"""Finding the quantities in a text, and what each may stand for."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_END = r"(?![.,]?\d|\s?%)"
_DAY = rf"[0-3]?\d(?:st|nd|rd|th)?(?:\s?[-–]\s?[0-3]?\d)?{_END}"
_YEAR = rf"(?:1[5-9]|20)\d\d{_END}"
_DATE = (
    r"\d{4}-[01]\d(?:-\d\d(?:T[\d:.]{5,18})?)?\b|\d{4}/\d\d?/\d\d?\b"
    r"|\d\d?[/.-]\d\d?[/.-]\d{4}\b|\d\d?/\d\d?/\d\d\b|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?!\d)"
    rf"|{_MONTH}\s(?:{_DAY}(?:,?\s{_YEAR})?|{_YEAR})|{_DAY}\s(?:of\s)?{_MONTH}(?:,?\s{_YEAR})?"
)
#: Digits that are part of a name or an address, as in GPT-4, int64 or version 1.2.3.
_NAME = r"https?://\S+|[A-Za-z][A-Za-z_]{0,40}+-?\d\w*(?:\.\d+)*|\d{1,4}\.\d\d?(?:\.\d{1,4})+\b"
_LABEL = (
    r"(?i:step|table|figure|fig\.|section|chapter|item|option|part|rank|phase|no\.)\s\d\d?"
    rf"(?:\.\d\b)?{_END}|#\d+|\[\d\d?\]|\(\d\)|^\s*(?:\d\d?[.)])+(?=\s|$)|\d+(?:st|nd|rd|th)\b"
    r"|\d\d?\s?[ap]\.?m\b"
)
_YEARS = (
    r"(?:(?i:in|since|until|during|before|after|years?|from|between|by|through|for|the|early|late"
    rf"|mid|of|on|than|to|and|vs\.?|[QH][1-4])[\s-]|\(|^){_YEAR}(?!\s?(?:[kmc]?[gm]|ms|rows)\b)"
    rf"(?:(?:\s?[-–/]\s?|,\s)(?:{_YEAR}|\d\d\b(?![.,]\d)))*|{_YEAR}(?:['’]?s\b|\s?[-–]\s?{_YEAR})"
)
_SPACE = "[ \u00a0\u202f\u2009'’_]"
_DIGITS = (
    r"\d{1,3}(?:(?:,\d{3}){1,20}|(?:,\d\d){1,9},\d{3})(?!\d)(?:\.\d+)?"
    rf"|\d{{1,3}}(?:{_SPACE}\d{{3}})+(?!\d)(?:[.,]\d+)?"
    r"|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,}(?!\d)"
    r"|\d+,\d\d?(?!,?\d)|\d+(?:\.\d+)?|\.\d+"
)
_SCALES = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
_SCALES |= {"t": 12, "trillion": 12}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")
_NUMBER = (
    rf"(?P<number>(?P<minus>(?<![\w)%-])[-−](?=[$€£¥]?[\d.]))?[$€£¥]?(?P<digits>{_DIGITS})"
    r"(?:(?:[eE]|\s?[×x]\s?10\^?)(?P<power>[-+−]?\d{1,3}(?!\d)|⁻?[⁰¹²³⁴-⁹]{1,3}))?"
    r"(?P<scale>\s?%|\sper\s?cent|\s(?:thousand|[mb]illion|trillion)|[kKMBT]\b|[mb]n?\b)?)"
)
_START = r"(?<![A-Za-z\d])"
_IN_ANSWER = re.compile(rf"{_START}(?:{_DATE}|{_LABEL}|{_YEARS}|{_NAME})|{_NUMBER}")
#: "2040 orders" cannot be told from a year by its form, so here only a decade is passed over.
_IN_ANSWER_WITH_YEARS = re.compile(
    rf"{_START}(?:{_DATE}|{_LABEL}|(?:1[5-9]|20)\d0['’]?s\b|{_NAME})"
    rf"|(?<=(?:19|20)\d\d)[–/]\d\d\b{_END}|{_NUMBER}"
)
_IN_SOURCE = re.compile(rf"{_START}(?:{_DATE}|{_NAME})|{_NUMBER}")
#: A line in which commas part fields or items, so that "152,370" is two numbers.
_FIELDS = re.compile(r"[^\d\s],\S|\d,[^\d\s]|\.\d+,\d(?!\d?\b(?![,.]))|^[\d,.-]+$|\[-?\d+,\d")
_PLAIN = re.compile(r"(?<![\d.])-?\d{1,40}(?:\.\d+)?(?:[eE][-+]?\d{1,3}(?!\d))?")
_HEDGE = re.compile(r"(?i)(about|around|roughly|nearly|almost|approx\w*\.?|some|~|≈)\s?$")


class Quantity(NamedTuple):
    start: int
    end: int
    #: Each value that it may mean, with how far from it a value may lie and round to it.
    readings: list[tuple[Decimal, Decimal]]


def quantities(answer: str, with_years: bool = False) -> Iterator[Quantity]:
    """The numbers of an answer, less its dates, names and list numbers."""
    for match in (_IN_ANSWER_WITH_YEARS if with_years else _IN_ANSWER).finditer(answer):
        if match["number"]:
            is_hedged = bool(_HEDGE.search(answer[max(0, match.start() - 16) : match.start()]))
            readings = list(_readings(match, is_hedged))
            # A fall of 3.2 may have been given as -3.2.
            readings += [
                (value.copy_negate(), slack) for value, slack in readings if not match["minus"]
            ]
            yield Quantity(match.start(), match.end(), readings)


def values(source: str) -> Iterator[tuple[Decimal, str]]:
    """Each number of a prompt or a result, with its text."""
    for line in filter(re.compile(r"\d").search, source.splitlines()):
        if _FIELDS.search(line):
            line = re.sub(r'("[^"]*")|,', lambda m: m[1] or " , ", line) + _if_alone(line)
        for match in _IN_SOURCE.finditer(line):
            if match["number"]:
                found = _readings(match, is_hedged=False, is_source=True)
                yield from ((value, match["number"]) for value, _ in found)
                if re.search(r"[ ,]", match["digits"]) and not _is_grouped(match["digits"]):
                    parts = _PLAIN.findall(match["number"])
                    yield from ((Decimal(part), part) for part in parts)


def face_value(number: str) -> Decimal:
    """The size of a number as it is written, before any "%" or "million"."""
    match = re.search(_NUMBER, number)
    assert match
    return Decimal(f"{_in_python(match['digits'])}e{_power(match)}")


def _power(match: re.Match[str]) -> int:
    return int((match["power"] or "0").translate(_SUPERSCRIPTS))


def _if_alone(line: str) -> str:
    """A line that is nothing but "1,234" may also be one number."""
    return f" ; {line}" if re.fullmatch(_DIGITS, line.removeprefix("-")) else ""


def _is_grouped(digits: str) -> bool:
    return bool(re.fullmatch(r"[\d,]+,\d{3}(\.\d+)?", digits))


def _readings(
    match: re.Match[str], is_hedged: bool, is_source: bool = False
) -> Iterator[tuple[Decimal, Decimal]]:
    scale = (match["scale"] or "").strip().lower()
    power = _power(match)
    if scale in _SCALES:  # A letter may be a unit instead, as in 5m.
        shifts = [_SCALES[scale], *[0] * (len(scale) == 1 or is_source)]
    else:
        shifts = [0, -2] if scale else [0]
    text = _in_python(match["digits"])
    sign, digits, exponent = Decimal(("-" if match["minus"] else "") + text).as_tuple()
    place = int(exponent)
    if "." not in text:  # 5,100 may be rounded, but a bare 5,000 is not taken to mean 4,600.
        zeros = len(text) - len(text.rstrip("0"))
        place = max(0, min(zeros, len(digits) - (1 if is_hedged else 2)))
    for shift in shifts:
        value = Decimal((sign, digits, int(exponent) + power + shift))
        yield value, Decimal((0, (5,), place + power + shift - 1))


def _in_python(digits: str) -> str:
    digits = re.sub(_SPACE, "", digits)
    if _is_grouped(digits):
        return digits.replace(",", "")
    is_continental = "," in digits or digits.count(".") > 1
    return digits.replace(".", "").replace(",", ".") if is_continental else digits
