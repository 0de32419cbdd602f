import asyncio
import re
import sqlite3
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from typing import Annotated

import pydantic
import pytest

from cascade_nb import Agent, ScriptedModel, ToolCall, ToolConfig, ToolExecutor, tool
from cascade_nb.testing import call
from tests.support.kernel import wait_for
from tests.support.server import Say, in_turn


async def run(function, **options):
    made = tool(name="f", **options)(function)
    return await ToolExecutor([made]).execute(ToolCall("1", "f", {}))


@pytest.mark.parametrize("value", [None, "", " ", [], {}])
async def test_an_empty_value_gives_a_result_that_is_not(value):
    result = await run(lambda: value)
    assert result.result is value and result.seen.strip() and result.error is None


class BadRepr:
    def __repr__(self):
        raise ValueError("no repr")


async def exits():
    sys.exit(3)


async def cancels_itself():
    raise asyncio.CancelledError


@pytest.mark.parametrize("thread", [False, True])
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (exits, "SystemExit: 3"),
        (cancels_itself, "cancelled"),
    ],
)
async def test_failures_come_back_as_errors(function, error, thread):
    result = await run(function, thread=thread)
    assert error in result.error and result.seen.startswith("Error:")


async def test_a_value_that_cannot_be_shown_is_still_the_result():
    result = await run(lambda: BadRepr())
    assert isinstance(result.result, BadRepr) and "BadRepr" in result.seen


async def test_an_unknown_tool(ping):
    result = await ToolExecutor([ping]).execute(ToolCall("7", "pnig", {}))
    assert (result.call_id, result.tool_name) == ("7", "pnig")
    assert "Did you mean 'ping'?" in result.error


def swallows_exceptions():
    while True:
        try:
            time.sleep(60)
        except Exception:
            continue


async def sleeps():
    await asyncio.sleep(60)


def slow_generator():
    yield time.sleep(60)


@pytest.mark.parametrize(
    "function",
    [
        swallows_exceptions,
        sleeps,
        slow_generator,
        lambda: sleeps(),
        lambda: re.match("(a+)+$", "a" * 60 + "b"),
    ],
)
async def test_time_outs(function):
    result = await run(function, timeout_seconds=0.05)
    assert result.error == "Tool 'f' timed out after 0.05 seconds."


async def returns_a_slow_generator():
    return {"rows": slow_generator()}


@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.parametrize("function", [returns_a_slow_generator, slow_generator])
async def test_reading_a_generator_is_inside_the_time_out(function, blocking):
    made = tool(name="f", timeout_seconds=0.1)(function)
    agent = Agent(model=ScriptedModel([call("f"), "Done."]))
    with ThreadPoolExecutor(1) as pool:
        options = {"tool_executor": ToolExecutor([made], pool)}
        result = agent.run_sync("Go", **options) if blocking else await agent.run("Go", **options)
    assert result.tool_results[0].state == "timeout"


async def test_an_async_tool_may_return_a_generator():
    async def squares():
        return (n * n for n in range(3))

    assert (await run(squares)).seen == "[0, 1, 4]"


WORDS = r"^(\w+\s?)*$"


def annotated(check):
    def f(text: Annotated[str, check]):
        return text

    return tool(f, timeout_seconds=0.3)


def with_schema(text, **others):
    schema = {"type": "object", "properties": {"text": text}, **others}
    return ToolConfig("f", "", schema, lambda text, **_: text, timeout_seconds=0.3)


@pytest.mark.parametrize("blocking", [False, True])
@pytest.mark.parametrize(
    ("made", "error"),
    [
        (with_schema({"pattern": WORDS}), "does not match"),
        (with_schema({"pattern": f"(?!x){WORDS}"}), "timed out"),
        (with_schema({}, patternProperties={WORDS: {}}), "timed out"),
        (annotated(pydantic.Field(pattern=WORDS)), "should match"),
        (annotated(pydantic.Field(pattern=re.compile(WORDS))), "timed out"),
        (annotated(pydantic.AfterValidator(lambda t: time.sleep(60 * ("!" in t)) or t)), "timed"),
    ],
)
async def test_checking_arguments_is_inside_the_time_out(made, error, blocking):
    hard = "a" * 60 + "!"
    extra = {hard: 1} if "patternProperties" in made.input_schema else {}
    script = [[call("f", text=hard, **extra), call("f", text="two words")], "Done."]
    agent = Agent(model=ScriptedModel(script), tools=[made])
    refused, taken = (agent.run_sync("Go") if blocking else await agent.run("Go")).tool_results
    assert (refused.state, taken.result) == ("invalid", "two words") and error in refused.error


