"""Runs that nobody watches: strict, waiting for approval, and a run as JSON."""

import asyncio
import json
import pickle
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pydantic
import pytest
from PIL import Image

import cascade_nb
from cascade_nb import Agent, File, RunResult, ScriptedModel, tool
from cascade_nb.exceptions import IncompleteError, WorkflowConfigurationError
from cascade_nb.testing import call
from tests.support.kernel import PYTHONPATH
from tests.support.server import KEY, Say, call_then_echo

SAMPLE = Path(__file__).with_name("saved-run-version-1.json")


@tool
def divide(by: int) -> float:
    return 1 / by


@pytest.fixture
def refund():
    @tool(approval=True)
    def refund(order: int) -> str:
        refund.orders.append(order)
        return "Refunded."

    refund.orders = []
    return refund


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([call("divide", by=1)], None),
        ([call("divide", by=0), call("divide", by=0), call("divide", by=2)], None),
        ([call("divid", by=1), call("divide", by=1)], None),
        ([call("divide", by="x"), call("divide", by=1)], None),
        ([call("divide", by=0)], "ZeroDivisionError"),
        ([call("divide", by=1), call("divide", by=0)], "ZeroDivisionError"),
        ([[call("divide", by=0), call("divide", by=1)]], "ZeroDivisionError"),
        ([[call("divide", by=0)] * 2, call("divide", by=1)], "ZeroDivisionError"),
        ([call("divide", by=0), call("ping")], "ZeroDivisionError"),
        ([call("divide", by="x"), call("ping")], "Invalid arguments"),
        ([call("refund", order=5), call("ping")], r"refund\(order=5\) did not run"),
        ([call("ping")] * 5, "limit of 5 iterations"),
    ],
)
async def test_strict(steps, problem, ping, refund):
    scripted = ScriptedModel([*steps, "Done."])
    agent = Agent(
        model=scripted, tools=[divide, ping, refund], approve=lambda _: False, strict=True
    )
    if problem is None:
        assert (await agent.run("Go.")).output == "Done."
        return
    with pytest.raises(IncompleteError, match=problem) as error:
        await agent.run("Go.")
    assert error.value.partial.output == "Done."


async def test_later_calls_wait_behind_a_pending_one(ping, refund):
    round_ = [call("ping"), call("refund", order="5"), call("ping"), call("refund", order=6)]
    agent = Agent(model=ScriptedModel([round_, "Done."]), tools=[ping, refund], approve="later")
    waiting = await agent.replace(strict=True).run("Go.")
    assert (waiting.status, ping.runs, refund.orders) == ("pending", 1, [])
    assert [one.arguments for one in waiting.pending] == [{"order": 5}, {"order": 6}]

    carried = RunResult.from_json(waiting.to_json())
    assert carried.pending == waiting.pending
    done = await agent.replace(approve=lambda one: one.arguments["order"] == 5).run(after=carried)
    assert (done.output, done.pending, ping.runs, refund.orders) == ("Done.", [], 2, [5])


async def test_a_saved_run_goes_on_in_another_process(server, api, refund):
    server.script = call_then_echo("refund", order=5)
    model = server.model(api)
    waiting = await Agent(model=model, tools=[refund], approve="later", replay=True).run("Go.")
    Path("run.json").write_text(text := waiting.to_json())
    assert KEY not in text
    script = f"""
from pathlib import Path
from cascade_nb import Agent, ModelConfig, RunResult, tool

@tool(approval=True)
def refund(order: int) -> str:
    print("paying", order)
    return "Refunded."

model = ModelConfig("test", {model.provider!r}, base_url={model.base_url!r}, api_key={KEY!r})
agent = Agent(model=model, tools=[refund], approve=lambda call: True, replay=True)
for _ in range(2):
    print(agent.run_sync(after=RunResult.from_json(Path("run.json").read_text())).output)
"""
    command = [sys.executable, "-c", script]
    printed = await asyncio.to_thread(
        subprocess.check_output, command, text=True, env={"PYTHONPATH": PYTHONPATH}
    )
    assert printed.splitlines() == ["paying 5", "Got Refunded.", "Got Refunded."]
    assert len(server.asked) == 2


