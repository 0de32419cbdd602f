"""The cell or script that runs `%load_ext`, which IPython had rewritten before we could.

There, `%cascade How many are left?` has become a request for help on `left`.
"""

import functools
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_QUESTION = re.compile(r"(?m)^[ \t]*%cascade[ \t]+(.*\?)[ \t]*$")
_HELP_MAGICS = ("pinfo", "pinfo2", "psearch")


def _running_source() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "run_cell_async":
        frame = frame.f_back
    return str(frame.f_locals.get("raw_cell", "")) if frame else ""


@contextmanager
def questions_taken_for_help(shell: Any) -> Iterator[None]:
    """In the running cell, help on the last word of one of its questions asks that question."""
    source, magics = _running_source(), shell.magics_manager.magics["line"]
    questions = _QUESTION.findall(source)
    originals = {name: magics[name] for name in _HELP_MAGICS if questions}

    def ask_or_help(name: str, word: str) -> Any:
        is_that_cell = _running_source() == source
        meant = [one for one in questions if is_that_cell and one.rstrip("?").endswith(word)]
        if meant:
            questions.remove(meant[0])
            questions.append(meant[0])  # Two may end in one word, and a loop may come round again.
            return magics["cascade"](meant[0], is_assigned=False)
        magics.update(originals)  # One that loads lazily looks itself up there.
        try:
            return originals[name](word)
        finally:
            magics.update(ours if is_that_cell else {})

    ours = {name: functools.partial(ask_or_help, name) for name in originals}
    magics.update(ours)
    try:
        yield
    finally:
        magics.update(originals)
