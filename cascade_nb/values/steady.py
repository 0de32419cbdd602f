"""An object's own text, less the parts that differ from run to run and say nothing about it.

This is done where the object is at hand, so the model gets the very text that is in the key.
Finished text is never changed, since what looks like an address or a clock there may be data.
"""

import gc
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cascade_nb.values.libraries import is_instance

_ADDRESS = re.compile(r" at 0x([0-9a-fA-F]+)")
_SUMMARY_CLOCK = re.compile(
    r"\b(Date|Time): +(?:\w{3}, \d\d \w{3} \d{4}|\d{4}-\d\d-\d\d \d\d:\d\d|\d\d:\d\d:\d\d)"
)
_MOST_OBJECTS_SEARCHED = 50_000


def steady_text(value: Any, convert: Callable[[Any], str] = str) -> str:
    """`convert(value)` without the memory addresses of the value and of the objects in it.

    A statsmodels summary also loses the time at which it was made.
    """
    text = convert(value)
    if is_instance(value, "statsmodels.iolib.summary", "Summary") or is_instance(
        value, "statsmodels.iolib.summary2", "Summary"
    ):
        return _SUMMARY_CLOCK.sub(r"\1:", text)
    if " at 0x" not in text or isinstance(value, str):
        return text
    held = _ids_within(value, {int(digits, 16) for digits in _ADDRESS.findall(text)})
    return _ADDRESS.sub(lambda found: "" if int(found[1], 16) in held else found[0], text)


def _ids_within(value: object, wanted: set[int]) -> set[int]:
    """Which of these numbers are the ids of objects that the value refers to, at any depth."""
    seen, queue, missing = {id(value)}, [value], wanted - {id(value)}
    for one in queue:
        if not missing or len(seen) > _MOST_OBJECTS_SEARCHED:
            break
        if issubclass(type(one), ModuleType | type):
            continue
        inner = gc.get_referents(one)
        if is_instance(one, "numpy", "ndarray") and (array := one).dtype == object:  # type: ignore[attr-defined]
            inner += list(array.flat[:_MOST_OBJECTS_SEARCHED])  # type: ignore[attr-defined]
        for child in inner:
            if id(child) not in seen:
                seen.add(id(child))
                missing.discard(id(child))
                queue.append(child)
    return wanted - missing