async def test_an_inner_agent_waits_and_goes_on(ping, refund):
    inner = ScriptedModel([call("ping"), call("refund", order=5), "Paid."])
    clerk = Agent("clerk", model=inner, tools=[ping, refund])
    outer = ScriptedModel([call("clerk", task="Pay."), "Done."])
    boss = Agent(model=outer, tools=[clerk], approve="later")
    waiting = RunResult.from_json((await boss.run("Go.")).to_json())
    assert [(one.name, one.arguments) for one in waiting.pending] == [("refund", {"order": 5})]
    done = await boss.replace(approve=lambda _: True).run(after=waiting)
    assert (done.tool_results[0].result, ping.runs, refund.orders) == ("Paid.", 1, [5])
    assert (len(inner.requests), len(outer.requests)) == (3, 2)


async def test_an_agent_inside_a_function_cannot_wait(refund):
    clerk = Agent(model=ScriptedModel([call("refund", order=5), "No."]), tools=[refund])
    ask = tool(lambda: clerk.run_sync("Pay.").tool_results[0].error, name="ask")
    boss = Agent(model=ScriptedModel([call("ask"), "Done."]), tools=[ask], approve="later")
    assert "cannot wait" in (await boss.run("Go.")).tool_results[0].result
    assert refund.orders == []


async def test_the_approver_hears_that_a_call_ran_before(refund):
    notes = []
    scripted = ScriptedModel([call("refund", order=5), "Done."])
    agent = Agent(model=scripted, tools=[refund], replay=True)
    for answer in (False, True, True):
        await agent.replace(approve=lambda one, a=answer: notes.append(one.note) or a).run("Go.")
    assert ["already ran on 20" in note for note in notes] == [False, False, True]


async def test_a_persons_time_does_not_count(refund):
    async def slowly(_):
        await asyncio.sleep(2.2)
        return True

    scripted = ScriptedModel([call("refund", order=5), "Done."])
    with cascade_nb.run(max_seconds=2):
        result = await Agent(model=scripted, tools=[refund], approve=slowly).run("Go.")
    assert (result.status, refund.orders) == ("completed", [5])


async def test_json_carries_files_types_and_totals(server, monkeypatch):
    class Count(pydantic.BaseModel):
        n: int

    monkeypatch.setenv("SHOP_API_KEY", secret := "shop-9f8e7d6c5b4a39281706")
    Image.new("RGB", (9, 9), "red").save("red.png")
    leak = tool(lambda: {"key": secret, "dict": {1: 2}}, name="leak")
    server.script = lambda asked: '{"n": 2}' if asked.results else Say(calls=[("leak", {})])
    prompt = ["Count.", File("red.png"), File(Image.new("L", (4, 4)))]
    result = await Agent(model=server.model(), tools=[leak]).run(prompt, output=Count)
    carried = RunResult.from_json(text := result.to_json())
    assert secret not in text
    assert [one.digest for one in carried.messages] == [one.digest for one in result.messages]
    assert (carried.output, carried.totals) == ({"n": 2}, result.totals)
    assert carried.messages[0].files[1].scaled().width == 4
    reordered = json.dumps(json.loads(text), sort_keys=True, indent=2)
    assert RunResult.from_json(reordered).messages == carried.messages


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "not the intact text"),
        (lambda text: text.replace('["order", 5]', '["order", 6]'), "differs from what was saved"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade cascade-nb"),
        (lambda text: "run.json", "not a file's name"),
        (lambda text: "[" * 10**5, "not the intact text"),
        (lambda text: "{}", "not a saved run"),
    ],
)
def test_damaged_json(change, message):
    with pytest.raises(WorkflowConfigurationError, match=message):
        RunResult.from_json(change(SAMPLE.read_text()))


async def test_version_1_opens_and_goes_on(refund):
    waiting = RunResult.from_json(SAMPLE.read_text())
    agent = Agent(model=ScriptedModel(["", "Done."]), tools=[refund], approve=lambda _: True)
    assert ((await agent.run(after=waiting)).output, refund.orders) == ("Done.", [5])


