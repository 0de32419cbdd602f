import pickle

import pytest

from cascade_nb import Agent, RunResult, ScriptedModel, tool
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.testing import call
from tests.support.server import calls


def three_steps(asked):
    done = len(asked.results)
    return calls("stock", shelf=done + 1) if done < 3 else f"Got {' '.join(asked.results)}"


@pytest.fixture
def stock():
    @tool
    def stock(shelf: int) -> int:
        stock.shelves.append(shelf)
        return shelf * 10

    stock.shelves = []
    return stock


@pytest.mark.filterwarnings("ignore:A fork replaced")
async def test_a_fork_repeats_nothing_on_any_provider(server, api, stock):
    server.script = three_steps
    original = await Agent(model=server.model("messages"), tools=[stock]).run("Count.")
    before = original.to_json()
    fork = original.fork(2, results={"stock": 0})
    assert fork.total_cost == 0
    assert "-> 0\n      (replaced by a fork)" in fork._repr_mimebundle_()["text/plain"]

    result = await Agent(model=server.model(api), tools=[stock]).run(after=fork)
    assert (result.output, stock.shelves) == ("Got 10 0 30", [1, 2, 3, 3])
    assert len(server.asked) == 4 + 2
    text = result._repr_mimebundle_()["text/plain"]
    assert "3. stock(shelf=3)" in text
    assert "A fork replaced the result of stock(shelf=2) with 0." in text
    assert original.to_json() == before
    assert "shelf=3" not in fork.code


async def test_a_fork_of_a_resumed_run_counts_steps_as_its_view_does(server, stock):
    server.script = three_steps
    agent = Agent(model=server.model(), tools=[stock])
    resumed = await agent.run(after=(await agent.run("Count.")).fork(1))
    assert resumed._repr_mimebundle_()["text/plain"].startswith("2. stock(shelf=2)")
    assert [m.content for m in resumed.fork(2).messages if m.role == "tool"] == ["10", "20"]
    assert [m.content for m in pickle.loads(pickle.dumps(resumed.fork(0))).messages] == ["Count."]


@pytest.mark.parametrize(
    ("step", "results", "message"),
    [(2, None, "from 0 to 1"), (-1, None, "from 0 to 1"), (1, {"stok": 0}, "It calls stock")],
)
async def test_mistakes(stock, step, results, message):
    scripted = ScriptedModel([call("stock", shelf=1), "Ten."])
    result = await Agent(model=scripted, tools=[stock]).run("Count.")
    with pytest.raises(WorkflowConfigurationError, match=message):
        result.fork(step, results)


async def test_a_chat_becomes_cases(stock):
    steps = [call("stock", shelf="x"), call("stock", shelf=1), "Ten.", "You are welcome."]
    agent = Agent(model=ScriptedModel(steps), tools=[stock])
    cases = (await agent.run("Thanks.", after=await agent.run("Count."))).cases()
    assert list(cases.question) == ["Count.", "Thanks."]
    assert list(cases.calls) == [[call("stock", shelf=1)], []]
    assert cases.after[0] is None
    assert (await agent.run("Thanks.", after=cases.after[1])).output == "You are welcome."


@pytest.mark.parametrize("limit", [200, 50_000])
async def test_a_replaced_result_is_cut_as_the_agent_cuts_a_real_one(limit):
    def notes():
        return "word " * 6000

    model = ScriptedModel([call("notes"), "Done."])
    real = await Agent(model=model, tools=[notes], max_result_chars=limit).run("Go")
    for result in (real, RunResult.from_json(real.to_json()), real.fork(1)):
        [made_up] = result.fork(1, results={"notes": notes()}).tool_results
        assert (made_up.seen, made_up.portion) == (
            real.tool_results[0].seen,
            real.tool_results[0].portion,
        )
