"""What a service's word for the end of a reply means. Only a listed word means "finished"."""

import functools
import re

from cascade_nb.core.messages import Finish

_FINISHED = re.compile(
    r"stop|stop_sequence|end_turn|eos|eos_token|completed?|tool_calls?|tool_use|function_call"
)
_LENGTH = re.compile(r"length|max_\w*tokens|token_limit|context_window")
_FILTERED = re.compile(r"content_filter|refus|safety|recitation|block|prohibit|sensitive|guardrail")


def finish_of(reason: object) -> Finish:
    return _finish_named(str(reason))


@functools.lru_cache(maxsize=64)
def _finish_named(reason: str) -> Finish:
    word = reason.strip().lower()
    if _FINISHED.fullmatch(word):
        return "stop"
    if _FILTERED.search(word):
        return "refusal"
    return "length" if _LENGTH.search(word) else "cut"
