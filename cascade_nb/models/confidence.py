"""How sure a model was of its reply."""

import json
import math
import re
from collections.abc import Iterator, Sequence

_ARGUMENTS = re.compile(r'"arguments":\s*')


def confidence(logprobs: Sequence[float]) -> float | None:
    """The geometric mean of the tokens' probabilities."""
    return math.exp(sum(logprobs) / len(logprobs)) if logprobs else None


def call_confidence(tokens: Sequence[tuple[str, float]]) -> float | None:
    """The probability of all the arguments together, in calls written as JSON.

    Most of a call is boilerplate, so a mean over its tokens says next to nothing.
    """
    logprobs = argument_logprobs(tokens)
    return math.exp(sum(logprobs)) if logprobs else None


def argument_logprobs(tokens: Sequence[tuple[str, float]]) -> list[float]:
    spans = list(_argument_spans("".join(text for text, _ in tokens)))
    logprobs, position = [], 0
    for text, logprob in tokens:
        if any(start < position + len(text) and position < end for start, end in spans):
            logprobs.append(logprob)
        position += len(text)
    return logprobs


def _argument_spans(text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while opening := _ARGUMENTS.search(text, end):
        try:
            _, end = json.JSONDecoder(strict=False).raw_decode(text, opening.end())
        except (ValueError, RecursionError):
            end = len(text)
        yield opening.end(), end
