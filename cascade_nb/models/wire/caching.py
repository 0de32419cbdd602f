"""Where to ask for prompt caching. A write costs extra, so only what will be read is marked."""

import os
import re
from dataclasses import replace
from typing import NamedTuple

from cascade_nb.core.content import Part
from cascade_nb.core.messages import Message, Request
from cascade_nb.models.wire.reader import Json

#: No service caches less than about 1,000 tokens.
_SHORTEST_OPENING = 2000
_LAST_BREAK = re.compile(r".*(\n|[.!?] )", re.DOTALL)


class Marks(NamedTuple):
    #: The tools and the instructions.
    head: bool = False
    #: The whole history, for the next step.
    end: bool = False
    #: How many parts of the first message the rows of a batch share.
    shared_parts: int = 0
    in_batch: bool = False


def marked(blocks: list[Json], index: int = -1, **mark: Json) -> list[Json]:
    blocks = list(blocks)
    blocks[index] = blocks[index] | (mark or {"cache_control": {"type": "ephemeral"}})
    return blocks


class CachePlanner:
    """One model's marks. It learns how the prompts of a batch begin, from the rows so far."""

    def __init__(self) -> None:
        self._opening: list[Part] | None = None

    def plan(self, request: Request, in_batch: bool) -> tuple[Request, Marks]:
        # Forbidding tools voids the cached history, though not the head.
        goes_on = request.may_call_tools or (len(request.messages) > 1 and not request.tools)
        marks = Marks(
            head=goes_on or in_batch or bool(request.tools), end=goes_on, in_batch=in_batch
        )
        if not in_batch or request.tools or len(request.messages) > 1:
            return request, marks
        (message,) = request.messages
        shared, rest = self._split(list(message.parts or [message.content]))
        if not shared:
            return request, marks
        split = Message(message.role, message.content, parts=(*shared, *rest))
        return replace(request, messages=(split,)), marks._replace(shared_parts=len(shared))

    def _split(self, parts: list[Part]) -> tuple[list[Part], list[Part]]:
        earlier, shared, rest = self._opening, list[Part](), parts
        if earlier is None:
            self._opening = parts
            return [], parts
        for old, new in zip(earlier, parts, strict=False):
            if old != new:
                if isinstance(old, str) and isinstance(new, str):
                    whole = _LAST_BREAK.match(os.path.commonprefix([old, new]))
                    if whole and whole[0].strip() and new[whole.end() :].strip():
                        shared, rest = [*shared, whole[0]], [new[whole.end() :], *rest[1:]]
                break
            shared, rest = [*shared, new], rest[1:]
        self._opening = shared
        length = sum(len(part) if isinstance(part, str) else _SHORTEST_OPENING for part in shared)
        return (shared, rest) if length >= _SHORTEST_OPENING else ([], parts)
