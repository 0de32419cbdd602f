"""Settings that change a bill, drawn at random, and the check that no budget is overspent."""

import string
from fractions import Fraction

import cascade_nb
from cascade_nb import Agent, CascadeError, ProviderConfigurationError
from tests.faults import cast, virtual
from tests.support.server import Say, Service

FREE = [{"top_p": 0.9}, {"seed": 1}, {"metadata": {"user_id": "ada-1h-12h"}}]
#: A budget must admit these, and hold.
PRICED = {
    "anthropic": [
        {"inference_geo": "us"},
        {"cache_control": {"type": "ephemeral", "ttl": "1h"}},
        {"inference_geo": "us", "cache_control": {"type": "ephemeral"}},
    ],
    "compatible": [{"cache_control": {"type": "ephemeral"}}],  # As for Claude behind LiteLLM.
    "openai": [{"prompt_cache_options": {"ttl": "12h"}}],
    "openrouter": [
        {"plugins": [{"id": "file-parser", "pdf": {"engine": engine}}]}
        for engine in ("mistral-ocr", "cloudflare-ai")
    ],
}
#: Without these, a budget refuses the model or the service refuses the request.
NEEDED = {
    "qwen3.6-plus": [{"enable_thinking": False}, {"thinking_budget": 3000}],
    "maker/with-a-fee": [{"provider": {"max_price": {"request": 0.018}}}],
}
UNBOUNDED = [
    {"conversation": "conv_1"},
    {"context_management": {"edits": [{"type": "compact_20260112"}]}},
    {"plugins": [{"id": "response-healing"}, {"id": "web"}]},
    {"reasoning": {"mode": "pro"}},
    {"web_search_options": {}},
    {"models": ["a/dearer-one"]},
    {"best_of": 5},
]


def admitted(rules, random):
    """An `extra_body` under which a budget can hold."""
    extra = random.choice([{}, {}, *FREE]) | random.choice([{}, *PRICED.get(rules.provider, ())])
    return extra | random.choice(NEEDED.get(rules.name, [{}]))


def any_settings(rules, random):
    """Also returns whether a budget must admit them."""
    extra, settings = admitted(rules, random), {}
    invented = "x" + "".join(random.choices(string.ascii_lowercase + "_", k=random.randint(2, 9)))
    match kind := random.randrange(10):
        case 0:
            extra |= random.choice(UNBOUNDED)
        case 1:
            extra[invented] = random.choice([True, 0, "on", {"a": 1}, []])
        case 2:
            extra["reasoning"] = {invented: True}
        case 3:
            settings["headers"] = {"anthropic-beta": f"pdfs-2024-09-25,paid-{invented}"}
        case 4:
            settings["name"] = f"{rules.name}:online"
        case 5:
            extra = {}
    return settings | {"extra_body": extra}, kind > 5


async def one_run_under_a_budget(random):
    """The server bills all that it may. Returns "refused" or "admitted"."""
    rules, budget = random.choice(virtual.PROFILES), round(random.uniform(0, 0.7) ** 3, 5)
    server = Service(lambda asked: Say("So.", [("large", {})] * asked.may_call, fill=True))
    server.bytes_per_token, server.cache.always_misses = 1, True
    settings, must_admit = any_settings(rules, random)
    name = settings.pop("name", rules.name)
    server.prices[name] = random.choice([(0.1, 0.4), (2, 10)])
    settings |= {"price": None} if rules.serves else {}
    model = server.model(rules.api, name, provider=rules.provider, **settings)
    agent = Agent(model=model, tools=[cast.large] * random.randrange(2))
    files = [cast.long_pdf()] if rules.provider == "openrouter" and random.random() < 0.5 else []
    virtual.service.set(server)
    cast.log.set(cast.Log(agent))
    outcome = "admitted"
    with cascade_nb.run(budget=budget) as session:
        try:
            await agent.run(["Go. " * random.choice([1, 2000]), *files], max_steps=3)
        except CascadeError as error:
            assert not must_admit, f"settings: {model.extra_body} failed with {error}"
            if isinstance(error, ProviderConfigurationError) and not server.refused:
                assert not server.asked, "settings: refused after a request was sent"
                outcome = "refused"
    assert server.bill <= Fraction(str(budget)), f"budget: the bill is over it, with {settings}"
    assert float(server.bill) <= session.summary()["cost"] + 1e-12, "budget: less is recorded"
    return outcome
