"""Stream assembly, through the real SDKs: any chunking reads the same, and damage is an error."""

import copy
import json
from random import Random

import pytest

from cascade_nb import Agent, Message, ProviderExecutionError, Request, RunContext, Usage
from cascade_nb.models.registry import provider_for
from tests.support.protocols import WRITERS, Turn, as_sse
from tests.support.server import Raw, in_turn

CASES = 150
FRAGMENTS = ["{", "}", '"', "\\", "\n", "\r", "data: [DONE]", "é", "🐧", "\u2028", " ", "a", "null"]
JUNK = [None, True, -1, 1.5, 10**400, "", "x", "\ud800", [], [None], [[]], {}, {"type": "x"}]


def random_turn(random):
    def text():
        return "".join(random.choices(FRAGMENTS, k=random.randrange(1, 6)))

    pieces = ["So", *(text() for _ in range(random.randrange(4)))]
    calls = [
        (f"id{n}", "ping", json.dumps({text(): [text(), {text(): n}]}))
        for n in range(random.randrange(4))
    ]
    return Turn(pieces, calls, False, (random.randint(1, 999), random.randint(1, 999)), -0.5)


def body_of(events):
    return Raw("".join(map(as_sse, events)) or ": nothing\n\n")


async def reply_to(server, api, events):
    server.script = lambda asked: body_of(events)
    return await provider_for(server.model(api)).complete(
        Request((Message("user", "Hi"),)), RunContext()
    )


def assert_is(reply, turn):
    calls = [(call.id, call.name, json.dumps(call.arguments)) for call in reply.tool_calls]
    assert (reply.content, calls) == (turn.text, turn.calls)


async def test_what_was_written_is_read(server, api):
    random = Random(0)
    for _ in range(CASES):
        turn = random_turn(random)
        reply = await reply_to(server, api, WRITERS[api](turn, True))
        assert_is(reply, turn)
        assert reply.usage == Usage(*turn.usage)


async def test_a_stream_cut_anywhere_is_whole_or_an_error(server, api):
    random, errors = Random(1), 0
    for _ in range(CASES):
        turn = random_turn(random)
        events = WRITERS[api](turn, True)
        try:
            assert_is(await reply_to(server, api, events[: random.randrange(len(events))]), turn)
        except ProviderExecutionError as error:
            assert error.billable and error.retryable
            errors += 1
    assert errors > CASES / 2


def places(node):
    """Each container in a JSON value, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def damaged(events, random):
    events = copy.deepcopy(events)
    for _ in range(random.randint(1, 2)):
        container, key = random.choice([p for event in events for p in places(event)])
        if random.random() < 0.2:
            del container[key]
        else:
            container[key] = copy.deepcopy(random.choice(JUNK))
    return events


@pytest.mark.parametrize("stream", [True, False])
async def test_a_damaged_reply_gives_a_result_or_our_error(server, api, ping, stream):
    random, outcomes = Random(2), set()
    model = server.model(api, retries=0, stream=stream)
    agent = Agent(model=model, tools=[ping], replay=True)
    for case in range(CASES):
        written = WRITERS[api](random_turn(random), stream)
        events = damaged(written if stream else [written], random)
        server.script = in_turn(body_of(events) if stream else Raw(json.dumps(events[0])), "Done.")
        try:
            result = await agent.run(f"Case {case}")
        except ProviderExecutionError as error:
            result = error.partial
        outcomes.add(result.status)
        assert result.total_cost >= 0 and result._repr_mimebundle_()["text/html"].encode()
    assert outcomes >= {"completed", "failed"}
