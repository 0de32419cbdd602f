"""Under a budget, a setting is free, priced at its worst, or refused before anything is sent."""

import pytest

import cascade_nb
from cascade_nb import Agent, ProviderConfigurationError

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
        await Agent(model=[server.model(name="first"), model]).run("Hi")
    assert not server.asked and f"free_settings=[{name!r}]" in str(caught.value)
    assert (await Agent(model=model).run("Hi")).status == "completed"
    with cascade_nb.run(budget=1):
        vouched = server.model(api, **settings, free_settings=[name])
        assert (await Agent(model=vouched).run("Hi")).status == "completed"
