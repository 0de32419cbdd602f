"""`--python`, `%cascade code`, `%cascade fix` and `--cells` in a real kernel."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.kernel import PYTHONPATH, Kernel
from tests.support.server import Say, call_then_echo, calls, in_turn

DATA = """
import pandas as pd
sales = pd.DataFrame({"shop": ["b", "a", "b", "c"], "total": [3.5, 1.25, 5.0, 987.0]})
"""
TOOLS = '''
import datetime as dt, enum
from statistics import mean
from pydantic import BaseModel, Field

class Size(enum.Enum):
    BIG = "big"

class Filter(BaseModel):
    least: float
    size: Size

def rounded(x):
    return round(x, 1)

@tool(
    timeout_seconds=9,
)
def average(where: Filter, since: dt.date, scale: int = Field(2)):
    """Mean of the larger sales."""
    return rounded(mean(sales.total[sales.total > where.least]) * scale), where.size.name, since.day

@tool
async def count():
    return len(sales) * 1000

class Shop:
    @tool
    def name(self):
        return "corner shop"

shop = Shop()
shop_name = shop.name
'''


def sent(server):
    return json.dumps(server.asked[-1].body)


def replaced(notebook, cell):
    """The cell's text after it has run, as a front end would have it."""
    reply = notebook.client.execute_interactive(cell, output_hook=lambda message: None)["content"]
    assert reply["status"] == "ok", reply.get("evalue")
    assert all(one["replace"] for one in reply["payload"])
    return reply["payload"][0]["text"] if reply["payload"] else cell


def test_the_code_gives_the_same_numbers_and_figures_in_a_fresh_kernel(notebook, server, tmp_path):
    where = {"least": 2, "size": "big"}
    server.script = in_turn(
        Say(calls=[("average", {"where": where, "since": "2026-03-17"}), ("count", {})]),
        calls("query_sql", sql="SELECT sum(total) * 3 AS thrice FROM sales WHERE shop = 'b'"),
        calls("plot_sql", sql="SELECT shop, sum(total) FROM sales GROUP BY 1"),
        calls("run_python", code="import matplotlib.pyplot as plt\nplt.hist(sales.total)"),
        calls("run_python", code="top = sales.total.max()\nprint(top * 7)\nsales.nope"),
        calls("run_python", code="top + 1, 'end'"),
        "Done.",
    )
    notebook.run(DATA + TOOLS)
    live = notebook.run("%cascade --data sales --python --trust --max-steps 9 --out r Go")
    code = notebook.value("r.code")
    with Kernel(tmp_path, load=False) as fresh:
        fresh.run(DATA)
        again = fresh.run(code)
        assert fresh.value("'cascade_nb' in __import__('sys').modules") == "False"
    for number in ("663.7", "BIG", "17", "4000", "25.5", "6909.0", "988.0"):
        assert number in live.text and number in again.text
    assert sum("image/png" in one["data"] for one in again.contents("display_data")) == 2
    assert code.startswith("# This needs your own sales.\n")

    assert replaced(notebook, "%cascade code") == f"# %cascade code\n{code}"
    notebook.run(code)
    assert "average(" in notebook.run("%cascade tools").text


def test_a_method_is_called_through_its_variable(notebook, server):
    server.script = call_then_echo("name")
    notebook.run(DATA + TOOLS)
    notebook.run("%cascade --out r Go")
    assert notebook.value("r.code").endswith("display(shop.name())")


def test_code_asks_unless_trusted_and_asks_again_when_it_is_replayed(notebook, server):
    server.script = call_then_echo("run_python", code="print(6 * 7)")
    assert "Got 42" in notebook.run("%cascade --python --trust Go").text
    assert "| replayed |" in notebook.run("%cascade --python --trust Go").text
    assert len(server.asked) == 2
    assert "denied" in notebook.run("%cascade --python Go", allow_stdin=False).text


