"""Budgets and caps, judged by the bill that the server keeps."""

import asyncio
import re
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from typing import Literal

import pytest

import cascade_nb
from cascade_nb import (
    Agent,
    ProviderConfigurationError,
    ScriptedModel,
    WorkflowConfigurationError,
    tool,
)
from cascade_nb.budget.session import Session
from cascade_nb.testing import call
from tests.support.server import Say, calls, fail, for_ever, in_turn


@pytest.mark.parametrize("fill", [False, True])
@pytest.mark.parametrize(("budget", "share"), [("0.025", 0.5), ("0.20", 0.85)])
async def test_a_budget_is_usable_and_ends_in_an_answer(server, api, ping, budget, share, fill):
    server.script = for_ever(fill=fill)
    with cascade_nb.run(budget=float(budget)) as session:
        result = await Agent(model=server.model(api), tools=[ping]).run("Go", max_steps=1000)
    assert (result.output, result.status) == ("What I have.", "budget")
    assert share * Fraction(budget) <= server.bill <= Fraction(budget)
    assert session.summary()["cost"] == result.total_cost == float(server.bill)


@pytest.mark.parametrize("bytes_per_token", [1, 4])
async def test_a_long_result_is_cut_to_fit_the_wrap_up(server, api, bytes_per_token):
    server.script, server.bytes_per_token = for_ever("page"), bytes_per_token
    page = tool(name="page")(lambda: "x" * 20_000)
    with cascade_nb.run(budget=0.025):
        result = await Agent(model=server.model(api), tools=[page]).run("Read")
    assert (result.output, result.status) == ("What I have.", "budget")
    assert "characters cut" in server.asked[-1].results[0]
    assert len(server.asked[-1].results[0]) > 2000
    assert server.bill <= Fraction("0.025")


@pytest.mark.parametrize("usage", [True, False])
async def test_a_model_that_really_writes_to_its_limit_still_gets_a_wrap_up(server, api, usage):
    def script(asked):
        arguments = {"text": "x" * (asked.max_tokens * 4 - 200)}
        return Say(calls=[("note", arguments)], report_usage=usage) if asked.may_call else "Done."

    server.script = script
    with cascade_nb.run(budget=0.1):
        agent = Agent(model=server.model(api), tools=[tool(name="note")(lambda text: text)])
        result = await agent.run("Go " * 2000, max_steps=100)
    assert result.output == "Done." and server.bill <= Fraction("0.1")


async def test_twenty_runs_under_one_budget(server, api, ping):
    server.script = for_ever(fill=True)
    agent = Agent(model=server.model(api), tools=[ping])
    with cascade_nb.run(budget=0.025):
        results = await asyncio.gather(*(agent.run("Go") for _ in range(20)))
    assert 0 < server.bill <= Fraction("0.025")
    assert all(result.output for result in results if result.iterations)


async def test_others_are_waited_for_and_shorten_no_answer(server, api):
    server.script = in_turn(Say("Hello.", delay=0.01))
    agent = Agent(model=server.model(api))
    with cascade_nb.run(budget=0.1):  # Two reservations fit at a time.
        results = await asyncio.gather(*(agent.run("Hi") for _ in range(20)))
    assert {result.status for result in results} == {"completed"}
    assert {asked.max_tokens for asked in server.asked} == {4096}


def test_threads_are_inside_the_session(server):
    server.script = in_turn(Say("Hello.", fill=True))
    agent = Agent(model=server.model())
    with cascade_nb.run(budget=0.05) as session, ThreadPoolExecutor(8) as pool:
        list(pool.map(agent.run_sync, ["Hi"] * 8))
        list(pool.map(lambda text: asyncio.run(agent.run(text)), ["Hi"] * 8))
    assert 0 < session.summary()["cost"] == float(server.bill) <= 0.05


