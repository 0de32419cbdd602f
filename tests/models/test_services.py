"""The errors, bills and habits of particular services."""

import json
from dataclasses import replace

import pytest
from PIL import Image

import cascade_nb
from cascade_nb import (
    Agent,
    ContextWindowError,
    File,
    ModelConfig,
    ProviderAccessError,
    ProviderExecutionError,
    events,
)
from cascade_nb.models.config import parse_model
from cascade_nb.models.prices import price_of
from cascade_nb.models.registry import provider_for
from cascade_nb.models.wire.schemas import inlined, with_plain_root
from tests.support.protocols import as_sse
from tests.support.server import Raw, Say, calls, fail, in_turn
from tests.support.services import PROFILES


def refusal(status, **error):
    return Raw(json.dumps({"error": error}), status)


def notices(result):
    return " ".join(event.text for event in result.events if isinstance(event, events.Notice))


def google(status, message, *details):
    return Raw(
        json.dumps([{"error": {"code": status, "message": message, "details": details}}]), status
    )


DAILY = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}]}


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (google(400, "Please pass a valid key", {"reason": "API_KEY_INVALID"}), "Check the key"),
        (google(429, "Quota exceeded", DAILY, {"retryDelay": "3s"}), "day's quota"),
        (refusal(429, code="project_spend_limit_exceeded"), "spending limit"),
        (refusal(429, details={"error_code": "enforced_spend_limit_reached"}), "spending limit"),
        (
            refusal(400, message="You have reached your specified API usage limits."),
            "spending limit",
        ),
        (refusal(429, code="insufficient_quota"), "Add credit"),
    ],
)
async def test_an_accounts_error_is_final(server, api, reply, remedy):
    server.script = in_turn(reply)
    with pytest.raises(ProviderAccessError, match=remedy):
        await Agent(model=server.model(api)).run("Hi")
    assert len(server.asked) == 1


async def test_geminis_wait_is_in_the_body(server):
    server.script = in_turn(google(429, "Slow down", {"retryDelay": "37.5s"}))
    with pytest.raises(ProviderExecutionError) as caught:
        await Agent(model=server.model(provider="gemini", retries=0)).run("Hi")
    assert (caught.value.retryable, caught.value.retry_after) == (True, 37.5)


@pytest.mark.parametrize("code", ["invalid_prompt", "bio_policy", "image_too_large"])
async def test_a_response_that_failed_for_good_is_not_retried(server, code):
    failed = {"status": "failed", "error": {"code": code, "message": "No"}}
    server.script = in_turn(Raw(as_sse({"type": "response.failed", "response": failed})))
    with pytest.raises(ProviderExecutionError, match="400: No. Change the request"):
        await Agent(model=server.model("responses")).run("Hi")
    assert len(server.asked) == 1


@pytest.mark.parametrize("reason", ["refusal", "schema_enforcement_failed"])
async def test_the_calls_of_a_void_reply_never_run(server, ping, reason):
    use = {"type": "tool_use", "id": "c1", "name": "ping", "input": {}}
    server.script = in_turn(Raw(json.dumps({"content": [use], "stop_reason": reason})), "3")
    result = await Agent(model=server.model("messages"), tools=[ping]).run("Go", output=int)
    assert (ping.runs, result.output) == (0, None if reason == "refusal" else 3)


async def test_deepseeks_cut_reply_is_asked_again(server):
    cut = {"message": {"content": "Half"}, "finish_reason": "insufficient_system_resource"}
    server.script = in_turn(Raw(json.dumps({"choices": [cut]})), "Whole.")
    assert (await Agent(model=server.model(provider="deepseek")).run("Hi")).output == "Whole."


@pytest.mark.parametrize("in_stream", [True, False])
@pytest.mark.parametrize(
    "written", ['{"name": "add", "arguments": {"a": 1}}', '<function=add{"a": 1']
)
async def test_a_call_that_groq_refused_goes_back_to_the_model(server, in_stream, written):
    def add(a: int, b: int) -> int:
        return a + b

    error = {
        "code": "tool_use_failed",
        "type": "invalid_request_error",
        "failed_generation": written,
    }
    bad = Raw(as_sse({"error": error})) if in_stream else refusal(400, **error)
    server.script = in_turn(bad, calls("add", a=1, b=2), "Three.")
    result = await Agent(model=server.model(provider="groq"), tools=[add]).run("1 + 2?")
    assert [one.state for one in result.tool_results] == ["invalid", "ok"]
    assert result.total_cost > float(server.bill)  # The refused call may have been billed.


