"""Under a budget, a setting is free, priced at its worst, or refused before anything is sent."""

import json
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

import cascade_nb
from cascade_nb import Agent, ModelConfig, ProviderConfigurationError, events
from cascade_nb.models import prices
from cascade_nb.models.registry import provider_for
from cascade_nb.models.wire import http
from tests.faults import settings as drawn
from tests.faults import virtual
from tests.support.server import Raw, Say
from tests.support.services import rules_for

UNPRICED = [
    ("responses", {"extra_body": {"conversation": "conv_1"}}, "conversation"),
    ("responses", {"extra_body": {"reasoning": {"effort": "low", "mode": "pro"}}}, "reasoning"),
    ("messages", {"extra_body": {"context_management": {"edits": []}}}, "context_management"),
    ("messages", {"headers": {"Anthropic-Beta": "pdfs-2024-09-25, new-2027"}}, "new-2027"),
    ("chat", {"extra_body": {"plugins": [{"id": "web"}]}}, "plugins"),
    ("chat", {"extra_body": {"top_p": 0.5, "never_heard_of": 1}}, "never_heard_of"),
    ("chat", {"headers": {"X-Portkey-Config": "retries"}}, "x-portkey-config"),
    ("chat", {"name": "maker/model:online", "provider": "openrouter"}, ":online"),
]


@pytest.mark.parametrize(("api", "settings", "name"), UNPRICED)
async def test_a_setting_of_unknown_cost_is_refused_and_each_remedy_works(
    server, api, settings, name
):
    model = server.model(api, **settings)
    with cascade_nb.run(budget=1), pytest.raises(ProviderConfigurationError) as caught:
        await Agent(model=model).run("Hi")
    assert not server.asked and f"free_settings=[{name!r}]" in str(caught.value)
    assert (await Agent(model=model, replay=True).run("Hi")).status == "completed"
    with cascade_nb.run(budget=1):
        assert (await Agent(model=model, replay=True).run("Hi")).replayed
        vouched = server.model(api, **settings, free_settings=[name])
        assert (await Agent(model=vouched).run("Hi")).status == "completed"


async def test_a_cascade_is_refused_before_its_first_model_is_asked(server):
    models = [server.model(), server.model(name="next", extra_body={"best_of": 5})]
    with cascade_nb.run(budget=1), pytest.raises(ProviderConfigurationError, match="best_of"):
        await Agent(model=models).run("Hi")
    assert not server.asked


async def test_a_fee_that_a_budget_rules_out_names_the_setting_that_allows_it(server):
    model = server.hosted(rules_for("openrouter", "chat", "maker/with-a-fee"))
    with cascade_nb.run(budget=0.1):
        with pytest.raises(ProviderConfigurationError) as caught:
            await Agent(model=model).run("Hi")
        advised = json.loads(str(caught.value).partition("extra_body=")[2].rstrip("."))
        result = await Agent(model=replace(model, extra_body=advised)).run("Hi")
    assert result.total_cost == pytest.approx(float(server.bill)) and server.bill > 0.018


async def test_a_budget_that_is_too_small_for_groks_thinking_says_so(server):
    with cascade_nb.run(budget=1):
        result = await Agent(model=server.model(name="grok-4-0709")).run("Hi")
    assert "can think past its output limit, for up to $2.56." in result.reason


def runs_under_budgets(count, folder):
    with virtual.in_process(folder / "replay.sqlite"):
        runs = (drawn.one_run_under_a_budget(Random(seed)) for seed in range(count))
        return Counter(virtual.VirtualLoop().run(one) for one in runs)


def test_no_settings_overspend_a_budget(tmp_path):
    outcomes = runs_under_budgets(300, tmp_path)
    assert min(outcomes["admitted"], outcomes["refused"]) > 100


def without(name, value):
    real = prices.surcharges
    return lambda config: real(config)._replace(**{name: value})


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (prices, "unpriced_settings", lambda config: ()),
        (prices, "surcharges", without("factor", 1)),
        (prices, "surcharges", without("cache_write", 0)),
        (prices, "surcharges", without("extra_thinking", 0)),
        (http, "surcharges", without("per_pdf_page", 0)),
        (http.HttpProvider, "price_is_unconfirmed", False),
    ],
)
def test_that_property_fails_without_each_rule(tmp_path, monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match="budget: "):
        runs_under_budgets(3000, tmp_path)


