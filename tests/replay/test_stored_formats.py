"""A store from each released format still answers every request that it was made with.

The samples hold scripted replies of the loopback server, and are never written again. For a new
format, add one: python -m tests.replay.test_stored_formats
"""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pandas as pd
import pydantic
import pytest

import cascade_nb
from cascade_nb import Agent, Replay, tool
from cascade_nb.models.wire import http
from cascade_nb.replay.store import FORMAT_VERSION
from tests.support.server import APIS, Say, Server, Service, calls, fail

SAMPLES = Path(__file__).with_name("stores")
looked_up = []


@tool
def sales(region: str, year: int = 2026) -> pd.DataFrame:
    """Sales by month.

    Args:
        region: Where.
    """
    return pd.DataFrame({"month": [1, 2], "total": [120.5, 90.0]})


@tool(cache=True)
def rate(currency: str) -> dict:
    looked_up.append(currency)
    return {"dollars": 1.25}


class Verdict(pydantic.BaseModel):
    weakest: int


def script(asked):
    if asked.model == "broken":
        return fail(400)
    if asked.may_call and asked.prompt == "For ever":
        return calls("sales", region="south")
    if asked.may_call and not asked.results:
        return Say(calls=[("sales", {"region": "north"}), ("rate", {"currency": "€"})])
    return '{"weakest": 2}'


async def play(replay):
    """Each kind of entry, on each protocol."""
    models = [replace(Service().model(api), api_key=None) for api in APIS]
    agent = Agent(instructions="Be brief.", tools=[sales, rate], replay=replay)
    results = [await agent.replace(model=model).run("Weakest month?") for model in models]
    cascade = agent.replace(model=[Service().model(name="broken"), models[0]])
    results.append(await cascade.run("As a number?", after=results[0], output=Verdict))
    with cascade_nb.run(budget=0.025):
        results.append(await agent.replace(model=models[0]).run("For ever", max_steps=99))
    return results


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_a_released_store_replays_whole(version):
    copy = shutil.copy(SAMPLES / f"version-{version}.sqlite", ".")
    results = await play(Replay(copy, mode="only"))
    assert [result.content for result in results] == ['{"weakest": 2}'] * 5
    assert [result.status for result in results] == ["completed"] * 4 + ["budget"]
    assert (results[3].output, results[3].cascaded) == (Verdict(weakest=2), True)
    assert (results[0].tool_results[1].result, looked_up) == ({"dollars": 1.25}, [])
    assert all(result.replayed for result in results)
    with closing(sqlite3.connect(copy)) as db:
        kinds = {kind for (kind,) in db.execute("SELECT kind FROM entries")}
    assert kinds == {"reply", "tool", "escalation"}


if __name__ == "__main__":
    connect = http.client_for
    with Server(script) as server:

        def redirected(sdk, address):
            """The address is part of each key, so the stored one must not depend on a free port."""
            return connect(sdk, address.replace(Service.url, server.url))

        os.environ.update(OPENAI_API_KEY="none", ANTHROPIC_API_KEY="none")
        with mock.patch.object(http, "client_for", redirected):
            asyncio.run(play(SAMPLES / f"version-{FORMAT_VERSION}.sqlite"))
