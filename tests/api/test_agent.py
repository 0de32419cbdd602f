import asyncio
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cascade_nb
from cascade_nb import (
    Agent,
    CascadeAgent,
    ProviderExecutionError,
    ScriptedModel,
    Tool,
    ToolConfig,
    ToolExecutionConfig,
    ToolExecutionError,
    ToolExecutor,
    Workflow,
    WorkflowConfigurationError,
    events,
    tool,
)
from cascade_nb.testing import call
from tests.support.server import Say, calls, fail, for_ever, in_turn

EAGER = ToolExecutionConfig("legacy_eager")


async def test_a_limit_ends_in_an_answer(server, api, ping):
    server.script = for_ever()
    result = await Agent(model=server.model(api), tools=[ping]).run("Go")
    assert (result.output, f"{result.status}") == ("What I have.", "max_iterations")
    assert (result.iterations, len(result.tool_results), ping.runs) == (5, 5, 5)
    assert [asked.may_call for asked in server.asked] == [True] * 5 + [False]
    assert server.asked[-1].results == ["pong"] * 5


async def test_calls_in_a_wrap_up_are_not_run(server, api, ping):
    server.script = in_turn(calls("ping"))
    agent = Agent(model=server.model(api), tools=[ping])
    result = await agent.run("Go", max_steps=1)
    assert (result.output, result.status, ping.runs) == (None, "max_iterations", 1)
    assert "held no answer" in result.reason
    server.script = in_turn("Now.")
    assert (await agent.run(after=result)).output == "Now."


async def test_max_steps_goes_past_twenty(server, ping):
    server.script = for_ever()
    assert (
        await Agent(model=server.model(), tools=[ping]).run("Go", max_steps=30)
    ).iterations == 30


async def test_resuming_runs_no_finished_tool_again(server, api, ping):
    server.script = in_turn(calls("ping"), fail(400), calls("ping"), "Partial.", "Whole.")
    agent = Agent(model=server.model(api), tools=[ping])
    with pytest.raises(ProviderExecutionError) as caught:
        await agent.run("Go")
    failed = caught.value.partial
    assert (failed.status, len(failed.tool_results)) == ("failed", 1)
    limited = await agent.run(after=failed, max_steps=1)
    whole = await agent.run(after=limited)
    assert (limited.output, whole.output, ping.runs) == ("Partial.", "Whole.", 2)
    assert (server.asked[-1].results, server.asked[-1].answers) == (["pong"] * 2, [])
    assert (len(failed.messages), whole.iterations) == (3, 0)
    with pytest.raises(WorkflowConfigurationError, match="nothing to resume"):
        await agent.run(after=whole)


async def test_a_follow_up_without_the_tools(server, api, ping):
    server.script = in_turn(calls("ping"), "One.", "Two.")
    agent = Agent(model=server.model(api), tools=[ping])
    await agent.run("Second", after=await agent.run("First"), tools=[])
    assert server.asked[-1].prompts == ["First\n\nResult of ping():\npong", "Second"]
    assert server.asked[-1].answers == ["One."]


async def test_an_answer_at_the_output_limit(server, api):
    server.script = in_turn("word " * 100)
    result = await Agent(model=server.model(api, max_tokens=20)).run("Go")
    assert (result.status, len(result.output)) == ("truncated", 80)


async def test_an_empty_reply_is_no_answer(server, api):
    server.script = in_turn(Say(""))
    result = await Agent(model=server.model(api)).run("Go")
    assert (result.output, result.status) == (None, "failed")


async def test_a_stop_gives_every_call_a_result(server, api, ping):
    began, released = asyncio.Event(), asyncio.Event()

    async def hangs():
        began.set()
        await released.wait()

    async def stopped():
        try:
            await agent.run("Go")
        except asyncio.CancelledError as stop:
            return stop.partial

    server.script = in_turn(Say(calls=[("ping", {})] + [("hangs", {})] * 10), "Done.")
    agent = Agent(model=server.model(api), tools=[ping, hangs])
    task = asyncio.create_task(stopped())
    await began.wait()
    await asyncio.sleep(0.05)
    task.cancel()
    partial = await task
    assert partial.status == "stopped"
    assert [one.state for one in partial.tool_results] == ["ok"] + ["stopped"] * 10
    released.set()
    assert (await agent.run(after=partial)).output == "Done."
    assert ping.runs == 1


def test_an_interrupt_in_a_script(ping):
    def interrupted():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)

    model = ScriptedModel([[call("ping"), call("interrupted"), call("ping")], "Done."])
    with pytest.raises(KeyboardInterrupt) as caught:
        Agent(model=model, tools=[ping, interrupted]).run_sync("Go")
    assert [one.state for one in caught.value.partial.tool_results] == ["ok", "stopped", "stopped"]
    assert (ping.runs, len(model.requests)) == (1, 1)


@pytest.mark.parametrize("outer", ["run", "run_sync", "thread"])
@pytest.mark.parametrize("kind", ["sync", "thread", "async", "async that blocks"])
async def test_agents_inside_tools(outer, kind, ping):
    def agent_over(inner):
        def plain():
            return inner.run_sync("Go").output

        async def awaits():
            return (await inner.run("Go")).output

        async def blocks():
            return plain()

        function = {"async": awaits, "async that blocks": blocks}.get(kind, plain)
        return relay(tool(name="ask", thread=kind == "thread")(function))

    def relay(one):
        def script(request):
            return request.messages[-1].content if len(request.messages) > 1 else call(one.name)

        return Agent(model=ScriptedModel(script), tools=[one])

    agent = agent_over(agent_over(relay(ping)))
    if outer == "thread":
        with ThreadPoolExecutor() as pool:
            result = pool.submit(agent.run_sync, "Go").result()
    else:
        result = await agent.run("Go") if outer == "run" else agent.run_sync("Go")
    assert result.output == "pong"