@pytest.mark.parametrize(
    ("api", "extra"),
    [
        ("messages", {"context_management": {}}),
        ("messages", {"metadata": {"user_id": "1h"}, "cache_control": {"type": "ephemeral"}}),
        ("messages", {"inference_geo": "us", "cache_control": {"type": "ephemeral", "ttl": "1h"}}),
        ("responses", {"prompt_cache_options": {"ttl": "12h"}}),
    ],
)
async def test_the_cost_is_the_bill(server, api, extra):
    name = "gpt-6.2-sol" if api == "responses" else "test"
    result = await Agent(model=server.model(api, name, extra_body=extra)).run("Go on. " * 1000)
    assert result.total_cost == pytest.approx(float(server.bill))


@pytest.mark.parametrize("budget", [None, 0.02])
async def test_an_azure_deployment_is_priced_as_the_model_behind_it(server, budget):
    server.script, heard = lambda asked: Say("Hello.", fill=True), []
    model = server.hosted(rules_for("azure", "responses", "gpt-4.1-nano"))
    with cascade_nb.run(budget=budget):
        result = await Agent(model=model).run("Go", on_event=heard.append)
    assert result.total_cost == pytest.approx(float(server.bill))
    assert server.bill <= (budget or 1)
    assert [e.text for e in heard if isinstance(e, events.TextDelta)] == ["Hello."]
    assert [e.reply.served_as for e in heard if isinstance(e, events.Replied)] == ["gpt-4.1"]


@pytest.mark.parametrize(
    ("provider", "usage", "cost"),
    [
        ("openrouter", {"cost": 0.5}, 0.5),
        ("compatible", {"cost": 0.5}, 0.0021),  # Nothing says that it is in dollars.
        ("mistral", {"num_cached_tokens": 1000}, 0.0003),
    ],
)
async def test_other_words_in_a_usage(server, provider, usage, cost):
    usage = usage | {"prompt_tokens": 1000, "completion_tokens": 10}
    choice = {"message": {"content": "Hi."}, "finish_reason": "stop"}
    server.script = lambda asked: Raw(json.dumps({"choices": [choice], "usage": usage}))
    model = server.model(provider=provider, price=(2, 10, 0.2, 2))
    assert (await Agent(model=model).run("Hi")).total_cost == cost


@pytest.mark.parametrize(
    ("name", "provider", "usual", "regional"),
    [
        ("gpt-5.4", "openai", "api.openai.com", "eu.api.openai.com"),
        (
            "claude-opus-4-5@20251101",
            "anthropic",
            "aiplatform.googleapis.com",
            "europe-west1-aiplatform.googleapis.com",
        ),
    ],
)
def test_a_regional_address_costs_a_tenth_more(name, provider, usual, regional):
    model = ModelConfig(name, provider, f"https://{usual}/v1")
    there = replace(model, base_url=f"https://{regional}/v1")
    assert prices.price_of(there).worst(99, 99) == prices.price_of(model).worst(99, 99) * 11 // 10


@pytest.mark.parametrize(
    ("name", "provider", "remedy"),
    [
        ("perplexity/sonar-pro-search", "openrouter", "max_price"),
        ("openai/gpt-4o-search-preview", "openrouter", "Name another model"),
        ("groq/compound", "groq", "Name another model"),
        ("grok-99", "openrouter", "does not reason"),
        ("qwen3.6-plus", "vllm", "thinking_budget"),
    ],
)
def test_a_model_with_charges_of_its_own_is_refused(name, provider, remedy):
    assert remedy in provider_for(ModelConfig(name, provider, price=(1, 1))).budget_problem()


async def test_rows_read_the_rubric_that_they_share_from_openais_cache(server):
    agent = Agent(model=server.model("responses", "gpt-6.2-sol", price=(2, 10, 0.2, 2.5)))
    rows, rubric = [{"n": n} for n in range(12)], "A rule, with an example.\n" * 800
    for asker, prompt in (agent, rubric + "Row {n}"), (agent.replace(instructions=rubric), "{n}"):
        before = server.bill
        found = await asker.map(rows, prompt, concurrency=1)
        assert sum(found["cost"]) == pytest.approx(float(server.bill - before))
        for_input = sum(found["cost"]) - 12 * 1511 * 10 / 1e6
        assert for_input < 0.35 * 12 * len(rubric) / 4 * 2 / 1e6
