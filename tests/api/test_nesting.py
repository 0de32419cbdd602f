"""Agents inside agents: one budget, one store, one approver, and steps that can be told apart."""

import asyncio

import pytest

import cascade_nb
from cascade_nb import Agent, ScriptedModel, ToolExecutionConfig, tool
from cascade_nb.exceptions import IncompleteError, WorkflowConfigurationError
from cascade_nb.testing import call
from tests.support.server import calls, for_ever


def chain(asked):
    """Each agent calls its first tool once, and reports what it got."""
    if asked.results or not asked.may_call:
        return f"Got {' | '.join(asked.results)}"
    function = asked.body["tools"][0]["function"]
    return calls(function["name"], **dict.fromkeys(function["parameters"]["properties"], "Dig."))


def three(server, leaf, **options):
    server.script = chain
    digger = Agent("digger", "Digs.", tools=[leaf], model=server.model())
    scout = Agent("scout", "Scouts.", tools=[digger], model=server.model())
    return Agent("boss", tools=[scout], model=server.model(), **options)


async def test_three_agents_share_a_budget_and_replay(server, ping):
    boss = three(server, ping, replay=True)
    with cascade_nb.run(budget=1) as session:
        first = await boss.run("Go.")
    assert first.output == "Got Got Got pong"
    assert session.summary()["cost"] == pytest.approx(float(server.bill))
    [offered] = server.asked[0].body["tools"]
    assert (offered["function"]["name"], offered["function"]["description"]) == ("scout", "Scouts.")

    again = await boss.run("Go.")
    assert (again.output, again.replayed, len(server.asked)) == (first.output, True, 6)
    text = again._repr_mimebundle_()["text/plain"]
    assert '   scout> 1. digger(task="Dig.")\n   scout>    digger> 1. ping()' in text


@pytest.mark.filterwarnings("ignore:Agent")
@pytest.mark.parametrize("budget", [0.002, 0.006, 0.01, 0.02])
async def test_inner_agents_stay_under_the_callers_budget(server, ping, budget):
    boss = three(server, ping)
    with cascade_nb.run(budget=budget):
        await boss.run("Go.")
    assert server.bill <= budget


@pytest.mark.parametrize("answer", [True, False])
async def test_the_callers_approver_is_asked(server, answer):
    paid, asked = [], []
    pay = tool(lambda: paid.append(1), name="pay", approval=True)
    await three(server, pay, approve=lambda one: asked.append(one.name) or answer).run("Go.")
    assert (asked, len(paid)) == (["pay"], answer)


async def test_an_inner_limit_is_told_to_the_model_the_reader_and_strict(server, ping):
    server.script = for_ever()
    once = ToolExecutionConfig(max_iterations=1)
    inner = Agent("digger", tools=[ping], model=server.model(), tool_execution=once)
    boss = Agent(model=ScriptedModel([call("digger", task="Dig."), "Done."]), tools=[inner])
    with pytest.warns(RuntimeWarning, match="'digger' met its limit on iterations"):
        result = await boss.run("Go.")
    assert "'digger' met its limit on iterations" in result.messages[2].content
    with pytest.warns(RuntimeWarning), pytest.raises(IncompleteError, match="In agent 'digger'"):
        await boss.replace(strict=True).run("Go.")


@pytest.mark.parametrize("thread", [False, True])
async def test_one_question_twice_in_a_call_is_two_draws_that_replay(server, thread):
    server.script = lambda asked: f"Draw {len(server.asked)}"
    voter = Agent(model=server.model())
    vote = tool(lambda: [voter.run_sync("Pick.").output for _ in "ab"], name="vote", thread=thread)
    boss = Agent(model=ScriptedModel([call("vote"), "Done."]), tools=[vote], replay=True)
    for _ in range(2):
        assert (await boss.run("Go.")).tool_results[0].result == ["Draw 1", "Draw 2"]


async def test_one_stop_ends_all_and_resuming_repeats_nothing(server):
    began, runs = asyncio.Event(), []

    @tool
    async def dig():
        runs.append(1)
        began.set()
        await asyncio.sleep(60)

    boss = three(server, dig)
    task = asyncio.create_task(boss.run("Go."))
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError) as stop:
        await task
    assert (stop.value.partial.status, len(server.asked)) == ("stopped", 3)
    result = await boss.run(after=stop.value.partial)
    assert (result.status, len(runs), len(server.asked)) == ("completed", 1, 6)


async def test_an_agent_that_is_its_own_tool_is_refused():
    agent = Agent("echo", model=ScriptedModel([call("echo", task="Again."), "Done."]))
    agent.tools = [agent]
    with pytest.raises(IncompleteError, match="In agent 'echo'"):
        await agent.replace(strict=True).run("Go.")


def test_two_agents_of_one_name_are_refused():
    with pytest.raises(WorkflowConfigurationError, match=r"Agent\(name="):
        Agent(tools=[Agent(), Agent()])