async def test_an_agent_inside_a_tool_counts_and_cannot_deadlock(server):
    server.script = lambda asked: (
        for_ever("ask", fill=True)(asked) if asked.tools else Say("In.", fill=True)
    )
    inner = Agent(model=server.model())

    @tool(timeout_seconds=None)
    def ask():
        with ThreadPoolExecutor(2) as pool:
            return [inner.run_sync("Hi").output, pool.submit(inner.run_sync, "Hi").result().output]

    outer = Agent(model=server.model(max_tokens=500), tools=[ask])
    with cascade_nb.run(budget=0.15) as session:
        await asyncio.gather(*(outer.run("Go") for _ in range(6)))
    assert session.summary()["cost"] == float(server.bill) <= 0.15
    assert any(not asked.tools for asked in server.asked)


async def test_sessions_nest(server, ping):
    server.script = for_ever(fill=True)
    agent = Agent(model=server.model(), tools=[ping])
    with cascade_nb.run(budget=0.05) as outer:
        with cascade_nb.run(budget=0.02) as small:
            await agent.run("Go")
        with cascade_nb.run(budget=1) as large:
            await agent.run("Go")
    costs = [session.summary()["cost"] for session in (small, large, outer)]
    assert costs[0] <= 0.02 and costs[0] + costs[1] == pytest.approx(costs[2]) and costs[2] <= 0.05


async def test_what_is_not_reported_is_assumed(server, api):
    server.script = in_turn(fail(500), Say("x", broken="drop"), Say("Hello.", report_usage=False))
    with cascade_nb.run(budget=0.03) as session:
        result = await Agent(model=server.model(api)).run("Hi")
    summary = session.summary()
    assert (result.output, summary["requests"]) == ("Hello.", 3)
    assert server.bill < summary["cost"] == summary["cost_assumed"] <= 0.03
    assert [asked.max_tokens for asked in server.asked[:2]] == [1500, 1500]


async def test_a_usage_of_zero_is_not_believed(server, api):
    server.script = in_turn(Say("Hello.", usage=(0, 0)))
    with cascade_nb.run(budget=1) as session:
        await Agent(model=server.model(api)).run("Hi")
    assert session.summary()["cost_assumed"] > 0.04


async def test_a_server_that_bills_beyond_the_bound(server, ping):
    server.script = for_ever(usage=(100_000, 10))
    with (
        cascade_nb.run(budget=1) as session,
        pytest.warns(RuntimeWarning, match=r"billed \$0.2001"),
    ):
        result = await Agent(model=server.model(), tools=[ping]).run("Go")
    assert (len(server.asked), session.summary()["cost"]) == (1, 0.2001)
    assert "billed beyond" in result.reason


@pytest.mark.parametrize(("budget", "what"), [(0, "No request"), (0.006, "No tool call")])
async def test_too_small_a_budget_says_what_it_would_take(server, ping, budget, what):
    server.script = for_ever()
    agent = Agent(model=server.model(), tools=[ping])
    with cascade_nb.run(budget=budget):
        result = await agent.run("Go")
    assert result.status == "budget" and result.reason.startswith(what)
    assert (result.output is None) == (budget == 0)
    needed = float(re.search(r"worst case needs \$([\d.]+\d)", result.reason)[1])
    with cascade_nb.run(budget=needed):
        again = await agent.run("Go")
    assert again.output and again.iterations == (budget > 0)


async def test_a_refusal_names_the_budget_and_a_command_that_finishes_the_work(server, ping):
    server.script = lambda asked: for_ever(fill=True)(asked) if len(asked.results) < 8 else "Done."
    agent = Agent(model=server.model(max_tokens=300), tools=[ping])
    wider = Session(1, name="the notebook's budget")
    with wider, cascade_nb.run(budget=0.015):
        result = await agent.run("Go", max_steps=20)
    assert "left of the session's budget of $0.015" in result.reason
    assert "notebook" not in result.reason
    with eval(re.search("`(.*)`", result.reason)[1]):
        assert (await agent.run(after=result, max_steps=20)).output == "Done."
    with Session(0.001, name="the notebook's budget"), cascade_nb.run(budget=0):
        reason = (await agent.run("Go")).reason
    assert "the notebook's budget of $0.001" in reason and "the session's budget of $0" in reason


