"""Ways to score a cheap draft. A higher score means that it is more likely to be right."""

import math
import re

from cascade_nb.models.confidence import argument_logprobs, call_confidence, confidence
from tests.benchmarks.cascade_cases import normalized


def mean_token(draft, case):
    return confidence([logprob for _, logprob in draft.tokens])


def weakest_token(draft, case):
    return math.exp(min(logprob for _, logprob in draft.tokens))


def weakest_argument_token(draft, case):
    return math.exp(min(argument_logprobs(draft.tokens)))


def all_argument_tokens(draft, case):
    """What `min_confidence` compares."""
    return call_confidence(draft.tokens)


def _leaves(value):
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return [leaf for child in children for leaf in _leaves(child)]
    return [] if isinstance(value, bool) else [value]


def arguments_in_question(draft, case):
    question = normalized(case.question)
    values = [str(leaf) for call in draft.calls for leaf in _leaves(call.arguments)]
    return float(all(normalized(re.sub(r"\.0$", "", value)) in question for value in values))


def both(draft, case):
    return all_argument_tokens(draft, case) * arguments_in_question(draft, case)


SIGNALS = {
    "mean over all tokens": mean_token,
    "least likely token": weakest_token,
    "least likely argument token": weakest_argument_token,
    "every argument occurs in the question": arguments_in_question,
    "all argument tokens together": all_argument_tokens,
    "the last two combined": both,
}