async def test_going_on_without_the_models_variables_is_refused():
    scripted = ScriptedModel([call("run_python", code="seen = {1, 2}; n = 3"), "Done.", "Two."])
    python = cascade_nb.python_tool({}, approval=False)
    agent = Agent(model=scripted, tools=[python])
    carried = RunResult.from_json((await agent.run("Go.")).to_json())
    with pytest.raises(WorkflowConfigurationError, match="gave to seen, since JSON cannot"):
        await agent.run("How many?", after=carried)
    carried.variables["seen"] = {1, 2}
    assert (await agent.run("How many?", after=carried)).variables == {"seen": {1, 2}, "n": 3}


@pytest.mark.parametrize(
    ("orders", "is_undone"), [([5, 6], True), ([5, 6, 5], False), (["five", 6], False)]
)
async def test_strict_takes_no_other_action_for_an_approved_one_that_failed(orders, is_undone):
    failures = {5: OSError("The bank is down.")}

    @tool(approval=True)
    def refund(order: int):
        if order in failures:
            raise failures.pop(order)

    scripted = ScriptedModel([*(call("refund", order=order) for order in orders), "Done."])
    agent = Agent(model=scripted, tools=[refund], approve=lambda _: True, strict=True)
    with pytest.raises(IncompleteError, match="order=5") if is_undone else nullcontext():
        assert (await agent.run("Refund them.")).status == "completed"


async def test_strict_takes_other_code_for_code_that_failed():
    steps = [call("run_python", code="1 / 0"), call("run_python", code="1 / 2"), "Half."]
    tools = [cascade_nb.python_tool({})]
    agent = Agent(model=ScriptedModel(steps), tools=tools, approve=lambda _: True, strict=True)
    assert (await agent.run("Divide.")).output == "Half."


async def test_every_copy_of_a_waiting_call_has_one_outcome(refund):
    agent = Agent(model=ScriptedModel([call("refund", order=5), "Done."]), tools=[refund])
    agent = agent.replace(replay=True, approve="later")
    monday = await agent.run("Refund it.")
    tuesday = await agent.run(after=RunResult.from_json(monday.to_json()))
    assert tuesday.pending == monday.pending
    for copy, answer in [(tuesday, True), (monday, True), (monday, False)]:
        result = await agent.replace(approve=lambda _, answer=answer: answer).run(after=copy)
        assert result.tool_results[0].seen == "Refunded."
    assert refund.orders == [5]


@pytest.mark.parametrize("approval", [False, lambda order: False])
async def test_a_no_holds_though_the_call_needs_approval_no_longer(refund, approval):
    agent = Agent(model=ScriptedModel([call("refund", order=5), "Done."]), tools=[refund])
    waiting = await agent.replace(approve="later").run("Refund it.")
    changed = agent.replace(
        tools=[tool(approval=approval)(refund.handler)], approve=lambda _: False
    )
    assert (await changed.run(after=waiting)).tool_results[0].state == "denied"
    assert refund.orders == []


async def test_a_resumed_run_keeps_its_output_type(refund):
    agent = Agent(model=ScriptedModel([call("refund", order=5), "[5]", "One."]), tools=[refund])
    waiting = await agent.replace(approve="later").run("Refund it.", output=list[int])
    agent = agent.replace(approve=lambda _: True)
    saved = RunResult.from_json("\ufeff" + waiting.to_json())
    for copy in (saved, pickle.loads(pickle.dumps(waiting))):
        with pytest.raises(WorkflowConfigurationError, match=r"as list\[int\].*output="):
            await agent.run(after=copy)
    assert refund.orders == []
    assert (await agent.run(after=saved, output=list[int])).output == [5]
    assert (await agent.run(after=saved, output=str)).output == "[5]"
    done = await agent.run(after=waiting)
    assert done.output == (await agent.run(after=done.fork(1))).output == [5]
    assert (await agent.run("How many?", after=done)).output == "One."
