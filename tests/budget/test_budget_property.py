"""No mix of runs and faults takes the bill that a loopback server keeps over the budget."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from random import Random

import pytest

import cascade_nb
from cascade_nb import Agent, ProviderExecutionError, tool
from tests.support.server import Say, fail

SEEDS = int(os.environ.get("BUDGET_SEEDS", 12))
BUDGETS = [0, 0.004, 0.025, 0.1, 0.3, 1]
CROWDS = [1, 100, 2, 7, 20]


def spendthrift(seed, trouble):
    """Calls tools for ever, and bills its whole output limit."""
    random = Random(seed)

    def script(asked):
        say = Say("An answer.", fill=True, delay=random.choice([0, 0, 0.005]))
        if asked.may_call:
            say.calls = [(name, {}) for name in random.choices(asked.tools, k=random.randint(1, 2))]
        if random.random() < trouble:
            if random.random() < 0.3:
                return fail(random.choice([429, 500]))
            say.report_usage = False
            say.broken = random.choice([None, "drop", "end"])
        return say

    return script


def tools_around(inner):
    """Every way in which a tool can run an agent, and a result that must be cut."""

    async def awaits():
        return (await inner.run("Help")).output

    def blocks():
        return inner.run_sync("Help").output

    async def blocks_its_loop():
        return blocks()

    def on_a_plain_thread():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(blocks).result()

    # With no time-out to end it, a deadlock hangs the test.
    plain = [awaits, blocks, blocks_its_loop, on_a_plain_thread, lambda: "x" * 20_000]
    threaded = tool(blocks, name="threaded", thread=True, timeout_seconds=None)
    return [threaded, *(tool(one, timeout_seconds=None) for one in plain)]


async def one_run(agent, stop_after=None):
    with suppress(ProviderExecutionError, TimeoutError):
        return await asyncio.wait_for(agent.run("Go", max_steps=4), stop_after)


def start(agent, random, stops, threads):
    stop_after = random.uniform(0, 0.1) if stops and random.random() < 0.3 else None
    if random.random() < 0.7:
        return one_run(agent, stop_after)

    def blocking_run():
        with suppress(ProviderExecutionError):
            return agent.run_sync("Go", max_steps=4)

    def in_its_own_loop():
        return asyncio.run(one_run(agent, stop_after))

    job = random.choice([blocking_run, in_its_own_loop])
    return asyncio.get_running_loop().run_in_executor(threads, job)


@pytest.mark.timeout(120)
@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_bill_is_never_over_the_budget(server, api, seed):
    random = Random(f"{seed} {api}")
    budget, crowd = BUDGETS[seed % len(BUDGETS)], CROWDS[(seed + 1) % len(CROWDS)]
    is_calm = random.random() < 0.3
    server.script = spendthrift(seed, 0 if is_calm else 0.3)
    server.bytes_per_token = random.choice([1, 4])
    model = server.model(api, max_tokens=random.choice([300, 1000, 4096]), stream=seed % 4 != 3)
    inner = Agent(model=model, tools=[lambda: "pong"] * random.randrange(2))
    agent = Agent(model=model, tools=random.sample(tools_around(inner), 3))

    with cascade_nb.run(budget=budget) as session, ThreadPoolExecutor(crowd) as threads:
        runs = [start(agent, random, not is_calm, threads) for _ in range(crowd)]
        results = await asyncio.gather(*runs)
    for thread in threading.enumerate():  # A stopped tool's thread can take a moment to end.
        if thread.name == "cascade-tool":
            await asyncio.to_thread(thread.join)

    assert server.bill <= Fraction(str(budget))
    assert float(server.bill) <= session.summary()["cost"] <= budget
    assert not session.ledger.promised and not session.ledger.waiting
    if is_calm:
        assert session.summary()["cost"] == float(server.bill)
        assert all(result.output for result in results if result.iterations)
        assert server.bill > 0 or budget < 0.025
