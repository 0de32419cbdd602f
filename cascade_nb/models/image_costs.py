"""The ways in which services turn an image's width and height into tokens. Each is a bound."""

from collections.abc import Callable
from math import ceil

ImageCost = Callable[[int, int], int]


def patches(side: int, each: float, base: int = 10, most: int = 10**6) -> ImageCost:
    """A charge for each square of `side` pixels, up to `most` tokens."""

    def cost(width: int, height: int) -> int:
        return base + min(most, ceil(ceil(width / side) * ceil(height / side) * each))

    return cost


def tiles(base: int, each: int) -> ImageCost:
    """Tiles of 512 pixels, once the short side is 768 and the long side at most 2,048."""

    def cost(width: int, height: int) -> int:
        long_side = min(2048, 768 * max(width, height) / min(width, height))
        return base + each * 2 * ceil(long_side / 512)

    return cost


def crops(width: int, height: int) -> int:
    """Gemini 2 charges 258 for each crop and for the whole. Gemini 3 charges 1,120 in all."""
    side = min(768, max(256, int(min(width, height) / 1.5)))
    return max(1120, 258 * (1 + ceil(width / side) * ceil(height / side)))
