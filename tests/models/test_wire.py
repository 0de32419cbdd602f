"""Recorded replies of real services, read through the real SDKs."""

import json
import os
import re
from pathlib import Path

import pytest

from cascade_nb import Message, ProviderExecutionError, Request, RunContext
from cascade_nb.models.registry import provider_for
from tests.support.server import Raw, Server

FILE = Path(__file__).parents[3] / "shared" / "wire" / "replies.jsonl"
if not FILE.exists() and os.environ.get("CI") != "true":
    pytest.skip("The recorded replies are not beside this checkout.", allow_module_level=True)
RECORDS = [json.loads(line) for line in FILE.read_text().split("\n") if line]


@pytest.fixture(scope="module")
def server():
    with Server() as running:
        yield running


@pytest.mark.parametrize("record", RECORDS, ids=lambda r: f"{r['service']}-{r['api']}-{r['id']}")
async def test_recorded_reply(server, record):
    server.script = lambda asked: Raw(record["body"], record["status"])
    provider = provider_for(server.model(record["api"], stream=record["stream"]))
    request, expected = Request((Message("user", "Hello"),)), record["expect"]
    if "error" in expected:
        with pytest.raises(ProviderExecutionError, match=r"answered 40\d: \w") as caught:
            await provider.complete(request, RunContext())
        # A call that the model bungled may come out right next time.
        assert caught.value.retryable == ("tool_use_failed" in record["body"])
        return
    reply = await provider.complete(request, RunContext())
    assert reply.content == re.sub(r"(?s)^\s*<think>.*?</think>\s*", "", expected["text"])
    made = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
    assert made == expected["tool_calls"]
    assert (reply.usage or (None, None))[:2] == (
        expected["input_tokens"],
        expected["output_tokens"],
    )
    sent_back = Message("assistant", reply.content, reply.tool_calls, native=reply.native)
    assert all(
        provider.wire_id(c.id).encode() in provider.encoded(sent_back) for c in reply.tool_calls
    )
