"""A request as hashes and names, kept with its reply so that a later miss can be explained."""

import functools
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from cascade_nb.core import keys
from cascade_nb.core.history import start_of_turn
from cascade_nb.core.messages import Message, Request
from cascade_nb.core.protocols import Provider


def short(*parts: object) -> str:
    return keys.key_of(*parts)[:8]


#: For what is the same at every step of a run.
_short_of_text = functools.lru_cache(maxsize=16)(short)


def step_of(request: Request) -> str:
    asked = start_of_turn(request.messages)
    depth = len(request.messages) - asked - 1
    return keys.step_key(request.messages[asked], depth, request.draw)[:16]


def _of_messages(messages: Sequence[Message]) -> str:
    return short("".join(map(attrgetter("digest"), messages))) if messages else _short_of_text("")


class Outline(NamedTuple):
    #: The store finds the requests that share this.
    step: str
    question: str
    #: The messages since the question.
    depth: int
    draw: int
    model: str
    settings: str
    max_tokens: int
    #: The key that the request would have if `max_tokens` were no part of it.
    at_any_limit: str
    instructions: str
    tools: dict[str, str]
    output: str
    tools_forbidden: bool
    logprobs: bool
    earlier_turns: str
    earlier_steps: str
    #: The tool's name and a hash, for each result of the last round.
    results: list[list[str]]

    @classmethod
    def of(cls, request: Request, provider: Provider) -> "Outline":
        messages = request.messages
        asked, schema = start_of_turn(messages), request.output_schema
        called = next(n for n in reversed(range(len(messages))) if messages[n].role != "tool")
        names = {call.id: call.name for call in messages[called].tool_calls}
        depth, any_limit = len(messages) - asked - 1, provider.identity_at_any_limit
        return cls(
            step=step_of(request),
            question=_short_of_text(messages[asked].digest),
            depth=depth,
            draw=request.draw,
            model=provider.label,
            settings=_short_of_text(provider.identity),
            max_tokens=provider.max_tokens,
            at_any_limit=any_limit and keys.reply_key(any_limit, request),
            instructions=_short_of_text(request.system),
            tools={tool.name: tool.digest[:8] for tool in request.tools},
            output=short(schema) if schema is not None else _short_of_text(None),
            tools_forbidden=request.tools_forbidden,
            logprobs=request.logprobs,
            earlier_turns=_of_messages(messages[:asked]),
            earlier_steps=_of_messages(messages[asked + 1 : called + 1]),
            results=[
                [names.get(result.call_id, "a tool"), result.digest[:8]]
                for result in messages[called + 1 :]
            ],
        )
