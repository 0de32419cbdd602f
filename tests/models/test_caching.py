"""Prompt caching, against a server that bills it by Anthropic's rules."""

import pytest
from PIL import Image

import cascade_nb
from cascade_nb import Agent, File, events
from tests.support.server import Say, calls
from tests.support.services import PROFILES

CACHING = [rules for rules in PROFILES if rules.name.endswith(("sonnet-5-5", "sonnet-5.5"))]
pytestmark = pytest.mark.parametrize("rules", CACHING, ids=str)
CODEBOOK = "A rule of the codebook, with an example.\n" * 300


def page(number: int) -> str:
    return f"Row {number} of a table, with its figures.\n" * 160


def ten_steps(asked):
    done = len(asked.results)
    return calls("page", number=done) if done < 10 and asked.may_call else "Read."


def uncached(server, output):
    return (
        sum(asked.size // 4 + asked.file_tokens for asked in server.asked) * 2 + output * 10
    ) / 1e6


@pytest.mark.parametrize("max_steps", [10, 11], ids=["wrap-up", "answer"])
async def test_ten_steps_cost_under_half(server, rules, max_steps):
    server.script = ten_steps
    agent = Agent(model=server.hosted(rules, effort="low"), tools=[page], instructions="Read all.")
    result = await agent.run("Read the ten pages.", max_steps=max_steps)
    charges = [event for event in result.events if isinstance(event, events.Charged)]
    without = uncached(server, sum(charge.usage.output_tokens for charge in charges))
    assert result.total_cost == pytest.approx(float(server.bill))
    assert result.total_cost < without * (0.5 if max_steps == 11 else 0.6)
    saved = sum(charge.cache_saved for charge in charges) / 1e12
    assert saved == pytest.approx(without - result.total_cost)


@pytest.mark.parametrize("budget", [0.06, 0.1, 0.3])
async def test_the_budget_holds_when_every_write_is_wasted(server, rules, budget):
    server.bytes_per_token, server.cache.always_misses = 1, True
    server.script = lambda asked: Say(calls=[("page", {"number": 1})] * asked.may_call, fill=True)
    with cascade_nb.run(budget=budget):
        agent = Agent(model=server.hosted(rules), tools=[page], instructions=CODEBOOK[:2000])
        result = await agent.run("Read", max_steps=99)
    assert result.status == "budget" and 0 < server.bill <= budget
    assert not any("billed" in getattr(event, "text", "") for event in result.events)


async def test_one_question_writes_nothing(server, rules):
    await Agent(model=server.hosted(rules), instructions=CODEBOOK).run(CODEBOOK)
    assert "cache_control" not in str(server.asked[0].body)


@pytest.mark.parametrize("where", ["instructions", "prompt", "image"])
async def test_a_batch_reads_what_its_rows_share(server, rules, where):
    server.script = lambda asked: Say("Good.")
    model = server.hosted(rules, effort="none")
    agent = Agent(model=model, instructions=CODEBOOK if where == "instructions" else None)
    opening = {"instructions": "", "prompt": CODEBOOK, "image": File(Image.new("L", (1000, 1000)))}
    rows = [{"text": f"Review number {n}"} for n in range(12)]
    variables = {"opening": opening[where]}
    found = await agent.map(rows, "{opening}Label: {text}", concurrency=1, variables=variables)
    assert sum(found["cost"]) == pytest.approx(float(server.bill))
    thought = 400 * bool(server.asked[0].effort)
    assert float(server.bill) - 12 * (11 + thought) / 1e5 < uncached(server, 0) * 0.35
    assert server.asked[-1].prompt.endswith("Label: Review number 11")
    assert where != "prompt" or server.asked[-1].prompt.startswith(CODEBOOK)
