"""Testing a tool loop: calls, checks, stubs, repeats and `require`."""

import itertools
import json
import re
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import permutation_test

import cascade_nb
from cascade_nb import Agent, ScriptedModel, WorkflowConfigurationError, evaluate, judge, tool
from cascade_nb.operations.evaluate import scores
from cascade_nb.replay.recording import export_recording
from cascade_nb.testing import call
from tests.support.server import calls

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
refunded = []


@tool
def status(order: int, verbose: bool = False) -> str:
    """Say where an order is."""
    return "sent"


@tool(approval=True)
def refund(order: int, reason: str = "") -> str:
    """Refund an order."""
    refunded.append(order)
    return "Really refunded."


@pytest.fixture(autouse=True)
def nothing_is_refunded():
    yield
    assert refunded == []


def doing(*steps, tools=(status, refund)):
    """An agent that would approve anything."""
    return Agent(model=ScriptedModel([*steps, "Done."]), tools=tools, approve=lambda call: True)


def run_of(wanted, *steps, **options):
    cases = [{"q": "Help.", "wanted": wanted}]
    return evaluate(cases, "{q}", models=doing(*steps), calls="wanted", **options).runs.iloc[0]


FIVE, SIX, REFUND = call("status", order=5), call("status", order=6), call("refund", order=5)