async def test_which_tools_are_offered(server, ping):
    other = Tool("other", "", {}, print)
    agent = CascadeAgent(models=[server.model()], tools=[ping])
    await agent.run("Go", tools=[other])
    await agent.run("Go", tool_executor=ToolExecutor([other]))
    await agent.run("Go", tools=[], tool_executor=ToolExecutor([other]))
    await agent.run("Go")
    assert [asked.tools for asked in server.asked] == [["other"], ["other"], [], ["ping"]]


async def test_legacy_eager(server, api, ping):
    closed = {"type": "object", "additionalProperties": False}
    tools = [
        ToolConfig("search", "", {"query": {"type": "string"}}, lambda query: f"found {query}"),
        ping,
        Tool("payload", "", closed, lambda payload: payload),
    ]
    result = await Agent(model=server.model(api), tools=tools, tool_execution=EAGER).run("cats")
    assert [one.result for one in result.tool_results] == [
        "found cats",
        "pong",
        {"message": "cats"},
    ]
    [asked] = server.asked
    assert not asked.may_call and "found cats" in asked.prompt and "pong" in asked.prompt
    assert (result.output, result.status) == ("Hello.", "completed")


async def test_legacy_eager_resumes_where_it_was_capped(ping):
    second = Tool("second", "", {}, lambda payload: 2)
    agent = Agent(model=ScriptedModel(["Done."]), tools=[ping, second], tool_execution=EAGER)
    with cascade_nb.run(max_tool_calls=1):
        capped = await agent.run("Go")
    resumed = await agent.run(after=capped)
    assert (capped.status, resumed.status) == ("max_tool_calls", "completed")
    assert ([one.result for one in resumed.tool_results], ping.runs) == ([2], 1)


@pytest.mark.parametrize(
    "make",
    [
        *(lambda n=n: ToolExecutionConfig(max_iterations=n) for n in (0, 21, 2.5, "3", True, None)),
        lambda: ToolExecutionConfig(mode="eager"),
        lambda: Agent(name=" "),
        lambda: Agent(model=[]),
        lambda: Agent(min_confidence=-0.5),
        lambda: Agent(tools=[lambda a, b: 1], tool_execution=EAGER),
        lambda: Agent().run_sync("Go", max_steps=1001),
        lambda: Agent().run_sync("  "),
        lambda: Agent().run_sync("Go", output=3),
        lambda: Workflow(""),
        lambda: Workflow("w", on_tool_error="ignore"),
        lambda: Workflow("w").run("Go"),
    ],
)
def test_bad_configuration(make):
    with pytest.raises(WorkflowConfigurationError):
        make()


async def test_events_and_a_listener_that_raises(server):
    seen = []
    server.script = in_turn(Say(["Hel", "lo."]))
    agent = Agent(model=server.model())
    await agent.run("Hi", on_event=seen.append)
    assert [e.text for e in seen if isinstance(e, events.TextDelta)] == ["Hel", "lo."]
    with pytest.warns(RuntimeWarning, match="on_event raised"):
        assert (await agent.run("Hi", on_event=lambda event: 1 / 0)).output == "Hello."


def test_a_workflow_passes_on_the_input_and_all_outputs(server):
    server.script = in_turn("One.", "Two.", "Three.")
    flow = Workflow("w")
    for name in "abc":
        flow.step(Agent(name, model=server.model()))
    result = flow.run("Input")
    assert (result.output, result.status, result.step_count) == ("Three.", "completed", 3)
    assert all(text in server.asked[2].prompt for text in ("Input", "One.", "Two."))
    assert result.total_cost == float(server.bill)


async def test_a_step_with_no_answer_ends_a_workflow(server):
    agent = Agent(model=server.model())
    with cascade_nb.run(budget=0):
        result = await Workflow("w").step(agent).step(agent).run_async("Input")
    assert (result.output, result.status, result.step_count) == (None, "budget", 1)


def test_tool_errors_in_a_workflow():
    def breaks():
        raise ValueError("no data")

    model = ScriptedModel([call("unknown"), call("breaks", x=1), call("breaks"), "Sorry."])
    first, agent = (
        Agent(model=ScriptedModel(["Fine."])),
        Agent("analyst", model=model, tools=[breaks]),
    )
    with pytest.raises(ToolExecutionError, match="no data") as caught:
        Workflow("w").step(first).step(agent).run("Go")
    error = caught.value
    assert (error.tool_name, error.failed_step, error.partial.iterations) == (
        "breaks",
        "analyst",
        3,
    )
    assert error.run_id and error.steps[0].output == "Fine."
    assert Workflow("w", on_tool_error="report").step(agent).run("Go").output == "Sorry."


def test_importing_loads_nothing_heavy():
    heavy = {"openai", "anthropic", "pandas", "numpy", "IPython", "ipywidgets", "pydantic", "mcp"}
    code = f"import sys, cascade_nb; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
