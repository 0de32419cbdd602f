"""The value of a secret is in nothing that is sent, shown or stored, and other data is intact."""

import base64
import json
import os
import random
import string
import traceback
from pathlib import Path
from urllib.parse import quote, quote_plus, urlencode

import httpx
import pandas as pd
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import cascade_nb
from cascade_nb import Agent, tool
from cascade_nb.core.secrets import HIDDEN, hide_secrets, hide_secrets_in, json_without_secrets
from cascade_nb.notebook.magic.replay_command import replay_command
from tests.support.kernel import Kernel
from tests.support.server import Say, call_then_echo

ALPHABETS = [
    "0123456789abcdef",
    string.ascii_letters + string.digits,
    string.ascii_letters + string.digits + "+/",
    string.ascii_letters + string.digits + "-_",
]


def random_key(rng):
    return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(32, 64)))


def pieces(secret, size=20):
    """A text that has one of these gives away too much, whether or not it is escaped."""
    forms = secret, quote(secret, safe=""), quote(secret)
    return {form[start : start + size] for form in forms for start in range(len(form) - size + 1)}


def refused(key):
    request = httpx.Request("GET", "http://127.0.0.1/v1", params={"api_key": key})
    httpx.Response(401, request=request).raise_for_status()


WAYS = [
    refused,
    lambda key: key,
    lambda key: {"headers": {"authorization": f"Bearer {key}"}, key: 1},
    lambda key: pd.DataFrame({"url": [f"https://example.org/?{urlencode({'k': key})}"]}),
    lambda key: f"{key} " * 40,  # It is cut in the middle of one.
    lambda key: [key] * 40,
    lambda key: {}[key],
    lambda key: key.encode(),
    lambda key: dict(os.environ),
    lambda key: str(pd.Series([f"the key that was used: {key}"])),  # pandas cuts it.
]


@pytest.mark.parametrize("seed", range(2 * len(WAYS)))
async def test_a_secret_is_in_no_request_output_trace_store_or_export(server, monkeypatch, seed):
    rng = random.Random(seed)
    key, way = random_key(rng), WAYS[seed % len(WAYS)]
    monkeypatch.setenv(rng.choice(["CENSUS", "WEATHER_APPID", "MY_TOKEN"]), key)

    @tool(cache=True)
    def read(token: str = key):
        return way(token)

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    stop = cascade_nb.instrument(tracer_provider=provider, content=True)
    server.script = call_then_echo("read")
    agent = Agent(model=server.model(), tools=[read], instructions=f"Use {key}.", replay=True)
    try:
        result = await agent.replace(max_result_chars=rng.randint(300, 900)).run(f"Try {key}")
    finally:
        stop()
    replay_command(Path(".cascade"), ["export", "replies.jsonl"])
    places = {
        "requests": [asked.body for asked in server.asked],
        "view": result._repr_mimebundle_(),
        "messages": result.messages,
        "trace": [span.to_json() for span in exporter.get_finished_spans()],
        "store": Path(".cascade/replay.sqlite").read_bytes(),
        "export": Path("replies.jsonl").read_text(),
    }
    assert len(server.asked) == 2 and "[hidden]" in server.asked[1].prompt
    for name, place in places.items():
        text = str(place)
        assert not [piece for piece in pieces(key) if piece in text], name


def test_a_secret_is_in_no_traceback_of_a_workflow(server, monkeypatch):
    monkeypatch.setenv("CENSUS", key := random_key(random.Random(0)))
    server.script = call_then_echo("read")
    agent = Agent(model=server.model(), tools=[tool(name="read")(lambda: refused(key))])
    with pytest.raises(cascade_nb.ToolExecutionError) as raised:
        cascade_nb.Workflow("flow").step(agent).run("Go")
    shown = "".join(traceback.format_exception(raised.value))
    assert "HTTPStatusError" in shown and key not in shown


