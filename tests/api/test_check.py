import pytest

from cascade_nb import Agent
from cascade_nb.api.check import check
from tests.support.server import calls, fail, in_turn
from tests.support.services import PROFILES


def capable(asked):
    if asked.may_call and not asked.results:
        return calls("get_temperature", city="Oslo")
    if asked.files:
        return "Green" if asked.files[0].image.getpixel((0, 0))[1] > 100 else "Red"
    return '{"city": "Lima", "degrees": 31}' if "JSON" in asked.system else "17 in Oslo."


@pytest.mark.parametrize("rules", PROFILES, ids=str)
async def test_each_service_passes_within_five_cents(server, rules):
    server.script = capable
    result = await check(Agent(model=server.hosted(rules, price=(1, 5))))
    assert [row.passed for row in result.rows] == [True] * 4 + [True if rules.image else None], (
        result
    )
    assert 0 < result.cost <= 0.05


async def test_it_never_replays(server):
    server.script = capable
    agent = Agent(model=server.model(), replay=True)
    costs = [(await check(agent)).cost for _ in range(2)]
    assert sum(costs) == pytest.approx(float(server.bill)) and costs[1] > 0


async def test_wrong_answers_fail_and_stay_text(server):
    server.script = in_turn("<b>No idea</b>")
    result = await check(Agent(model=server.model()))
    assert [row.passed for row in result.rows] == [False] * 5 and not result.passed
    shown = result._repr_mimebundle_()
    assert "It called no tool, and said: <b>No idea</b>" in shown["text/plain"]
    assert "<b>" not in shown["text/html"] and "0 of 5 checks passed" in shown["text/html"]


async def test_a_refused_key_is_tried_once_and_the_next_model_is_checked(server):
    server.script = lambda asked: fail(401) if asked.model == "locked" else capable(asked)
    result = await check(Agent(model=[server.model(name="locked"), server.model()]))
    assert [row.passed for row in result.rows] == [False, *[None] * 4, *[True] * 5]
    assert result.rows[0].check == "compatible/locked: tool loop"
    assert "Check the key" in result.rows[0].why_not


async def test_a_model_too_dear_for_the_budget(server):
    server.script, server.prices["test"] = capable, (100, 500)
    result = await check(Agent(model=server.model()))
    assert [row.passed for row in result.rows] == [None] * 5 and server.bill == 0
    assert "--budget" in result.rows[0].why_not
