"""Budgets with models that think before they answer, and with writes to a prompt cache."""

from fractions import Fraction

import pytest

import cascade_nb
from cascade_nb import Agent, ScriptedModel, tool
from cascade_nb.core.messages import Reply, Usage
from tests.support.server import for_ever
from tests.support.services import PROFILES

THINKERS = [rules for rules in PROFILES if rules.default_effort]


@pytest.mark.parametrize("effort", [None, "high"])
@pytest.mark.parametrize("rules", THINKERS, ids=str)
async def test_a_thinking_model_that_meets_a_budget_answers(server, ping, rules, effort):
    server.script = for_ever()
    agent = Agent(model=server.hosted(rules, effort=effort), tools=[ping])
    for budget in ("0.02", "0.05", "0.1", "0.25"):
        before = server.bill
        with cascade_nb.run(budget=float(budget)):
            result = await agent.run("Go", max_steps=100)
        assert server.bill - before <= Fraction(budget)
        assert result.output == "What I have." or server.bill == before, result.reason
    assert result.iterations > 0


async def test_a_step_spent_on_thought_alone_is_followed_by_a_wrap_up(ping):
    def thinks_too_long(request):
        thought = Reply(finish="length", usage=Usage(50, request.max_tokens))
        return thought if request.may_call_tools else "In short: yes."

    model = ScriptedModel(thinks_too_long, price=(2, 10))
    with cascade_nb.run(budget=0.03) as session:
        result = await Agent(model=model, tools=[ping]).run("Go")
    assert (result.output, result.status) == ("In short: yes.", "budget")
    assert "still thinking" in result.reason and session.summary()["cost"] <= 0.03


@pytest.mark.parametrize("rules", [one for one in PROFILES if "claude" in one.name], ids=str)
async def test_the_budget_holds_when_all_input_is_written_to_the_cache(server, rules):
    server.script, server.bytes_per_token = for_ever("page", fill=True), 1
    server.cache.always_misses = True
    agent = Agent(model=server.hosted(rules), tools=[tool(name="page")(lambda: "x" * 15_000)])
    with cascade_nb.run(budget=1) as session:
        result = await agent.run("Read. " * 5000, max_steps=100)
    usage = [event.usage for event in result.events if isinstance(event, cascade_nb.events.Charged)]
    assert sum(one.cache_write_tokens for one in usage) > 0.6 * result.input_tokens
    assert (result.output, result.status) == ("What I have.", "budget")
    assert session.summary()["cost"] == float(server.bill) <= 1
