"""Tools defined in a cell, run on the worker processes of a `LocalCluster`."""

import pytest

from tests.support.kernel import Kernel

PRELUDE = """
import os, threading, time, uuid
import dask, pandas as pd
from distributed import Client
from cascade_nb import Agent, ToolCall, ToolExecutor
from cascade_nb.testing import ScriptedModel, call

dask.config.set({"distributed.scheduler.allowed-failures": 0})
client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
sales = pd.DataFrame({"region": ["north", "south", "north"], "total": [1, 2, 4]})

@tool
def total(region: str) -> dict:
    return {"pid": os.getpid(), "total": int(sales[sales.region == region].total.sum())}

async def on_dask(function, *calls):
    executor = ToolExecutor([function], pool=client.get_executor())
    agent = Agent(model=ScriptedModel([list(calls), "Done."]))
    result = await agent.run("Go", tool_executor=executor)
    assert result.output == "Done."
    return result.tool_results
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("dask")) as running:
        running.run(PRELUDE)
        yield running
        running.run("client.close()")


def test_a_cells_tool_runs_in_another_process_on_the_current_data(kernel):
    for expected in (5, 50):
        kernel.run("[one] = await on_dask(total, call('total', region='north'))")
        assert kernel.value("one.result['total'], one.result['pid'] != os.getpid()") == (
            f"{expected} True"
        )
        kernel.run("sales['total'] *= 10")


def test_equal_calls_each_run(kernel):
    kernel.run("def draw(): return uuid.uuid4()\nall3 = await on_dask(draw, *[call('draw')] * 3)")
    assert kernel.value("len({one.result for one in all3})") == "3"


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("def bad(): raise ValueError('No such shop')", "ValueError: No such shop"),
        ("lock = threading.Lock()\ndef bad(): return lock.locked()", "could not be pickled"),
        ("def bad(): return threading.Lock()", "pickle"),
        ("def bad(): os._exit(1)", "The worker that ran this tool died"),
        ("@tool(timeout_seconds=0.5)\ndef bad(): time.sleep(3)", "may still be running"),
    ],
)
def test_a_failure_is_a_clear_tool_error_and_the_cluster_goes_on(kernel, definition, message):
    kernel.run(f"{definition}\n[one] = await on_dask(bad, call('bad'))")
    error = kernel.value("one.error")
    assert message in error and len(error) < 400
    kernel.run("[one] = await on_dask(total, call('total', region='south'))")
    assert kernel.value("one.state") == "ok"


MAPPED = """
import dask.dataframe as dd

class Heavy:
    "A value that says so if it leaves its worker."
    def __reduce__(self):
        raise RuntimeError("An unused column left the cluster.")

def part(start):
    numbers = range(start, start + 5)
    return pd.DataFrame({"n": numbers, "heavy": [Heavy()] * 5}, index=numbers)

meta = part(0)[:0]
with dask.config.set({"dataframe.convert-string": False}):
    table = dd.from_map(part, range(0, 100, 5), meta=meta)
echo = Agent(model=ScriptedModel(lambda request: request.messages[0].content))
labels = await echo.map(table, "{n}", int)
"""


def test_a_frame_of_many_partitions_is_mapped_from_its_needed_columns(kernel):
    kernel.run(MAPPED)
    assert kernel.value("list(labels.output) == list(labels.index) == list(range(100))") == "True"
    assert kernel.value("table.npartitions") == "20"
    assert (
        "Did you mean 'heavy'" in kernel.run("await echo.map(table, '{haevy}')", fails=True).error
    )