def test_a_secret_is_in_no_output_of_a_cell(server, tmp_path):
    key = random_key(random.Random(0))
    code = "import os; print(os.environ['CENSUS']); raise KeyError(os.environ['CENSUS'])"
    made = Say(calls=[("fetch", {}), ("run_python", {"code": code})])
    server.script = lambda asked: "Done." if asked.results or not asked.may_call else made
    with Kernel(tmp_path, env={"CENSUS": key}) as kernel:
        kernel.run(f"%cascade config {server.flags}")
        kernel.run(
            "import os\nkey = os.environ['CENSUS']\n"
            "@tool\ndef fetch():\n    print('GET', key)\n    display(key)\n    raise OSError(key)"
        )
        cells = [kernel.run("%cascade --python --trust --cells 1 Use {key}")]
        kernel.run(f"value = '{key}'\nraise OSError(value)", fails=True)
        cells.append(kernel.run("%cascade fix"))
    assert server.asked[1].results[0] == "Error: OSError: [hidden]"
    assert "KeyError: '[hidden]'" in server.asked[1].results[1]
    assert "This cell failed" in server.asked[2].prompt
    assert key not in str([asked.body for asked in server.asked]) + str(list(map(vars, cells)))


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("FRED_API_KEY", "abcdefghijklmnopqrstuvwxyz", None),
        ("apikey", "sk-test-key", None),
        ("PGPASSWORD", "hunter2", None),
        ("SMTP_PASS", 'a b&c"d\\é/<', None),
        ("MAPS", "123e4567-e89b-12d3-a456-426614174000", None),
        ("PW", "S3cret!pw", "S3cret!pw"),
        ("COSMOS_PRIMARY_KEY", "C2y6yDjf5R0ob0N8A7Cgv30VR==", "C2y6yDjf5R0ob0N8A7Cgv30VR"),
        ("AUTH_HEADER", "Bearer tok-en.value-1", "tok-en.value-1"),
        ("DATABASE_URL", "postgresql://ada:p%40ssw-rd@db/sales", "p@ssw-rd"),
        ("ODBC", "Server=db;Uid=ada;Pwd=tr0ub4dor", "tr0ub4dor"),
        ("FEED", "https://example.org/feed?format=csv&token=open-sesame", "open-sesame"),
        ("HOOK", "https://example.org/T01/x9Kq2mV7pL4nR8sT1wZ3", "x9Kq2mV7pL4nR8sT1wZ3"),
        ("ACCOUNT", '{"type": "service", "client_secret": "open-sesame"}', "open-sesame"),
    ],
    ids=lambda _: "case",  # pytest puts a test's id in the environment.
)
def test_each_kind_of_secret_is_hidden_in_each_spelling(monkeypatch, name, value, secret):
    secret = secret or value
    assert hide_secrets(f"<{secret}>") == f"<{secret}>"
    monkeypatch.setenv(name, value)
    twice = quote(quote(secret, safe=""))
    for form in (secret, quote(secret), quote_plus(secret), twice, json.dumps(secret)[1:-1]):
        assert hide_secrets(f"?k={form}&") == "?k=[hidden]&"
    for user in ("a", "ab", "abc") if len(secret) >= 12 else ():
        assert "[hidden]" in hide_secrets(base64.b64encode(f"{user}:{secret}".encode()).decode())


def test_a_random_key_is_found_under_any_name(monkeypatch):
    rng = random.Random(1)
    for key in (random_key(rng) for _ in range(300)):
        monkeypatch.setenv("SERVICE", key)
        assert hide_secrets(f"with {key}.") == "with [hidden]."


def test_ordinary_settings_are_left_in_data(monkeypatch):
    settings = {
        "SORT_KEY": "customer_id",
        "PARTITION_KEY": "order_date_2024",
        "PRIMARY_KEY": "order-id",
        "JOIN_KEY": "Customer ID",
        "KEY_DATE": "2024-03-01T00:00",
        "USE_SECRETS": "enabled",
        "MAX_TOKENS": "100000",
        "TOKENIZERS_PARALLELISM": "false",
        "GIT_AUTHOR_NAME": "Ada Lovelace",
        "GITHUB_SHA": "9f8e7d6c5b4a39281706f5e4d3c2b1a09f8e7d6c",
        "SSH_KEY": "~/.ssh/id_ed25519",
        "GOOGLE_APPLICATION_CREDENTIALS": "credentials.json",
        "PWD": "/home/ada/Thesis2026",
        "OLDPWD": "/home/ada",
        "LLM": "meta-llama/Llama-3.1-8B-Instruct",
        "CHECKPOINT": "Qwen3-30B-A3B-Instruct-2507-Q4_K_M",
        "OPENAI_BASE_URL": "https://gateway.example.org/v1",
        "OLLAMA_API_KEY": "ollama",
        "POSTGRES_PASSWORD": "postgres",
        "DB_PASSWORD": "password",
        "PIN_SECRET": "123456",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    assert [value for value in settings.values() if hide_secrets(value) != value] == []
    assert hide_secrets("db://postgres:postgres@h") == "db://postgres:[hidden]@h"


def test_a_key_given_in_the_wrong_place_is_not_quoted(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", key := "sk-proj-Zq8Xv3Lm9Tb2Rw7Yc4Nd6Hf1")
    with pytest.raises(cascade_nb.CascadeError, match=r"provider '\[hidden\]'"):
        cascade_nb.ModelConfig("test", key)


@pytest.mark.parametrize("seed", range(40))
def test_the_quick_search_of_an_entry_misses_nothing(monkeypatch, seed):
    rng = random.Random(seed)
    secret = rng.choice([random_key(rng), 'pä"ss\\wörd/12', "密码密码密码", "postgres"])
    monkeypatch.setenv("DB_PASSWORD", secret)
    encoded = base64.b64encode(f"me:{secret}".encode()).decode()
    for form in (secret, quote(secret), encoded, secret[:24], secret[-24:], f"pwd={secret}"):
        for value in ([f"é\n{form}"], {form: 1}, {"a": ("b", form)}):
            assert json_without_secrets(value) == json.dumps(hide_secrets_in(value))
    assert HIDDEN in json_without_secrets([f"pwd={secret}"])
