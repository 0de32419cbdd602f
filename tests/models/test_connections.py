"""Gateways: headers, keys that expire, the user's own client, Azure and private certificates."""

import itertools
import json
import ssl
import sys
import traceback
import types
from dataclasses import replace

import anthropic
import openai
import pytest
import trustme

import cascade_nb
from cascade_nb import Agent, ModelConfig, ProviderAccessError, ProviderConfigurationError
from cascade_nb.models.registry import provider_for
from tests.support.server import KEY, Raw, Server, call_then_echo, fail, for_ever, in_turn

SECRET = "gateway-secret-0123"


def everything_shown(error, *objects):
    partial = error.partial
    shown = [*traceback.format_exception(error), partial.events, partial._repr_mimebundle_()]
    return repr([shown, objects])


async def test_headers_are_sent_and_never_shown(server, api):
    server.script = in_turn("Hello.", fail(401, f"Unknown: {SECRET} and token-4567"))
    headers = {"x-gateway": SECRET, "authorization": "Bearer token-4567"}
    agent = Agent(model=server.model(api, headers=headers))
    await agent.run("Hi")
    assert headers.items() <= server.asked[0].headers.items()
    with pytest.raises(ProviderAccessError, match="and headers=") as caught:
        await agent.run("Hi")
    shown = everything_shown(caught.value, agent)
    assert SECRET not in shown and "token-4567" not in shown


async def test_a_key_is_sent_as_the_sdk_itself_would_send_it(server, api):
    await Agent(model=server.model(api, api_key=KEY)).run("Hi")
    client = anthropic.Anthropic if api == "messages" else openai.OpenAI
    expected = {name.lower(): value for name, value in client(api_key=KEY).auth_headers.items()}
    sent = server.asked[0].headers
    assert {name: sent[name] for name in ("authorization", "x-api-key") if name in sent} == expected


async def test_a_header_can_stand_in_for_the_key(server, api):
    await Agent(model=server.model(api, api_key=None, headers={"X-User": "ada"})).run("Hi")
    assert server.asked[0].headers["x-user"] == "ada"
    assert "authorization" not in server.asked[0].headers


async def test_secrets_are_in_neither_the_store_nor_its_keys(server, api, tmp_path):
    def ask(secret):
        url = f"{server.model(api).base_url}?api-key={secret}"
        model = server.model(api, base_url=url, headers={"X-Key": secret}, api_key=lambda: secret)
        return Agent(model=model, replay=tmp_path / "store.sqlite").run("Hi")

    await ask(SECRET)
    assert (await ask("another-secret")).replayed
    assert SECRET.encode() not in b"".join(path.read_bytes() for path in tmp_path.glob("store.*"))


def test_what_changes_a_reply_changes_the_identity(server):
    plain = server.model()
    variants = [replace(plain, base_url=f"{plain.base_url}?deployment={n}") for n in "ab"]
    variants += [plain, *(replace(plain, effort=e, max_tokens=4096) for e in ("none", "low"))]
    assert len({provider_for(model).identity for model in variants}) == 5


@pytest.mark.parametrize("is_async", [True, False])
async def test_a_key_function_is_called_for_each_request(server, api, ping, is_async):
    tokens = (f"token-{n}" for n in itertools.count())

    async def fetch():
        return next(tokens)

    server.script = call_then_echo("ping")
    model = server.model(api, api_key=fetch if is_async else lambda: next(tokens))
    await Agent(model=model, tools=[ping]).run("Go")
    sent = [asked.headers["authorization"] for asked in server.asked]
    assert sent == ["Bearer token-0", "Bearer token-1"]


@pytest.mark.parametrize(
    ("function", "message"), [(lambda: 1 / 0, "raised ZeroDivisionError"), (dict, "not a dict")]
)
async def test_a_key_function_that_fails_costs_nothing(server, function, message):
    with cascade_nb.run(budget=1), pytest.raises(ProviderAccessError, match=message) as caught:
        await Agent(model=server.model(api_key=function)).run("Hi")
    assert (server.asked, caught.value.partial.total_cost) == ([], 0)


