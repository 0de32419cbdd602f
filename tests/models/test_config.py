import numpy as np
import pytest
from genai_prices import Usage as Listed
from genai_prices import calc_price

from cascade_nb import Agent, ModelConfig, ProviderConfigurationError, Usage
from cascade_nb.core.money import to_dollars
from cascade_nb.models.config import parse_model
from cascade_nb.models.prices import price_of


@pytest.mark.parametrize(
    ("text", "provider", "name"),
    [
        ("openai/gpt-5", "openai", "gpt-5"),
        ("anthropic:claude-haiku-4-5", "anthropic", "claude-haiku-4-5"),
        ("ollama/qwen3:4b", "ollama", "qwen3:4b"),
        ("openrouter:meta-llama/llama-3:free", "openrouter", "meta-llama/llama-3:free"),
        ("local", "local", ""),
    ],
)
def test_model_strings(text, provider, name):
    assert parse_model(text) == ModelConfig(name, provider)


def test_a_key_alone_never_chooses_a_paid_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-lying-around")
    assert parse_model("default").provider == "local"
    monkeypatch.setenv("CASCADE_MODEL", "groq/x")
    assert parse_model("default").provider == "groq"


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("gpt-5", "Write provider/name"),
        ("opnai/gpt-5", "Did you mean 'openai'"),
        ("openai", "has no name"),
        ("compatible/x", "base_url"),
        (42, "not a model"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(ProviderConfigurationError, match=message):
        Agent(model=model)


@pytest.mark.parametrize(
    "settings",
    [
        {"price": (-1, 2)},
        {"price": (float("nan"), 2)},
        {"price": 3},
        {"max_tokens": 0},
        {"retries": -1},
        {"temperature": "hot"},
        {"timeout_seconds": 0},
        {"base_url": "localhost:8000"},
        {"extra_body": {"max_tokens": 10**6}},
        {"extra_body": {"n": 5}},
        {"api_key_name": "sk-a-real-key"},
        {"api_key": b"sk-a-real-key"},
        {"headers": {"X-Key": "sk-a-real-key\nHost: x"}},
        {"headers": ["sk-a-real-key"]},
        {"effort": "max"},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ProviderConfigurationError, match=next(iter(settings))) as caught:
        ModelConfig("m", "groq", **settings)
    assert "sk-a-real-key" not in str(caught.value)


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "openai/gpt-5.4", "openai/gpt-5"])
@pytest.mark.parametrize(
    "usage",
    [Usage(1000, 50), Usage(9000, 50, 8000), Usage(200_000, 9), Usage(300_000, 9, 100, 5000)],
)
def test_prices_agree_with_the_catalogue(model, usage):
    config = parse_model(model)
    listed = calc_price(Listed(**usage._asdict()), config.name, provider_id=config.provider)
    price = price_of(config)
    assert to_dollars(price.cost(usage)) == float(listed.total_price)
    assert price.worst(*usage[:2]) >= price.cost(usage)


def test_the_bound_is_priced_at_the_cache_write_rate():
    price = price_of(parse_model("anthropic/claude-sonnet-4-5"))
    assert price.worst(1000, 0) == price.cost(Usage(1000, 0, 0, 1000)) > price.cost(Usage(1000, 0))


def test_free_and_unknown_prices():
    assert price_of(parse_model("ollama/qwen3")).free
    assert price_of(parse_model("openai/a-model-of-next-year")) is None
    assert price_of(parse_model("vllm/gpt-5")) is None


async def test_a_temperature_from_numpy_is_sent(server):
    await Agent(model=server.model(temperature=np.float32(0.5)), replay=True).run("Hi")
    assert server.asked[0].body["temperature"] == 0.5
