import os
import shlex
import signal

import pytest

from tests.support.kernel import Kernel, wait_for
from tests.toolkits.processes import AWKWARD, survivors

SETUP = """
import threading
import pandas as pd
from cascade_nb.testing import ScriptedModel, call

sales = pd.DataFrame({"region": ["north", "south"] * 500, "net total": range(1000)})
"""
ADD_AWKWARD = f"%cascade mcp add awkward {shlex.join(AWKWARD)}"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        kernel.run(SETUP)
        yield kernel


def asking(kernel, calls, flags=""):
    """The source of a cell whose model makes these calls and then answers."""
    kernel.run(f"model = ScriptedModel([[{calls}], 'Done.'])")
    return f"%%cascade --model model --out r {flags}\nGo."


def offered(kernel):
    return kernel.value("*(tool.name for tool in model.requests[0].tools)").split()


def test_data_shows_totals_of_all_rows_and_a_chart(kernel):
    sql = 'SELECT region, sum("net total") AS total FROM sales GROUP BY 1'
    calls = f"call('query_sql', sql={sql!r}), call('plot_sql', sql={sql!r})"
    cell = kernel.run(asking(kernel, calls, "--data sales"))
    assert "<table" in cell.html and "249500" in cell.html and cell.shown("image/png")
    assert "south,250000" in kernel.value("r.tool_results[0].seen")
    assert offered(kernel) == ["describe_data", "query_sql", "plot_sql"]


def test_data_that_is_not_a_frame(kernel):
    cell = kernel.run(asking(kernel, "call('describe_data')", "--data threading"), fails=True)
    assert "pandas, polars or Dask frame" in cell.error and "Traceback" not in cell.error


def test_an_interrupt_ends_a_query(kernel):
    sql = "SELECT sum(a.range * b.range) FROM range(1000000) a, range(1000000) b"
    source = asking(kernel, f"call('query_sql', sql={sql!r})", "--data sales")
    kernel.run("""
def queries():
    return [thread for thread in threading.enumerate() if thread.name == "cascade-sql"]

def report_start():
    while not queries():
        threading.Event().wait(0.01)
    open("started", "w").close()

threading.Thread(target=report_start, daemon=True).start()
""")
    marker = kernel.value("__import__('os').path.abspath('started')")
    cell = kernel.start(source)
    wait_for(lambda: os.path.exists(marker))
    kernel.interrupt()
    kernel.finish(cell)
    kernel.run("for thread in queries(): thread.join(10)")
    assert kernel.value("r.status, r.tool_results[0].state, queries()") == "stopped stopped []"


def test_a_server_that_we_did_not_write_works_across_cells(kernel):
    added = kernel.run("%cascade mcp add time mcp-server-time --local-timezone UTC")
    assert "get_current_time" in added.text
    kernel.run(ADD_AWKWARD)
    source = asking(kernel, "call('get_current_time', timezone='Asia/Tokyo')")
    for cell in (source, f"%%time\n{source}"):  # The second runs on another event loop.
        kernel.run(cell)
        assert "+09:00" in kernel.value("r.tool_results[0].seen")
    assert "echo" in offered(kernel)

    kernel.run(asking(kernel, "call('get_current_time', timezone='UTC')", "--tools time"))
    assert offered(kernel) == ["convert_time", "get_current_time"]

    kernel.run(asking(kernel, "call('die')"))
    assert "has stopped" in kernel.value("r.tool_results[0].error")
    kernel.run("%cascade mcp remove awkward")
    listing = kernel.run("%cascade mcp list").text
    assert "time: mcp-server-time" in listing and "awkward" not in listing
    kernel.run("%cascade mcp remove time")


def test_a_token_reaches_a_server_and_never_shows(kernel):
    kernel.run("token = 's3cret value'")
    added = kernel.run(f"%cascade mcp add keyed env TOKEN={{token}} {shlex.join(AWKWARD)}")
    died = kernel.run(asking(kernel, "call('die')"))
    listing = kernel.run("%cascade mcp list")
    assert "out of disk, with ***" in kernel.value("r.tool_results[0].error")
    assert "s3cret" not in added.text + died.html + died.text + listing.text
    kernel.run("%cascade mcp remove keyed")


def test_a_server_that_does_not_start_is_a_short_error(kernel):
    error = kernel.run("%cascade mcp add x no-such-server", fails=True).error
    assert "was not found" in error and len(error.splitlines()) == 1


@pytest.mark.parametrize("ending", ["shutdown", "kill -9"])
def test_no_process_outlives_the_kernel(tmp_path, ending):
    with Kernel(tmp_path) as kernel:
        kernel.run("import os\nfrom cascade_nb.testing import ScriptedModel, call")
        kernel.run(ADD_AWKWARD)
        kernel.run(asking(kernel, "call('pids')"))
        pids = kernel.value("r.tool_results[0].result")
        kernel.run(asking(kernel, "call('freeze')", "--max-seconds 0.5"), fails=True)
        if ending == "shutdown":
            kernel.client.shutdown()
        else:
            os.kill(int(kernel.value("os.getpid()")), signal.SIGKILL)
        assert survivors(pids) == []