async def test_a_wrap_up_reserves_the_response_format_that_it_adds(server, ping):
    labels = tuple(f"label_number_{n}" for n in range(900))
    answer = '{"value": "label_number_7"}'
    server.script = lambda asked: calls("ping") if asked.may_call else answer
    server.bytes_per_token = 1
    with cascade_nb.run(budget=0.16):
        agent = Agent(model=server.model(), tools=[ping])
        result = await agent.run("Go", output=Literal[labels], max_steps=50)
    assert result.output == "label_number_7" and result.iterations > 0
    assert server.bill <= Fraction("0.16")


async def test_a_repair_does_not_end_a_batch(server, ping):
    labels = tuple(f"label_number_{n}" for n in range(900))
    server.script = lambda asked: "Hm." if asked.may_call else '{"value": "label_number_7"}'
    with cascade_nb.run(budget=5):
        agent = Agent(model=server.model(), tools=[ping])
        frame = await agent.map([{"n": n} for n in range(12)], "{n}", output=Literal[labels])
    assert set(frame["status"]) == {"completed"}


async def test_an_answer_cut_by_a_lowered_limit(server, api):
    server.script = in_turn("word " * 2000)
    with cascade_nb.run(budget=0.01):
        result = await Agent(model=server.model(api)).run("Write")
    assert (result.status, len(result.output)) == ("budget", 2000)


async def test_unpriced_and_free_models(server):
    unpriced = Agent(model=[server.model(), server.model(price=None)])
    with cascade_nb.run(budget=1), pytest.raises(ProviderConfigurationError, match="price="):
        await unpriced.run("Hi")
    assert server.asked == []
    assert (await Agent(model=server.model(price=None)).run("Hi")).total_cost is None
    with cascade_nb.run(budget=0):
        assert (await Agent(model=server.model(price=(0, 0))).run("Hi")).output == "Hello."


@pytest.mark.parametrize("name", ["budget", "max_tool_calls", "max_seconds"])
@pytest.mark.parametrize("value", [-1, float("nan"), "5", True])
def test_bad_limits(name, value):
    with pytest.raises(WorkflowConfigurationError, match=name):
        cascade_nb.run(**{name: value})


async def test_eight_calls_under_a_cap_of_five(server, api, ping):
    server.script = in_turn(Say(calls=[("nope", {})] + [("ping", {})] * 8), "From five.")
    with cascade_nb.run(max_tool_calls=5) as session:
        result = await Agent(model=server.model(api), tools=[ping]).run("Go", max_steps=1)
    assert (ping.runs, result.output, result.status) == (5, "From five.", "max_tool_calls")
    assert server.asked[1].results[1:6] == ["pong"] * 5 and not server.asked[1].may_call
    assert "limit of 5 tool calls" in server.asked[1].results[8]
    summary = session.summary()
    assert (summary["tool_calls"], summary["tool_calls_denied"]) == (5, 3)
    assert [one["action"] for one in session.trace()].count("deny_tool") == 3
    assert summary["last_action"] == "stop"


async def test_a_cap_of_zero_is_a_limit(ping):
    with cascade_nb.run(max_tool_calls=0):
        result = await Agent(model=ScriptedModel([call("ping"), "None."]), tools=[ping]).run("Go")
    assert (ping.runs, result.output) == (0, "None.")


@pytest.mark.parametrize("slow", [Say("Late.", delay=600), calls("sleeps")])
async def test_max_seconds_ends_a_run_without_a_wrap_up(server, slow):
    agent = Agent(model=server.model(), tools=[tool(name="sleeps")(lambda: time.sleep(600))])
    await agent.run("Warm up")
    server.script = in_turn(slow)
    with cascade_nb.run(max_seconds=1):
        result = await agent.run("Go")
    assert (result.status, result.output, len(server.asked)) == ("max_seconds", None, 2)
    with cascade_nb.run(max_seconds=0):
        assert (await agent.run("Go")).status == "max_seconds"
    assert len(server.asked) == 2