async def test_a_thread_is_really_stopped():
    threads = []

    def spins():
        threads.append(threading.current_thread())
        while True:
            time.sleep(0.001)

    assert (await run(spins, thread=True, timeout_seconds=0.2)).state == "timeout"
    wait_for(lambda: not threads[0].is_alive())


async def test_a_thread_that_cannot_be_stopped_is_named():
    release = threading.Event()
    result = await run(lambda: release.wait(60), thread=True, timeout_seconds=0.05)
    release.set()
    assert "'f' could not be stopped" in result.error


@pytest.mark.parametrize("blocking", [False, True])
async def test_sync_tools_run_in_order_on_the_callers_thread(blocking):
    database = sqlite3.connect(":memory:")  # It refuses every other thread.
    database.execute("create table log (n)")

    def log(n: int):
        return database.execute("insert into log values (?)", [n]).lastrowid

    agent = Agent(
        model=ScriptedModel([[call("log", n=n) for n in range(12)], "Done."]), tools=[log]
    )
    result = agent.run_sync("Go") if blocking else await agent.run("Go")
    assert [one.result for one in result.tool_results] == list(range(1, 13))
    database.close()


async def test_async_and_threaded_tools_run_together():
    on_threads, on_loop = threading.Barrier(4), asyncio.Barrier(4)

    @tool(thread=True)
    def threaded(n: int):
        on_threads.wait(20)
        return n

    async def awaited(n: int):
        await on_loop.wait()
        return n

    calls = [ToolCall(str(n), ("threaded", "awaited")[n % 2], {"n": n}) for n in range(8)]
    results = await ToolExecutor([threaded, awaited]).execute_parallel(calls)
    assert [result.result for result in results] == list(range(8))


async def test_max_parallel():
    running, most = 0, 0

    async def f():
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.01)
        running -= 1

    await ToolExecutor([f]).execute_parallel([ToolCall("", "f")] * 9, max_parallel=3)
    assert most == 3


async def test_a_blocked_loop_counts_against_no_other_tool_or_request(server):
    @tool(timeout_seconds=0.8)
    async def quick():
        for _ in range(3):
            await asyncio.sleep(0.02)

    def blocks():
        time.sleep(1.2)

    server.script = in_turn(Say("Hello.", delay=0.1))
    agent = Agent(model=server.model(timeout_seconds=0.8, retries=0))
    request = asyncio.create_task(agent.run("Hi"))
    while not server.asked:
        await asyncio.sleep(0.005)
    calls = [ToolCall("1", "quick"), ToolCall("2", "blocks")]
    results = await ToolExecutor([quick, blocks]).execute_parallel(calls)
    assert [result.error for result in results] == [None, None]
    assert (await request).output == "Hello."


async def test_a_nested_loop_gets_a_remedy():
    result = await run(lambda: asyncio.get_event_loop().run_until_complete(asyncio.Future()))
    assert "thread=True" in result.error and "CascadeMagics.nest_asyncio" in result.error


async def test_a_tool_cannot_change_the_history():
    def mutates(items):
        items.append(2)

    made = ToolCall("1", "mutates", {"items": [1]})
    await ToolExecutor([mutates]).execute(made)
    assert made.arguments == {"items": [1]}


async def test_a_process_pool_runs_a_local_function():
    @tool
    def square(n: int):
        return n * n

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        result = await ToolExecutor([square], pool).execute(ToolCall("1", "square", {"n": 7}))
    assert result.result == 49


@pytest.mark.parametrize(
    "predicate",
    [lambda n: n > 1, lambda arguments: arguments["n"] > 1, lambda **given: given["n"] > 1],
)
async def test_approval_by_predicate(predicate):
    asked, ran = [], []

    async def approve(made):
        asked.append(made.arguments["n"])
        await asyncio.sleep(0.3)
        return made.arguments["n"] == 2

    @tool(approval=predicate, timeout_seconds=0.2)
    def pay(n: int):
        ran.append(n)

    model = ScriptedModel([[call("pay", n=n) for n in (3, 2, 1)], "Done."])
    result = await Agent(model=model, tools=[pay], approve=approve).run("Go")
    assert (asked, ran) == ([3, 2], [2, 1])
    assert [one.state for one in result.tool_results] == ["denied", "ok", "ok"]


async def test_with_nobody_to_ask_a_call_is_denied():
    result = await run(lambda: pytest.fail("It ran."), approval=True)
    assert "nobody to ask" in result.error
