"""What a result shows, as data: tables, callouts, meters and pictures.

A block holds plain text, never markup. `as_text` writes blocks for a terminal, and
`display/blocks.py` writes them as HTML, so code that makes a result needs no display code.
"""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from cascade_nb.core.content import File
from cascade_nb.core.showing import bundle_makers
from cascade_nb.core.text import one_line, printable

Tone = Literal["plain", "info", "good", "warn", "bad"]
#: A chart's text and axes have this colour, which is legible on a light and on a dark page.
INK = "#808080"


@dataclass(frozen=True)
class Callout:
    """A sentence that must not be missed. A command in backticks is set as code."""

    text: str
    tone: Tone = "warn"


@dataclass(frozen=True)
class Note:
    """A line in small print."""

    text: str


@dataclass(frozen=True)
class Tagged:
    """A line that opens with a coloured tag, such as "5 failed"."""

    tag: str
    tone: Tone
    text: str
    aside: str


@dataclass(frozen=True)
class Cell:
    text: str
    style: Literal["plain", "bold", "muted", "tag"] = "plain"
    tone: Tone = "plain"
    #: How strongly the cell is tinted with its tone, from 0 to 1.
    tint: float = 0
    #: A thumbnail of this file stands in for the text in HTML.
    file: File | None = None
    #: The text before and after it in its source. HTML shows it marked between them.
    context: tuple[str, str] | None = None


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    #: "left", "center" or "right" for each of the first columns.
    align: Sequence[str] = ()
    #: In plain text, a cell is cut to this many characters.
    widest: int = 200


@dataclass(frozen=True)
class Meter:
    """A named bar of coloured shares, with a line of text under it."""

    name: str
    text: str
    parts: Sequence[tuple[float, Tone]]


@dataclass(frozen=True)
class Counts:
    """How often each label occurs among `total` things, which `of` describes."""

    name: str
    counts: Sequence[tuple[str, int]]
    total: int
    of: str


@dataclass(frozen=True)
class Code:
    """Text whose lines and spaces are kept."""

    text: str


@dataclass(frozen=True)
class Picture:
    """A PNG image. Plain text leaves it out."""

    png: bytes

    @classmethod
    def of(cls, figure: Any) -> "Picture":
        """A matplotlib figure, with a clear background and axes that suit both themes."""
        for axes in figure.axes:
            axes.tick_params(colors=INK, labelsize=9)
            axes.spines[["top", "right"]].set_visible(False)
            axes.spines[["left", "bottom"]].set_color(INK)
            for label in (axes.xaxis.label, axes.yaxis.label, axes.title):
                label.set(color=INK, fontsize=9)
        png = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # The font may lack a label's script.
            figure.savefig(png, format="png", dpi=96, transparent=True, metadata={"Software": None})
        return cls(png.getvalue())


@dataclass(frozen=True)
class Section:
    """Detail under a title, either open or folded. Plain text leaves it out."""

    title: str
    blocks: Sequence["Block"]
    folded: bool = False


Block: TypeAlias = Callout | Note | Tagged | Table | Meter | Counts | Code | Picture | Section


class Shown:
    """A base for a result that displays as its blocks, in a notebook and in a terminal."""

    def _blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return bundle_makers["blocks"](list(self._blocks()))

    def __repr__(self) -> str:
        return as_text(self._blocks())


def as_text(blocks: Iterable[Block]) -> str:
    return printable("\n".join(line for block in blocks for line in _lines(block) if line))


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Callout() | Note() | Code():
            yield block.text
        case Tagged():
            yield f"{block.tag} ({block.aside}): {block.text}"
        case Meter():
            yield f"{block.name}: {block.text}"
        case Counts():
            yield f"{block.name}: {', '.join(f'{label} ({n:,})' for label, n in block.counts)}"
        case Table():
            lines = [
                [one_line(one if isinstance(one, str) else one.text, block.widest) for one in line]
                for line in [block.header, *block.rows]
            ]
            widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
            yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
