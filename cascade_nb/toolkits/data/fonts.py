"""Fonts for text that matplotlib's own cannot draw, such as Japanese."""

import functools

from matplotlib import font_manager

_MAX_FALLBACKS = 3


def fonts_for(text: str) -> tuple[list[str], frozenset[str]]:
    """The families to draw it in, if the usual ones will not do, and the characters none has."""
    usual = font_manager.FontProperties()
    missing = _lacking(font_manager.findfont(usual), frozenset(text))
    fallbacks: list[str] = []
    while missing and len(fallbacks) < _MAX_FALLBACKS:
        family, left = _best_font(missing)
        if left == missing:
            break
        fallbacks.append(family)
        missing = left
    return fallbacks and [*usual.get_family(), *fallbacks], missing


@functools.lru_cache(32)
def _best_font(characters: frozenset[str]) -> tuple[str, frozenset[str]]:
    """The installed family that lacks the fewest of them, and those that it lacks."""
    upright = (
        font
        for font in font_manager.fontManager.ttflist
        # Last Resort has a box for every character.
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    )
    best = "", characters
    for font in sorted(upright, key=lambda font: ("Sans" not in font.name, font.name)):
        try:
            left = _lacking(font.fname, characters)
        except (OSError, RuntimeError):  # Removed since matplotlib listed it, or not scalable.
            continue
        if len(left) < len(best[1]):
            best = font.name, left
        if not left:
            break
    return best


def _lacking(path: str, characters: frozenset[str]) -> frozenset[str]:
    font = font_manager.get_font(path)
    return frozenset(one for one in characters if not font.get_char_index(ord(one)))
