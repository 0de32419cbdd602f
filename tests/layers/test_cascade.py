import itertools
import math
from fractions import Fraction

import pydantic
import pytest

import cascade_nb
from cascade_nb import Agent, ProviderExecutionError, Reply, ScriptedModel, events
from tests.support.server import APIS, Say, calls, fail, for_ever, in_turn


@pytest.fixture
def tiers(server):
    server.prices = {"cheap": (0.1, 0.4), "strong": (2, 10)}

    def make(cheap, strong, apis=("chat", "chat"), **options):
        server.script = lambda asked: (cheap if asked.model == "cheap" else strong)(asked)
        models = [
            server.model(api, name, retries=0)
            for api, name in zip(apis, server.prices, strict=True)
        ]
        return Agent(model=models, **options)

    return make


def reasons(result):
    return [event.reason for event in result.events if isinstance(event, events.Escalated)]


@pytest.mark.parametrize(
    ("draft", "reason"),
    [
        (fail(500), "answered 500"),
        (Say(calls=[("ping", {}), ("nope", {})]), "Unknown tool"),
        (Say(calls=[("ping", {}), ("ping", {"x": 1})]), "Invalid arguments"),
        (Say(""), "empty"),
        (Say("Half", cut_off=True), "cut off"),
        (Say(calls=[("ping", {})], logprob=math.log(0.3)), "confidence, 0.30, is under 0.5"),
        (Say("Maybe."), "accept="),
    ],
)
async def test_each_check_escalates_and_the_draft_leaves_no_trace(
    server, tiers, ping, draft, reason
):
    options = {"min_confidence": 0.5, "accept": lambda draft: "Maybe" not in draft.content}
    agent = tiers(in_turn(draft), in_turn("Strong."), tools=[ping], **options)
    with cascade_nb.run() as session:
        result = await agent.run("Go")
    assert (result.output, result.model_used, ping.runs) == ("Strong.", "compatible/strong", 0)
    assert (result.cascaded, result.draft_accepted, len(result.messages)) == (True, False, 2)
    assert reason in reasons(result)[0] and reason in result._repr_mimebundle_()["text/html"]
    assert [one["reason"] for one in session.trace() if one["action"] == "switch_model"] == reasons(
        result
    )
    assert result.total_cost == float(server.bill)
    assert result.cost_saved < 0 or (result.cost_saved == 0 and reason == "answered 500")


async def test_a_refusal_escalates():
    models = [ScriptedModel([Reply("No.", finish="refusal")]), ScriptedModel(["Yes."])]
    assert (await Agent(model=models).run("Go")).output == "Yes."


async def test_a_repeated_failure_escalates(tiers):
    def breaks():
        raise ValueError

    result = await tiers(in_turn(calls("breaks")), in_turn("Strong."), tools=[breaks]).run("Go")
    assert result.iterations == 1 and "already failed" in reasons(result)[0]


async def test_invalid_output_escalates(tiers):
    class Answer(pydantic.BaseModel):
        n: int

    result = await tiers(in_turn("seven"), in_turn('{"n": 7}')).run("Go", output=Answer)
    assert result.output == Answer(n=7) and result.cascaded


async def test_an_accepted_draft_saves_the_difference(tiers):
    result = await tiers(in_turn(Say("Cheap.", usage=(100, 10))), None).run("Go")
    assert (result.draft_accepted, result.total_cost) == (True, 0.000014)
    assert result.cost_saved == pytest.approx(0.0003 - 0.000014)


async def test_the_last_models_error_is_raised(tiers):
    with pytest.raises(ProviderExecutionError, match="strong answered 500"):
        await tiers(in_turn(fail(500)), in_turn(fail(500))).run("Go")


@pytest.mark.parametrize("apis", list(itertools.permutations(APIS, 2)), ids="-".join)
async def test_tiers_on_different_protocols_share_a_history(server, tiers, ping, apis):
    cheap = in_turn(Say(calls=[("fn.ping:0", "ping", {})]), Say(""), calls("ping"), Say(""))
    result = await tiers(cheap, in_turn(calls("ping"), "Done."), apis, tools=[ping]).run("Go")
    assert [asked.model[0] for asked in server.asked] == list("ccsccs")
    assert (result.output, server.asked[-1].results) == ("Done.", ["pong"] * 3)


@pytest.mark.parametrize("budget", ["0.003", "0.02", "0.1"])
async def test_the_budget_holds_across_tiers_and_replays(server, tiers, ping, budget):
    agent = tiers(for_ever("nope"), for_ever(fill=True), tools=[ping], replay=True)
    for replayed in (False, True):
        with cascade_nb.run(budget=float(budget)):
            result = await agent.run("Go", max_steps=100)
        assert (result.status, result.model_used) == ("budget", "compatible/cheap")
        assert (result.output, result.replayed) == ("What I have.", replayed)
    assert server.bill <= Fraction(budget)


async def test_a_replay_does_not_ask_a_tier_that_had_failed(server, tiers):
    agent = tiers(in_turn(fail(503)), in_turn("Strong."), replay=True)
    await agent.run("Go")
    again = await agent.run("Go")
    assert (again.output, again.replayed, again.cascaded) == ("Strong.", True, True)
    assert (len(server.asked), again.cost_saved) == (2, 0)
