"""Time limits where there is no alarm, as on Windows. `make windows` tries them there."""

import signal
import sqlite3

import pytest

from cascade_nb import Agent, ScriptedModel, tool
from cascade_nb.runtime.clock import Countdown
from cascade_nb.runtime.signals import call_with_alarm
from cascade_nb.testing import call


@pytest.fixture(autouse=True)
def no_alarm(monkeypatch):
    monkeypatch.delattr(signal, "setitimer")
    before = signal.getsignal(signal.SIGTERM)
    yield
    assert signal.getsignal(signal.SIGTERM) == before


def spin():
    while True:
        pass


def test_a_tool_keeps_the_callers_thread_and_its_time_limit():
    database = sqlite3.connect(":memory:")

    def lookup():
        return database.execute("SELECT 417").fetchone()[0]

    model = ScriptedModel([call("spin"), call("lookup"), "Done."])
    result = Agent(model=model, tools=[tool(timeout_seconds=0.01)(spin), lookup]).run_sync("Go.")
    database.close()
    assert [(r.state, r.result) for r in result.tool_results] == [("timeout", None), ("ok", 417)]


@pytest.mark.parametrize(("outer", "inner", "ended"), [(0.05, 60, "outer"), (60, 0.05, "inner")])
def test_of_nested_limits_the_one_that_is_due_ends_its_job(outer, inner, ended):
    def nested():
        return call_with_alarm(spin, Countdown(inner, None).left, lambda: "inner")

    assert call_with_alarm(nested, Countdown(outer, None).left, lambda: "outer") == ended
