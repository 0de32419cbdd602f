"""The model's own judgement of whether a request, or a tool, changes something."""

from cascade_nb.core.text import cut_middle, one_line
from cascade_nb.providers.local.turns import chat, inert

_TASK = "Label each line: change (it alters, sends or books something) or read (it gets facts)."
_EXAMPLES = """\
Delete the old files. -> change
How many were cancelled? -> read
Find the address of a shop. -> read
Can you move my seat? -> change
Work out the total. -> read
"""
_OPENING = chat(_TASK, []) + _EXAMPLES
_LONGEST = 160


def prompt(text: str) -> str:
    line = inert(cut_middle(one_line(text, 10_000), _LONGEST))
    return f"{_OPENING}{line} ->"


def is_prompt(text: str) -> bool:
    return text.startswith(_OPENING)


def chance_of_change(chances: dict[str, float]) -> float:
    """From the chances of the word that follows the prompt."""
    changing, reading = chances.get(" change", 0), chances.get(" read", 0)
    return changing / (changing + reading) if changing else 0