async def test_a_named_key_is_read_afresh(server, monkeypatch):
    def rotate() -> str:
        monkeypatch.setenv("MY_KEY", "second")
        return "done"

    monkeypatch.setenv("MY_KEY", "first")
    server.script = call_then_echo("rotate")
    await Agent(
        model=server.model("messages", api_key=None, api_key_name="MY_KEY"), tools=[rotate]
    ).run("Go")
    sent = [asked.headers["authorization"] for asked in server.asked]
    assert sent == ["Bearer first", "Bearer second"]


async def test_a_key_from_colabs_secrets(server, monkeypatch, ping):
    saved, asked_for = {}, []
    userdata = types.SimpleNamespace(get=lambda name: asked_for.append(name) or saved[name])
    monkeypatch.setitem(sys.modules, "google.colab", types.ModuleType("google.colab"))
    monkeypatch.setitem(sys.modules, "google.colab.userdata", userdata)
    server.script = call_then_echo("ping")
    agent = Agent(model=server.model("responses", api_key=None), tools=[ping])
    with pytest.raises(ProviderConfigurationError, match="Set OPENAI_API_KEY in Colab's Secrets"):
        await agent.run("Go")
    saved["OPENAI_API_KEY"] = "from-colab"
    await agent.run("Go")
    assert server.asked[1].headers["authorization"] == "Bearer from-colab"
    assert asked_for == ["OPENAI_API_KEY"] * 2  # Once for each run, not for each request.


@pytest.mark.parametrize("ending", ["", "/", "/openai", "/openai/v1/"])
async def test_azure_from_its_variables(server, tmp_path, monkeypatch, ending):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT", raising=False)
    with pytest.raises(ProviderConfigurationError, match="Set AZURE_OPENAI_ENDPOINT"):
        await Agent(model="azure/ours").run("Hi")
    (tmp_path / ".env").write_text(
        f"AZURE_OPENAI_ENDPOINT={server.url}{ending}\nAZURE_OPENAI_API_KEY={KEY}"
    )
    await Agent(model="azure/ours").run("Hi")
    (asked,) = server.asked
    assert (asked.path, asked.model) == ("/openai/v1/responses", "ours")
    assert asked.headers["authorization"] == f"Bearer {KEY}"


def azure_by_token(url):
    return openai.AsyncAzureOpenAI(azure_endpoint=url, api_version="1", azure_ad_token=KEY)


def azure(url):
    return openai.AsyncAzureOpenAI(
        azure_endpoint=url, api_version="2025-04-01-preview", api_key=KEY
    )


def bedrock(url):
    keys = {"aws_access_key": "AKIAFAKE", "aws_secret_key": "fake", "aws_session_token": KEY}
    return anthropic.AsyncAnthropicBedrock(base_url=url, aws_region="us-east-1", **keys)


def vertex(url):
    return anthropic.AsyncAnthropicVertex(
        base_url=url, region="eu", project_id="p", access_token=KEY
    )


CLIENTS = [
    (azure, "azure", "gpt-5-mini", "/openai/responses?api-version=2025-04-01-preview"),
    (
        azure_by_token,
        "compatible",
        "ours",
        "/openai/deployments/ours/chat/completions?api-version=",
    ),
    (
        bedrock,
        "anthropic",
        "us.anthropic.claude-sonnet-5-5",
        "/model/us.anthropic.claude-sonnet-5-5/invoke",
    ),
    (
        vertex,
        "anthropic",
        "claude-haiku-4-5@20251001",
        "/projects/p/locations/eu/publishers/anthropic/",
    ),
]
each_client = pytest.mark.parametrize(("make", "provider", "name", "path"), CLIENTS)


