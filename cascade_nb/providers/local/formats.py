"""A grammar for a call in the format that its error names, such as HH:MM.

Told of that format, the model writes its seconds again.
"""

import re

from cascade_nb.core.calls import ToolCall
from cascade_nb.providers.local.turns import dumps
from cascade_nb.providers.local.written_calls import written

_FORMAT = re.compile(r"\b[YMDHS]{2,4}(?:[-/.: ][YMDHS]{2,4})+\b")
_GAP = "\ue000"


def grammar_for(call: ToolCall, error: str) -> str:
    """For what follows the call's opening bracket. Empty, and so no limit, without one format."""
    named = set(_FORMAT.findall(error))
    if len(named) != 1:
        return ""
    value = " ".join("[0-9]" if sign.isalpha() else dumps(sign) for sign in named.pop())
    choices = []
    for name, earlier in call.arguments.items():
        if isinstance(earlier, str) and re.search(r"\d", earlier):
            text = written(ToolCall("", call.name, call.arguments | {name: _GAP}))
            before, _, after = text.partition("(")[2].partition(_GAP)
            choices.append(f"{dumps(before)} {value} {dumps(after)}")
    return f"root ::= {' | '.join(choices)}" if choices else ""
