"""Interrupts while sync code waits for a run, and work that leaves for plain threads."""

import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cascade_nb
from cascade_nb import Agent, ScriptedModel, tool
from cascade_nb.core.context import current_context
from cascade_nb.runtime.bridge import run_blocking
from cascade_nb.runtime.signals import on_caller_thread
from cascade_nb.testing import call


def interrupt():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def test_three_interrupts_leave_a_blocked_tool_behind_and_keep_the_work(ping):
    release = threading.Event()

    async def stuck():
        caller = current_context().caller
        for count in (1, 2, 3):
            interrupt()
            while caller._interrupts < count:
                time.sleep(0.001)
        release.wait(60)

    model = ScriptedModel([call("ping"), [call("stuck"), call("ping")], "Done."], price=(2, 10))
    agent = Agent(model=model, tools=[ping, stuck])
    try:
        with pytest.raises(KeyboardInterrupt) as stop:
            agent.run_sync("Go")
        partial = stop.value.partial
        assert [one.state for one in partial.tool_results] == ["ok", "stopped", "stopped"]
        assert partial.status == "stopped" and partial.total_cost > 0
        assert agent.run_sync("Well?", after=partial).output == "Done."  # The tool is still stuck.
    finally:
        release.set()


def test_work_that_outlasts_an_interrupt_gets_no_job_run_and_does_not_hang():
    async def drains():
        with pytest.raises(asyncio.CancelledError):
            interrupt()
            await asyncio.sleep(60)
        with pytest.raises(asyncio.CancelledError):
            await on_caller_thread(lambda: pytest.fail("It ran."))
        with pytest.raises(asyncio.CancelledError):
            interrupt()
            await asyncio.sleep(60)
        return "what was done"

    with pytest.raises(KeyboardInterrupt) as stop:
        run_blocking(drains)
    assert stop.value.partial == "what was done"


def test_a_pool_that_served_a_stopped_call_serves_later_work_as_new():
    helper = Agent(model=ScriptedModel(["Hello."], price=(2, 10)))
    with ThreadPoolExecutor(1) as pool:
        go, late = threading.Event(), []

        @tool(timeout_seconds=0.2)
        def spread():
            late.append(pool.submit(lambda: go.wait(60) and helper.run_sync("Hi")))
            time.sleep(60)

        with cascade_nb.run(budget=0):
            Agent(model=ScriptedModel([call("spread"), "Done."]), tools=[spread]).run_sync("Go")
        go.set()
        assert late[0].result().status == "budget"
        assert pool.submit(helper.run_sync, "Hi").result().output == "Hello."