async def test_groqs_limit_a_minute_counts_the_output_limit(server):
    def script(asked):
        if (wanted := asked.size // 4 + asked.max_tokens) <= 6000:
            return "Hello."
        said = f"Request too large on tokens per minute (TPM): Limit 6000, Requested {wanted}"
        return refusal(413, message=said, code="rate_limit_exceeded")

    server.script = script
    agent = Agent(model=server.model(provider="groq"))
    assert (await agent.run("word " * 2000)).output == "Hello."
    with pytest.raises(ProviderExecutionError, match="limit on tokens a minute") as caught:
        await agent.run("word " * 6000)
    assert "window" not in str(caught.value)


@pytest.mark.parametrize(
    ("bill", "cost"),
    [
        ({"cost": 0.0123, "is_byok": False}, 0.0123),
        (
            {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
            0.021,
        ),
        ({"cost": 0, "is_byok": True}, 0.0003),
    ],
)
async def test_openrouters_own_bill(server, bill, cost):
    usage = {"prompt_tokens": 100, "completion_tokens": 10} | bill
    server.script = in_turn(
        Raw(json.dumps({"choices": [{"message": {"content": "Hi"}}], "usage": usage}))
    )
    assert (await Agent(model=server.model(provider="openrouter")).run("Hi")).total_cost == cost


async def test_under_a_budget_openrouter_may_not_choose_a_dearer_host(server):
    agent = Agent(model=server.model(provider="openrouter"))
    await agent.run("Hi")
    with cascade_nb.run(budget=1):
        await agent.run("Hi")
    sent = [asked.body.get("provider") for asked in server.asked]
    assert sent == [None, {"max_price": {"prompt": 2, "completion": 10, "request": 0}}]


async def test_openrouter_keeps_the_cause_in_its_metadata(server):
    raw = json.dumps({"error": {"message": "prompt is too long: 9000 tokens > 4000 maximum"}})
    server.script = in_turn(refusal(400, message="Provider returned error", metadata={"raw": raw}))
    with pytest.raises(ContextWindowError, match="Provider returned error: prompt is too long"):
        await Agent(model=server.model(provider="openrouter")).run("Hi")


@pytest.mark.parametrize("rules", [rules for rules in PROFILES if rules.is_alias], ids=str)
async def test_what_a_refusal_teaches_is_remembered(server, rules):
    model = server.hosted(rules, retries=0, base_url=f"{server.url}/{id(server)}/v1")
    results = [await Agent(model=model).run("Hi") for _ in range(2)]
    assert len(server.refused) == 1
    assert sum(result.total_cost for result in results) == pytest.approx(float(server.bill))


async def test_the_servers_name_for_the_model(server, api):
    result = await Agent(model=server.model(api)).run("Hi")
    (reply,) = (event.reply for event in result.events if isinstance(event, events.Replied))
    assert reply.served_as == "test-2026-01-01"


async def test_a_history_too_long_for_ollama_is_shortened_by_us(server):
    def page() -> str:
        return "word " * 1000

    server.ollama.window = 4096
    server.script = lambda asked: calls("page") if len(asked.results) < 4 else "Read."
    result = await Agent(model=server.model(provider="ollama"), tools=[page]).run("Read")
    assert result.output == "Read." and "Shortened the oldest" in notices(result)
    with pytest.raises(ContextWindowError, match="4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
        await Agent(model=server.model(provider="ollama")).run("word " * 9000)


async def test_ollama_is_asked_first_only_where_the_prompt_may_not_fit(server):
    server.ollama.window = 4096
    agent = Agent(model=server.model(provider="ollama"))
    for _ in range(3):
        await agent.run("Hi")
    assert server.ollama.trials == 1  # To load the model, since only then is its window known.
    server.script = in_turn(Say("Long.", usage=(3000, 2000)))
    assert "outgrew Ollama's window" in notices(await agent.run("Hi"))


async def test_an_image_that_ollama_would_drop_is_refused(server):
    server.ollama.capabilities = ("completion",)
    with pytest.raises(ProviderAccessError, match="cannot see"):
        await Agent(model=server.model(provider="ollama")).run([File(Image.new("L", (9, 9))), "?"])
    assert server.asked == []


async def test_an_ollama_that_cannot_be_asked_is_a_warning(server):
    server.ollama.answer = lambda path, body: (404, {"error": "not found"})
    assert "cannot be noticed" in notices(
        await Agent(model=server.model(provider="ollama")).run("Hi")
    )


def test_a_services_rules_follow_its_address():
    model = ModelConfig("m", "compatible", base_url="https://api.deepseek.com/v1")
    assert model.profile == ModelConfig("m", "deepseek").profile
    assert replace(model, base_url="https://notdeepseek.com").profile != model.profile


@pytest.mark.parametrize(
    ("given", "listed"),
    [
        ("gemini/models/gemini-2.5-flash", "gemini/gemini-2.5-flash"),
        ("openrouter/openai/gpt-4o:nitro", "openrouter/openai/gpt-4o"),
        ("anthropic/claude-haiku-4-5@20251001", "gemini/claude-haiku-4-5"),
        ("azure/gpt-5-mini", "openai/gpt-5-mini"),
    ],
)
def test_other_spellings_of_a_listed_name(given, listed):
    assert price_of(parse_model(given)) == price_of(parse_model(listed)) is not None


def test_fast_mode_has_its_own_price_or_none():
    usual = parse_model("anthropic/claude-fable-5-2")
    fast = replace(usual, extra_body={"speed": "fast"})
    assert price_of(fast).worst(1000, 1000) == 2 * price_of(usual).worst(1000, 1000)
    assert price_of(replace(fast, name="claude-haiku-4-5")) is None


async def test_a_version_newer_than_the_list_is_priced_as_its_dearest_relative(server):
    model = server.model("messages", "claude-sonnet-9-9", price=None, effort="none")
    with cascade_nb.run(budget=0.5):
        result = await Agent(model=model).run("Hi")
    assert result.status == "completed" and "not in the price list" in notices(result)
    assert provider_for(model).caption == "price assumed"
    for name in ("claude-sonnet-4-5", "claude-sonnet-5-5"):
        assert price_of(model).worst(999, 99) >= price_of(replace(model, name=name)).worst(999, 99)


def test_effort_lifts_only_the_default_limit():
    model = parse_model("openai/gpt-5-mini")
    assert (model.max_tokens, replace(model, effort="high").max_tokens) == (4096, 32000)
    assert replace(model, effort="high", max_tokens=4096).max_tokens == 4096
    assert replace(replace(model, effort="high"), effort=None) == model
    assert parse_model("openai/gpt-4o", effort="high").max_tokens == 4096


def test_a_root_with_choices_keeps_every_property():
    choices = [
        {
            "properties": {"kind": {"const": kind}, name: {"type": "string"}},
            "required": ["kind", name],
        }
        for kind, name in [("a", "x"), ("b", "y")]
    ]
    plain = with_plain_root(
        {"$defs": {"A": choices[0]}, "anyOf": [{"$ref": "#/$defs/A"}, choices[1]]}
    )
    assert plain["properties"]["kind"] == {"anyOf": [{"const": "a"}, {"const": "b"}]}
    assert (list(plain["properties"]), plain["required"]) == (["kind", "x", "y"], ["kind"])


def test_references_that_fan_out_are_left_as_they_are():
    def pair(n):
        return {"properties": dict.fromkeys("ab", {"$ref": f"#/$defs/{n + 1}"})}

    schema = pair(-1) | {"$defs": {str(n): pair(n) for n in range(60)}}
    assert inlined(schema) == schema


async def test_an_alias_that_refuses_a_temperature_is_asked_without_it_and_says_so(server):
    said = "Unsupported parameter: 'temperature' is not supported with this model."
    server.script = lambda asked: fail(400, said) if "temperature" in asked.body else "Hello."
    with pytest.warns(RuntimeWarning, match="takes no temperature"):
        result = await Agent(model=server.model(name="strict-alias", temperature=0.2)).run("Hi")
    assert result.output == "Hello."