@pytest.mark.parametrize(
    ("wanted", "made", "why"),
    [
        ("status(order=5); refund", [REFUND, FIVE], None),
        (["status", FIVE], [FIVE, SIX], None),
        ("[status(5, verbose=FALSE),\nrefund (order='5')]", [FIVE, REFUND], None),
        ("['status(order=5)']", [FIVE], None),
        ("refund(reason=“a; b)”)", [call("refund", order=1, reason="a; b)")], None),
        (" None", [], None),
        ([], [], None),
        ("status", [call("status"), FIVE], None),
        ("status", [call("staus"), FIVE], None),
        ("status", [call("nuke"), FIVE], "nuke() was invalid"),
        (str([FIVE, REFUND]), [FIVE, REFUND], None),
        ("status", [call("status")], "status() was invalid"),
        ("status", [REFUND], "refund(order=5), which was not wanted. It did not call status"),
        ("status(order=5)", [SIX], "status(order=6) in place of status(order=5)"),
        ("status(verbose=1)", [call("status", order=5, verbose=True)], "in place of"),
        ("status", [FIVE, FIVE], "once too often"),
        ("[]", [REFUND], "not wanted"),
    ],
)
def test_the_calls_that_were_made_are_held_against_those_wanted(wanted, made, why):
    run = run_of(wanted, *made)
    assert run.passed == (why is None) and (why is None or why in run.why)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("staus(order=5)", "Did you mean 'status'"),
        ("status(ordr=5)", "Did you mean 'order'"),
        ("status(order=5", "not closed"),
        ("status(order=open('x', 'w'))", "not a plain value"),
        ("status(order=2024-01-05)", "in quotes"),
        ("status(1, 2, 3)", "named once"),
        ("status(**{'order': 1})", "named once"),
        ("status(order=" + "[" * 900 + "]" * 900 + ")", "cannot be read"),
        ("status;" * 2000, "longer than"),
        (5, "is not a call"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_cell_that_cannot_be_read_is_an_error_with_its_row(cell, cause, tmp_path):
    agent, cases = doing(), pd.DataFrame({"q": "Hi", "wanted": ["none", cell]}, index=["a", "b"])
    with pytest.raises(WorkflowConfigurationError, match=f"Row b of 'wanted'.*{cause}"):
        evaluate(cases, "{q}", models=agent, calls="wanted")
    assert not agent.model.requests and not (tmp_path / "x").exists()


def test_a_blank_cell_is_left_out_or_said_to_be_unchecked():
    cases = [{"q": "Hi", "wanted": "none"}, {"q": "Ho", "wanted": None}]
    assert evaluate(cases, "{q}", models=doing(), calls="wanted").left_out == 1
    with pytest.warns(RuntimeWarning, match="calls of 1 case were not checked"):
        evaluate(cases, "{q}", models=doing(), calls="wanted", check=lambda row, result: True)


def test_a_tool_that_needs_approval_is_denied_or_stubbed_in_inner_agents_too():
    assert run_of("refund", REFUND).result.tool_results[0].state == "denied"
    stubbed = run_of("refund", REFUND, stubs={refund: lambda order: f"Fake {order}"})
    assert stubbed.result.tool_results[0].result == "Fake 5"
    clerk = doing(REFUND).replace(name="clerk", role="Refunds.")
    boss, cases = doing(call("clerk", task="Go"), tools=[clerk]), [{"q": "Hi", "wanted": "clerk"}]
    for stubs, seen in ((None, "denied"), ({"refund": "Fake"}, "ok")):
        evaluate(cases, "{q}", models=boss, calls="wanted", stubs=stubs).require()
        assert clerk.model.requests[-1].messages[-1].state == seen
    with pytest.raises(WorkflowConfigurationError, match="Did you mean 'refund'"):
        evaluate(cases, "{q}", models=boss, calls="wanted", stubs={"refnd": 1})
    with pytest.raises(WorkflowConfigurationError, match="as the tool's are: order, reason"):
        evaluate(cases, "{q}", models=boss, calls="wanted", stubs={"refund": lambda id: 1})
    with pytest.warns(RuntimeWarning, match="stub was not used"):
        evaluate(cases, "{q}", models=boss, calls="wanted", stubs={"email": 1})


def test_each_check_has_a_column_and_its_own_fault_is_not_the_models():
    database = sqlite3.connect(":memory:")  # It belongs to this thread.

    def asserting(row, result):
        database.execute("SELECT 1")
        if row.n == 0:
            raise AssertionError("Too curt.")

    async def waiting(row, result):
        return np.bool_(row["n"] < 3)

    cases, checks = pd.DataFrame({"n": range(4)}), {"kind": asserting, "quick": waiting}
    result = evaluate(cases, "{n}", models=doing(), check=checks)
    assert result.table[["accuracy", "kind", "quick"]].values.tolist() == [[0.5, 0.75, 0.75]]
    assert list(result.runs.why) == ["kind: Too curt.", None, None, "quick gave False."]
    for faulty in (
        lambda row, result: row.missing,
        lambda row, result: "rude",
        lambda row, result: re.search("zzz", result.output),
    ):
        with pytest.warns(RuntimeWarning, match="'check' is at fault, not the model"):
            result = evaluate(cases, "{n}", models=doing(), check=faulty)
        assert result.table.accuracy.isna().all()
        with pytest.raises(AssertionError, match="is at fault"):
            result.require(0.1)
    with pytest.raises(WorkflowConfigurationError, match=r"function of \(row, result\)"):
        evaluate(cases, "{n}", models=doing(), check=lambda result: True)


def test_a_case_that_was_skipped_fails_require():
    cases = pd.DataFrame({"q": ["Hi", ""], "wanted": "none"})
    with pytest.raises(AssertionError, match="(?s)1 of 2 runs.*Not run"):
        evaluate(cases, "{q}", models=doing(), calls="wanted").require(1)


def test_a_run_with_no_answer_does_not_pass_by_making_no_call():
    agent = Agent(model=ScriptedModel([""]), tools=[status])
    result = evaluate([{"q": "Hi", "wanted": []}], "{q}", models=agent, calls="wanted")
    assert (result.table.accuracy[0], result.table.failed[0]) == (0, 1)


def test_a_chat_becomes_cases_that_go_on_from_its_turns():
    agent = doing(FIVE, "Sent.", SIX)
    chat = agent.run_sync("And 6?", after=agent.run_sync("Where is 5?"))
    cases = pd.concat([chat.cases(), pd.DataFrame([{"question": "Hi", "calls": "none"}])])
    runs = evaluate(cases, "{question}", models=agent, calls="calls", after="after").runs
    assert list(runs.passed) == [True, True, False] and runs.calls.iloc[1] == ["status(order=6)"]
    assert runs.result.iloc[1].messages[0].content == "Where is 5?"


def test_repeats_count_cases_and_require_lists_the_failures():
    def script(request):
        is_right = request.messages[0].content == "easy" or request.draw == 0
        return "Done." if len(request.messages) > 1 else FIVE if is_right else SIX

    agent = Agent(model=ScriptedModel(script), tools=[status])
    cases = pd.DataFrame({"q": ["easy", "hard"], "wanted": "status(order=5)"})
    result = evaluate(cases, "{q}", models=agent, calls="wanted", repeats=4)
    line = result.table.iloc[0]
    assert (line.accuracy, line.always, len(result.runs)) == (5 / 8, 0.5, 8)
    assert (line.accuracy_low, line.accuracy_high) == scores.interval(1.25, 2)
    result.require(0.625)
    with pytest.raises(AssertionError, match=r"(?s)5 of 8.*case 1.*3 of 4 draws.*made: +status"):
        result.require(0.63)
    with pytest.raises(WorkflowConfigurationError, match="such as 0.9"):
        result.require(90)


DIFFICULTIES = {
    "alike": ([0.8], [1]),
    "easy or hard": ([1, 0], [0.7, 0.3]),
    "spread": (np.linspace(0.1, 1, 10), [0.1] * 10),
    "a few hopeless": ([0.97, 0], [0.95, 0.05]),
}


@pytest.mark.parametrize("kind", DIFFICULTIES)
def test_with_repeats_the_intervals_cover_the_truth(kind):
    chance, (rates, weights) = np.random.default_rng(0), DIFFICULTIES[kind]
    truth = np.dot(rates, weights)

    def coverage(passes, interval):
        counts = pd.Series(passes).value_counts()
        bounds = {total: interval(total) for total in counts.index}
        return sum(counts[n] for n, (low, high) in bounds.items() if low <= truth <= high) / 4000

    for cases, draws in itertools.product((10, 60), (3, 10)):
        passes = chance.binomial(draws, chance.choice(rates, (4000, cases), p=weights)).sum(axis=1)
        assert coverage(passes, lambda n: scores.interval(n / draws, cases)) >= 0.945  # noqa: B023
    if kind != "alike":  # Counting draws as if they were cases would not do.
        assert coverage(passes, lambda n: scores.interval(n, cases * draws)) < 0.9


def test_with_repeats_the_test_agrees_with_scipy():
    best, other = [3, 3, 2, 3, 1, 3, 2, 3, 0, 3], [0, 2, 2, 1, 2, 0, 0, 3, 1, 1]
    exact = permutation_test(
        (best, other), lambda a, b: sum(a - b), permutation_type="samples", vectorized=False
    )
    assert scores.compare(best, other, 2).p_value == pytest.approx(exact.pvalue)


def support(asked):
    if "The criterion" in asked.prompts[0]:
        return json.dumps({"reason": "It is so.", "passed": "order 3" not in asked.prompts[0]})
    return "Done." if asked.results else calls("refund", order=int(asked.prompts[0]))


def test_a_judge_is_under_the_budget_and_all_of_it_runs_from_a_recording(server, monkeypatch):
    server.script = support
    cases = pd.DataFrame({"n": range(6), "wanted": [f"refund(order={n})" for n in range(6)]})

    def scored(model, replay=True, **options):
        agent, check = Agent(model=model, tools=[refund], replay=replay), judge("order {n}", model)
        options |= {"calls": "wanted", "check": check, "stubs": {"refund": "Ok"}}
        return evaluate(cases, "{n}", models=agent, **options)

    model = server.model(max_tokens=50)
    with pytest.warns(RuntimeWarning, match="budget ran out"):
        part = scored(model, budget=0.004)
    assert server.bill <= 0.004
    with pytest.raises(AssertionError, match="unfinished|before all checks"):
        part.require(0.1)
    with cascade_nb.run() as session:
        whole = scored(model)
    assert list(whole.runs.why) == [None] * 3 + ["judge: It is so."] + [None] * 2
    record, asked = whole.table.attrs["cascade"], len(server.asked)
    paid = [one["cost"]["paid"] for one in [*record["trials"].values(), *record["judges"].values()]]
    assert sum(paid) == pytest.approx(session.summary()["cost"])

    export_recording(Agent(replay=True).plan().store.store, path := Path("r.jsonl"))
    monkeypatch.setenv("CASCADE_REPLAY", "only")
    again = scored(server.model(max_tokens=50, api_key=None), replay=path)
    assert again.table.equals(whole.table) and len(server.asked) == asked
