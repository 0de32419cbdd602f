import pickle
from multiprocessing.pool import ThreadPool

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cascade_nb
from cascade_nb import Agent, ScriptedModel, python_tool
from cascade_nb.testing import call


@pytest.fixture
def namespace():
    sales = pd.DataFrame({"shop name": ["b", "a", "b"], "total": [3.0, 1.0, 5.0]})
    return {"sales": sales, "np": np, "weights": np.ones(3), "names": ["a"], "least": 2}


def run(namespace, *codes, after=None, vision=False, **options):
    steps = iter([*(call("run_python", code=code) for code in codes), "Done."])
    tools = [python_tool(namespace, **{"approval": False} | options)]
    agent = Agent(model=ScriptedModel(lambda request: next(steps)), tools=tools, vision=vision)
    return agent.run_sync("Go", max_steps=20, after=after)


def seen(result):
    return [one.seen for one in result.tool_results]


def test_the_model_is_told_types_and_columns_and_no_value(namespace):
    namespace |= {"lazy": pl.LazyFrame({"n": [1]}), "_hidden": namespace["sales"]}
    assert python_tool(namespace).description.splitlines()[1:] == [
        "lazy: polars LazyFrame with columns 'n' Int64",
        "sales: pandas DataFrame with columns 'shop name' text, 'total' float64",
    ]


def test_it_gets_what_was_printed_and_the_last_value(namespace):
    result = run(
        namespace,
        "```python\nprint('rows', len(sales))\nmean = sales.total.mean()\nmean * 2\n```",
        "  big = [t for t in sales.query('total > @least').total if t > mean]",
        "big",
    )
    assert seen(result) == ["rows 3\n6.0", "The code ran, and printed nothing.", "[5.0]"]
    assert (result.tool_results[0].result, result.variables) == (6, {"mean": 3, "big": [5]})


@pytest.mark.parametrize(
    "code",
    [
        "sales['total'] = 0",
        "sales.loc[0, 'total'] = 0",
        "sales.drop(columns='total', inplace=True)",
        "alias = sales\nalias['total'] *= 2",
        "weights[0] = 0; names.append('b'); least = 0; del sales",
    ],
)
def test_the_users_variables_stay_as_they_were(namespace, code):
    before = repr(namespace)
    assert run(namespace, code).tool_results[0].error is None
    assert repr(namespace) == before


def test_a_name_that_the_code_sets_is_kept_even_if_it_equals_the_users(namespace):
    assert run(namespace, "least = 2").variables == {"least": 2}


def test_a_follow_up_has_the_scratch_names_and_the_users_newest_data(namespace):
    first = run(namespace, "rate = 2\ndef scaled(x): return np.round(x * rate)\nlen(sales)")
    namespace["sales"] = namespace["sales"].head(1)
    second = run(namespace, "rate = 10", "scaled(len(sales))", after=first)
    assert (seen(second)[1], first.variables["rate"]) == ("10", 2)
    assert "NameError" in seen(run(namespace, "rate"))[0]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("print('so far')\nsales['totl']", "line 2: sales['totl']\nKeyError: 'totl'\nIt had"),
        ("x = (", "SyntaxError"),
        ("%matplotlib inline", "no % or ! commands"),
        ("input('Name?')", "input() cannot be used"),
        ("import getpass\ngetpass.getpass()", "getpass() cannot be used"),
        ("exit()", "exit() cannot be used"),
        ("import sys\nsys.exit(3)", "SystemExit: 3"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("while True:\n  try: print('x' * 1000)\n  except: pass", "printed over 1,000,000"),
        ("def f(): f()\nf()", "RecursionError"),
    ],
)
def test_whatever_the_code_does_ends_as_a_short_error(namespace, code, said):
    failed, next_call = run(namespace, code, "len(sales)").tool_results
    assert said in failed.error and len(failed.error) < 1000
    assert next_call.result == 3


def test_a_loop_that_swallows_everything_still_times_out(namespace):
    code = "import time\nwhile True:\n  try: time.sleep(1)\n  except: pass"
    assert run(namespace, code, timeout_seconds=0.2).tool_results[0].state == "timeout"


def test_nothing_runs_where_nobody_can_approve(namespace, tmp_path):
    result = run(namespace, "open('ran', 'w')", approval=True)
    assert result.tool_results[0].state == "denied" and not (tmp_path / "ran").exists()
    assert result.code == ""


def test_each_figure_is_named_and_sent_once(namespace):
    draw = "plt.plot([1]); plt.title('A'); plt.show(); plt.title('B'); plt.plot([2])"
    codes = f"import matplotlib.pyplot as plt\n{draw}", "sales.plot(title='C')"
    result = run(namespace, *codes, vision=True)
    assert "".join(seen(result)).count("A figure was shown") == 3
    assert [len(one.files) for one in result.tool_results] == [2, 1]
    assert result.variables["plt"].get_fignums() == []


def test_the_code_holds_what_later_calls_rest_on_and_nothing_that_failed(namespace, capsys):
    result = run(
        namespace,
        "sales['tax'] = sales.total / 10\nn = 1\nsales.oops",
        "for i in range(3):\n    sales['tax'] += 1\n    n += 1\n    1 / i",
        "print(np.round(sales.tax.sum(), 2), n)",
    )
    assert seen(result)[2] == "0.9 1" and "oops" not in result.code
    assert result.code.startswith("# This needs your own sales.\nimport numpy as np\n")
    capsys.readouterr()
    exec(result.code, {"sales": namespace["sales"].copy()})
    assert capsys.readouterr().out == "0.9 1\n"


def test_a_result_can_still_be_pickled(namespace):
    result = run(namespace, "1 + 1")
    assert "1 + 1" in pickle.loads(pickle.dumps(result)).code


def test_a_pool_made_inside_a_tool_is_free_of_that_session_afterwards():
    pools = []

    def ask():
        return Agent(model=ScriptedModel(["Hello."], price=(2, 10))).run_sync("Hi").output

    with cascade_nb.run(budget=1) as session:
        first = ScriptedModel([call("spread"), "Done."], price=(2, 10))

        def spread():
            pools.append(ThreadPool(1))
            return pools[0].apply(ask)

        Agent(model=first, tools=[spread]).run_sync("Go")
    requests = session.summary()["requests"]
    with pools[0] as pool:
        assert pool.apply(ask) == "Hello."
    assert session.summary()["requests"] == requests == 3
