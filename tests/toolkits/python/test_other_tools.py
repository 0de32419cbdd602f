"""After the model's Python has changed a copy, no other tool answers from the original."""

import pytest

from cascade_nb import Agent, ScriptedModel, data_tools, python_tool, tool
from cascade_nb.testing import call
from tests.toolkits.python.test_copies import FRAME, TOTAL, made_by

SUM = call("query_sql", sql="SELECT sum(COLUMNS(*)) FROM df")
DROP, ZERO = (call("run_python", code=code) for code in ("df = df[df.a < 50]", "df['a'] = 0"))


def ask(namespace, others, *steps):
    tools = [python_tool(namespace, approval=False), others]
    return Agent(model=ScriptedModel([*steps, "Done."]), tools=tools).run_sync("Go")


def sums(frames):
    return [frame.iloc[0].tolist() for frame in frames if frame is not None]


@pytest.mark.parametrize("in_one_round", [False, True])
def test_a_query_reads_the_frame_as_the_python_left_it(in_one_round, monkeypatch):
    namespace, shown = made_by(FRAME), []
    steps = [SUM, DROP, SUM, call("run_python", code="df[7] = df.a * 2"), SUM]
    result = ask(namespace, data_tools(df=namespace["df"]), *([steps] if in_one_round else steps))
    monkeypatch.setattr("IPython.display.display", shown.append)
    exec(result.code, made_by(FRAME))
    assert sums(one.result for one in result.tool_results) == sums(shown) == [[103], [3], [3, 6]]
    assert namespace["df"].to_dict("list") == {"a": [1, 2, 100]}
    assert type(result).from_json(result.to_json()).code == result.code


def test_a_table_under_another_name_follows_a_change_in_place():
    namespace = made_by(FRAME)
    query = call("query_sql", sql="SELECT sum(a) FROM sales")
    result = ask(namespace, data_tools(sales=namespace["df"]), ZERO, query)
    assert sums([result.tool_results[1].result]) == [[0]]


@pytest.mark.parametrize(
    ("cell", "change", "is_refused"),
    [
        (TOTAL, DROP, True),
        ("def _of(): return df\ndef total(): return int(_of().a.sum())", DROP, True),
        ("import duckdb\n"
         "def total(): return duckdb.sql('select sum(a) from df').df().values[0, 0]",
         DROP, True),
        ("class S:\n  def total(s): return int(s.t.a.sum())\ns = S(); s.t = df; total = s.total",
         ZERO, True),
        ("held = {'t': df}\ndef total(): return int(held['t'].a.sum())", ZERO, True),
        ("held = {'t': df}\ndef total(): return int(held['t'].a.sum())", DROP, False),
        ("def total(): return len('no df here') + 93", ZERO, False),
        (TOTAL, call("run_python", code="import pandas as pd\nn = len(df)"), False),
    ],
)  # fmt: skip
def test_a_tool_is_refused_only_if_it_reads_what_was_changed(cell, change, is_refused):
    namespace = made_by(FRAME + cell)
    result = ask(namespace, namespace["total"], call("total"), change, call("total"))
    before, _, after = result.tool_results
    assert (before.result, after.result) == (103, None if is_refused else 103)
    if is_refused:
        assert "own df, " in after.error and "Call total(...) in run_python" in after.error


def test_a_frame_that_was_changed_through_its_holder_counts_as_changed():
    namespace = made_by(FRAME + TOTAL + "held = {'t': df}")
    others = [data_tools(df=namespace["df"]), namespace["total"]]
    change = call("run_python", code="held['t']['a'] = 0")
    _, query, total = ask(namespace, others, change, SUM, call("total")).tool_results
    assert sums([query.result]) == [[0]] and "own held, " in total.error


def test_the_model_is_not_sent_around_a_tools_approval():
    namespace = made_by(FRAME + TOTAL)
    result = ask(namespace, tool(namespace["total"], approval=True), ZERO, call("total"))
    assert "Use run_python" in result.tool_results[1].error
