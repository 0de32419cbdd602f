"""One use of the magic, with all that `%cascade continue` needs to take it up again."""

import functools
import time
from dataclasses import dataclass, field, replace
from typing import Any

from cascade_nb.core.result import RunResult
from cascade_nb.notebook.magic.flags import Options, merged
from cascade_nb.notebook.magic.passes import Place


@dataclass(frozen=True)
class Question:
    #: The defaults, with each of `typed` laid over them.
    options: Options
    #: The flags that the user wrote, in the cell and then after each `continue`.
    typed: tuple[Options, ...]
    #: As typed. None resumes `after`.
    prompt: str | None
    place: Place
    #: The variables that are left from below this question, and are not offered unasked.
    hidden: frozenset[str] = frozenset()
    after: RunResult | None = None
    #: The variables of the function that the magic stands in.
    local: dict[str, Any] = field(default_factory=dict)
    #: Cells and tracebacks that go with the prompt. No braces are filled in them.
    context: str = ""
    #: What the view should say of how the question was put together.
    notes: tuple[str, ...] = ()
    asked_at: float = field(default_factory=time.time)
    #: Tells it from other unfinished questions. It is the same in every kernel.
    name: str = ""
    is_fork: bool = False

    def continuing(self, flags: str = "") -> str:
        """The command that takes this question up again, whatever has been asked since."""
        return f"%cascade continue {self.name} {flags}".rstrip()

    def with_flags(self, flags: Options, defaults: Options | None = None) -> "Question":
        """With more flags. Given `defaults`, they take the place of the earlier ones."""
        typed = (*self.typed, flags)
        if defaults is None:
            return replace(self, options=merged(self.options, flags), typed=typed)
        return replace(self, options=functools.reduce(merged, typed, defaults), typed=typed)
