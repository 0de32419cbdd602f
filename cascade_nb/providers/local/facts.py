"""The lines that a recipe adds under an answer, from what it knows of the run."""

import re
from collections.abc import Sequence

NOT_DONE = "(No tool that changes anything was run.)"
FROM_MEMORY = "(This comes from the model's memory. No tool was used.)"
NO_VALUE = "(The tools gave nothing to base a typed answer on.)"
LOOK_DENIED = "(There is no answer, because the first call was denied.)"
ONLY_LOOKED = "(There is no answer, because the run reached a limit after its first look.)"
DISPUTED = "(The code was written twice, and the results differ. Read both before you trust this.)"
UNCONFIRMED = "(The code could not be checked by a second try. Read it before you trust this.)"

_ON_A_SOURCE = re.compile(r"\n\n\((?:This comes from the|The code) [^\n]*\.\)$", re.MULTILINE)


def only_acts(tools: Sequence[str]) -> str:
    names = ", ".join(tools)
    return f"(No tool that changes anything was run, except {names}.)" if tools else NOT_DONE


def also_printed(lines: Sequence[str]) -> str:
    return f"(The code also printed {'; '.join(lines)}.)"


def not_in_the_column(name: str, value: str) -> str:
    return f"(The code looked for {value!r}, which the column {name} does not have.)"


def source(kind: str, names: Sequence[str]) -> str:
    return f"(This comes from the {kind}{'s' * (len(names) > 1)} {', '.join(names)}.)"


def without_sources(answer: str) -> str:
    """If the model saw these lines in an earlier answer, it would write some of its own."""
    return _ON_A_SOURCE.sub("", answer)