@pytest.mark.parametrize("prefix", ["", "%%time\n"])
@pytest.mark.parametrize("code", ["exit()", "quit", "input()", "import time\ntime.sleep(600)"])
def test_the_kernel_and_its_variables_outlive_the_code(notebook, server, prefix, code):
    server.script = call_then_echo("run_python", code=f"region = 1\nprint('be' + 'gan')\n{code}")
    cell = notebook.start(f"{prefix}%cascade --python --trust --out r Go")
    if "sleep" in code:
        notebook.read_until(cell, lambda message: "began" in str(message["content"]))
        notebook.interrupt()
    notebook.finish(cell)
    state = {"quit": "ok"}.get(code, "stopped" if "sleep" in code else "error")
    assert notebook.value("region, r.tool_results[0].state") == f"north {state}"


def test_a_chat_keeps_its_tools_and_its_names_but_not_its_trust(notebook, server):
    notebook.run(DATA)
    server.script = in_turn(
        *(calls("run_python", code="n = 20"), "Set."),
        *(calls("run_python", code="n + 1"), "Added."),
        *(calls("run_python", code="n + 2"), "Denied."),
    )
    notebook.run("%cascade --chat c --python --trust --data sales Set it")
    notebook.run("%cascade --chat c --trust --out r Add one")
    assert notebook.value("r.tool_results[0].result, r.code.count('n = 20')") == "21 1"
    assert "query_sql" in sent(server)
    notebook.run("%cascade --chat c --out r Add two", allow_stdin=False)
    assert notebook.value("r.tool_results[0].state") == "denied"


def test_fix_sends_the_cell_the_error_and_columns_but_no_value(notebook, server):
    notebook.run(DATA + "other = 'unrelated'\n%cascade config --python --data sales")
    notebook.run("api_key = 'sk-123456'\nsales['Total {region}'].sum() + len(region)", fails=True)
    notebook.run("1 + 1")
    cell = notebook.run("%cascade fix")
    prompt = server.asked[0].prompt
    assert "KeyError: 'Total {region}'" in prompt and "In the cell, line 2: sales[" in prompt
    assert "sales: pandas DataFrame with columns 'shop' text, 'total' float64" in prompt
    assert "region: str" in prompt and not server.asked[0].body.get("tools")
    assert [one for one in ("987", "north", "other", "sk-123", "/") if one in prompt] == []
    assert "pandas DataFrame with columns" in cell.html


def test_fix_finds_an_error_from_before_the_extension_was_loaded(server, tmp_path):
    with Kernel(tmp_path, load=False) as kernel:
        kernel.run("print('a'", fails=True)
        kernel.run("%load_ext cascade_nb")
        kernel.run(f"%cascade fix {server.flags}")
    assert "print('a'" in server.asked[0].prompt and "SyntaxError" in server.asked[0].prompt


def test_cells_sends_code_as_typed_and_a_function_gives_its_source(notebook, server):
    for cell in ("def early(): return 1", "a = 1", "b = f'{region}'", "%cascade Hi", "c = 3"):
        notebook.run(cell)
    for _ in range(2):
        notebook.run("%%cascade --cells 2\nExplain {early}")
    assert len(server.asked) == 2
    assert server.asked[1].prompt == (
        "The notebook's last cells:\n```python\nb = f'{region}'\n```\n```python\nc = 3\n```\n\n"
        "Explain def early(): return 1"
    )


def test_data_takes_a_parquet_path(notebook, server):
    server.script = call_then_echo("query_sql", sql="SELECT max(total) FROM sales_2026")
    notebook.run(DATA + "sales.to_parquet('sales-2026.parquet')")
    assert "987" in notebook.run("%cascade --data sales-2026.parquet Go").text


