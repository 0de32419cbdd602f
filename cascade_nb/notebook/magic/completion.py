"""Tab completion of flags and subcommands."""

import re
from typing import Any

from cascade_nb.api.agent import MODES
from cascade_nb.notebook.magic.flags import FLAGS, GROUPS
from cascade_nb.notebook.magic.subcommands import SUBCOMMANDS

_LINE = re.compile(r"\s*(?:\S+\s*=\s*)?(%%?)cascade\s+(.*)")
#: JupyterLab shows a completion's type beside it, and has room for one word: that of its group.
_WORDS = ("model", "tools", "limit", "question", "rows", "replay")
_JOBS = {
    flag.spelling: word
    for word, group in zip(_WORDS, GROUPS.values(), strict=True)
    for flag in group
}


def candidates(line: str) -> list[str]:
    match = _LINE.fullmatch(line)
    if not match:
        return []
    *before, word = re.split(r"\s+", match[2])
    choices: list[str] = []
    if word.startswith("-") or (match[1] == "%%" and not (before or word)):
        choices = [flag.spelling for flag in FLAGS.values()]
    elif before[-1:] == ["--mode"]:
        choices = list(MODES)
    elif not before and match[1] == "%":
        choices = list(SUBCOMMANDS)
    elif len(before) == 1 and before[0] in SUBCOMMANDS:
        choices = list(SUBCOMMANDS[before[0]].verbs)
    return [choice for choice in choices if choice.startswith(word)]


class Matcher:
    # IPython reads these from 8.6 on, and then calls with a context. Colab's 7.34 passes the word.
    matcher_api_version = 2
    matcher_identifier = "cascade_nb"
    matcher_priority = 100

    def __init__(self, completer: Any) -> None:
        self._completer = completer
        self.__qualname__ = self.matcher_identifier

    def __call__(self, context: Any) -> Any:
        if isinstance(context, str):
            return candidates(self._completer.text_until_cursor)
        from IPython.core.completer import SimpleCompletion

        found = candidates(context.text_until_cursor)
        completions = [SimpleCompletion(text, type=_JOBS.get(text, "param")) for text in found]
        return {"completions": completions, "suppress": bool(found), "ordered": True}