@each_client
@pytest.mark.parametrize("stream", [True, False])
async def test_budgets_and_replay_hold_for_the_users_client(
    server, ping, make, provider, name, path, stream
):
    server.script, server.bytes_per_token = for_ever(fill=True), 1

    async def ask():
        model = ModelConfig(name, provider, client=make(server.url), price=(2, 10), stream=stream)
        with cascade_nb.run(budget=0.15):
            return await Agent(model=model, tools=[ping], replay=True).run("Go", max_steps=99)

    result = await ask()
    assert (result.status, result.output) == ("budget", "What I have.")
    assert result.total_cost == pytest.approx(float(server.bill)) and 0.05 < server.bill <= 0.15
    assert server.asked[0].path.startswith(path) and KEY in str(server.asked[0].headers)
    assert (await ask()).replayed


@each_client
async def test_the_users_client_neither_retries_nor_shows_its_key(
    server, make, provider, name, path
):
    server.script = in_turn(fail(500, f"Bad {KEY}"))
    model = ModelConfig(name, provider, client=make(server.url), retries=0)
    with pytest.raises(cascade_nb.ProviderExecutionError, match="500: Bad") as caught:
        await Agent(model=model).run("Hi")
    assert len(server.asked) == 1 and KEY not in everything_shown(caught.value, model)


async def test_one_client_serves_await_and_run_sync(server):
    model = ModelConfig(
        "ours", "compatible", client=azure(server.url), timeout_seconds=20, retries=0
    )
    agent = Agent(model=model)
    results = [await agent.run("Hi"), agent.run_sync("Hi"), await agent.run("Hi")]
    assert [result.output for result in results] == ["Hello."] * 3


async def test_a_client_that_finds_no_credentials(server):
    def no_token():
        raise RuntimeError("Please log in")

    client = openai.AsyncAzureOpenAI(
        azure_endpoint=server.url, api_version="1", azure_ad_token_provider=no_token
    )
    with pytest.raises(ProviderAccessError, match="sent nothing.*Please log in") as caught:
        await Agent(model=ModelConfig("ours", "azure", client=client, price=(2, 10))).run("Hi")
    assert caught.value.partial.total_cost == 0


def test_a_client_of_the_wrong_kind(server):
    settings = {"base_url": server.url, "api_key": KEY}
    for provider, client in [
        ("openai", openai.OpenAI(**settings)),
        ("anthropic", azure(server.url)),
    ]:
        with pytest.raises(ProviderConfigurationError, match="takes an async client"):
            ModelConfig("m", provider, client=client)
    with pytest.raises(ProviderConfigurationError, match="leave out base_url"):
        ModelConfig("m", "azure", client=azure(server.url), **settings)


async def test_a_redirect_is_not_followed(server):
    server.script = in_turn(
        Raw(json.dumps({}), 307, {"location": f"{server.url}/v1/chat/completions"})
    )
    for model in (server.model(), ModelConfig("m", "compatible", client=azure(server.url))):
        with pytest.raises(cascade_nb.ProviderExecutionError, match="307"):
            await Agent(model=model).run("Hi")
    assert len(server.asked) == 2


async def test_a_private_certificate(api, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with Server(tls=tls) as server:
        model = server.model(api)
        agent = Agent(model=replace(model, base_url=model.base_url.replace("http:", "https:")))
        with pytest.raises(
            ProviderAccessError, match="not trusted: unable to get.*SSL_CERT_FILE"
        ) as caught:
            await agent.run("Hi")
        assert (
            sum(type(event).__name__ == "RequestSent" for event in caught.value.partial.events) == 1
        )
        monkeypatch.setenv("SSL_CERT_FILE", str(path := tmp_path / "ours.pem"))
        with pytest.raises(ProviderAccessError, match="ours.pem, which cannot be read"):
            await agent.run("Hi")
        authority.cert_pem.write_to_path(path)
        assert (await agent.run("Hi")).output == "Hello."