def test_run_all_leaves_one_kept_cell_and_the_same_totals(notebook, server):
    server.script = call_then_echo("run_python", code="sales['total'] /= 100")
    kept, totals = "x = 1\n%cascade code", []
    for number in range(3):
        notebook.run(f"{DATA}other = pd.DataFrame({{'column {number}': [1]}})")
        asked = notebook.run("%cascade --python --trust --out r Use dollars.")
        assert "changed a copy of sales" in asked.text and "changed a copy of sales" in asked.html
        kept = replaced(notebook, kept)
        totals.append(notebook.value("sales.total.max()"))
    assert kept == "x = 1\n# %cascade code\n# This needs your own sales.\n\nsales['total'] /= 100"
    assert totals == ["987.0", "9.87", "9.87"]  # The first pass only wrote the cell.
    assert len(server.asked) == 2  # The frame whose column changed was never used.

    assert "It changes your sales, so run it once" in notebook.run("%cascade code").text

    notebook.run(DATA)
    notebook.run(asked.text.split("`")[1])
    assert notebook.value("sales.total.max()") == "9.87"
    notebook.run(f"{DATA}sales['tax'] = 0")
    notebook.run("%cascade --python --trust --out r Use dollars.")
    assert len(server.asked) == 4


def test_fix_hides_keys_gives_the_mended_cell_and_knows_when_it_is_mended(notebook, server):
    key, other = "sk-" + "a1B2c3D4" * 4, "Zq7" + "x9Y8w7V6" * 3
    notebook.run(f"earlier = '{other}'")
    cell = f'OPENAI_KEY = "{key}"\nsorted([], key="price")\nint(OPENAI_KEY + " " + earlier)'
    notebook.run(cell, fails=True, cell_id="broken")
    server.script = in_turn('Text.\n```python\nOPENAI_KEY = "[hidden]"\nlen(OPENAI_KEY)\n```')
    notebook.run("%cascade fix")
    assert key not in sent(server) and other not in sent(server) and "price" in sent(server)
    mended = replaced(notebook, "%cascade code")
    assert mended == f'# %cascade code\nOPENAI_KEY = "{key}"\nlen(OPENAI_KEY)'
    notebook.run("1", cell_id="broken")
    assert "nothing to mend" in notebook.run("%cascade fix").text

    notebook.run("1 / 0", fails=True)
    notebook.run("%%cascade --tools nothing\nGo.", fails=True)
    assert "last failure was a question" in notebook.run("%cascade fix", fails=True).error
    assert len(server.asked) == 1


SHOP = """
import os
os.environ["SHOP_TOKEN"] = "t0K3n" * 5
TOKEN = "t0K3nt0K3nt0K3nt0K3nt0K3n"
STOCK = {"tent": 3}
STOCK["stove"] = 8
sales["tax"] = sales.total / 10

@tool(timeout_seconds=9, approval=lambda count: count > 5)
def take(item: str, count: int) -> str:
    "Take some from the stock."
    STOCK[item] -= count
    return f"{STOCK[item]} left, {len(TOKEN)}"
"""


def test_the_kept_agent_runs_in_a_fresh_process_and_replays(notebook, server, tmp_path):
    server.script = in_turn(
        calls("take", item="stove", count=2),
        calls("query_sql", sql="SELECT sum(tax) FROM sales"),
        calls("run_python", code="len(sales) + len(STOCK)"),
        "Six are left.",
        "Yes.",
    )
    notebook.run(DATA + SHOP)
    flags = "--chat c --tools take --data sales --python --trust --budget 0.5 --temperature 0.3"
    notebook.run(f"%%cascade {flags} --system 'Serve the {{region}}.'\nTake two stoves.")
    notebook.run(f"%%cascade {flags} --system 'Serve the {{region}}.'\nSure?")
    module = replaced(notebook, "%cascade code --agent")
    assert "t0K3n" not in module and 'os.environ["SHOP_TOKEN"]' in module
    assert "cascade_nb.run(budget=0.5)" in module
    (tmp_path / "kept.py").write_text(module)
    env = {"PYTHONPATH": PYTHONPATH, "CASCADE_REPLAY": "only", "SHOP_TOKEN": "t0K3n" * 5}
    script = [sys.executable, tmp_path / "kept.py"]
    done = subprocess.run(script, env=os.environ | env, capture_output=True, text=True)
    assert (done.stdout, len(server.asked)) == ("Yes.\n", 5), done.stderr + module
