import json
import socket
import traceback

import pytest

from cascade_nb import (
    Agent,
    ContextWindowError,
    ModelConfig,
    ProviderConfigurationError,
    ProviderExecutionError,
    ToolExecutionConfig,
    events,
    tool,
)
from cascade_nb.layers import retry
from cascade_nb.models.wire import http, reader
from tests.support.protocols import as_sse
from tests.support.server import KEY, Raw, Say, call_then_echo, calls, fail, for_ever, in_turn


def add(a: int, b: int) -> int:
    return a + b


def stream(*deltas, finish="tool_calls"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return Raw("".join(map(as_sse, [*chunks, {"choices": [{"finish_reason": finish}]}, "[DONE]"])))


def part(name="", arguments="", **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize("streamed", [True, False])
async def test_a_loop_on_each_protocol(server, api, streamed):
    server.script = call_then_echo("add", a="3", b="1")
    agent = Agent(model=server.model(api, stream=streamed), tools=[add], instructions="Be brief.")
    result = await agent.run("3 + 1? Größe \ud800")
    assert (result.output, result.status, result.iterations) == ("Got 4", "completed", 1)
    assert result.total_cost == float(server.bill) > 0
    assert server.asked[1].system == "Be brief."
    assert server.asked[1].prompt == "3 + 1? Größe ?"
    assert KEY in str(server.asked[0].headers)


@pytest.mark.parametrize("arguments", ["", "null", "```json\n{}\n```"])
async def test_no_arguments(server, api, ping, arguments):
    server.script = in_turn(Say(calls=[("ping", arguments)]), "Done.")
    await Agent(model=server.model(api), tools=[ping]).run("Go")
    assert ping.runs == 1
    assert server.asked[1].calls[0][2] == {}


@pytest.mark.parametrize(
    "arguments", ['{"a": 1,', "[1]", '{"a": NaN}', '{"a": 1e999}', '{"a":' * 40 + "1" + "}" * 40]
)
async def test_unreadable_arguments_go_back_to_the_model(server, api, ping, arguments):
    server.script = in_turn(Say(calls=[("ping", arguments)]), "Sorry.")
    await Agent(model=server.model(api), tools=[ping]).run("Go")
    assert ping.runs == 0
    assert "Invalid arguments" in server.asked[1].results[0]


@pytest.mark.parametrize("id", ["", "same", "functions.add:0" * 5])
async def test_repeated_empty_and_odd_ids(server, api, id):
    both = Say(calls=[(id, "add", {"a": 1, "b": 1}), (id, "add", {"a": 2, "b": 2})])
    server.script = in_turn(both, both, "Done.")
    result = await Agent(model=server.model(api), tools=[add]).run("Go")
    assert server.asked[2].results == ["2", "4", "2", "4"]
    assert len({one.call_id for one in result.tool_results}) == 4


async def test_an_invented_name_leaves_a_valid_history(server, api):
    server.script = in_turn(calls("no such.tool"), "Sorry.")
    await Agent(model=server.model(api), tools=[add]).run("Go")
    assert "Unknown tool 'no such.tool'" in server.asked[1].results[0]


@pytest.mark.parametrize("ids", [("a", "b"), ("a", "a"), ("", "")])
async def test_streamed_calls_that_share_an_index(server, ids):
    first = part("add", '{"a": 1, "b": 1}', index=0, id=ids[0])
    second = [part("add", '{"a": 2,', index=0, id=ids[1]), part("add", ' "b": 2}', index=0)]
    server.script = in_turn(stream(first, *second), "Done.")
    await Agent(model=server.model(), tools=[add]).run("Go")
    assert server.asked[1].results == ["2", "4"]


@pytest.mark.parametrize("how", ["drop", "end"])
async def test_a_stream_that_ends_inside_a_call(server, api, ping, how):
    server.script = in_turn(Say(calls=[("ping", '{"x": 1}')], broken=how))
    with pytest.raises(ProviderExecutionError, match="broke off.*failed 3 times") as caught:
        await Agent(model=server.model(api), tools=[ping]).run("Go")
    assert (len(server.asked), ping.runs, caught.value.partial.status) == (3, 0, "failed")


async def test_a_call_cut_by_the_output_limit_never_runs(server, api, ping):
    server.script = in_turn(Say(calls=[("ping", {}), ("ping", {})], cut_off=True), "Done.")
    await Agent(model=server.model(api), tools=[ping]).run("Go")
    assert ping.runs == 1
    assert "output limit" in server.asked[1].results[1]


@pytest.mark.parametrize("status", [429, 500, 503, 529])
async def test_passing_failures_are_retried_for_nothing(server, api, status):
    server.script = in_turn(fail(status), fail(status), "Hello.")
    result = await Agent(model=server.model(api)).run("Hi")
    assert (result.output, result.total_cost) == ("Hello.", float(server.bill))


@pytest.mark.parametrize("status", [408, 502, 504, 524])
async def test_a_gateways_time_out_keeps_its_reservation(server, status):
    server.script = in_turn(fail(status), "Hello.")
    result = await Agent(model=server.model(max_tokens=1000)).run("Hi")
    assert result.output == "Hello."
    assert result.total_cost > float(server.bill) + 1000 * 10 / 10**6


async def test_retry_after(server, monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(retry, "asyncio", type("asyncio", (), {"sleep": sleep}))
    server.script = in_turn(fail(429, retry_after=7), fail(429, retry_after=3600))
    with pytest.raises(ProviderExecutionError, match="wait of 3,600 s"):
        await Agent(model=server.model()).run("Hi")
    assert waits == [7]


async def test_an_error_inside_a_stream(server, api):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    server.script = in_turn(Raw(as_sse(error)), "Hello.")
    result = await Agent(model=server.model(api)).run("Hi")
    assert result.output == "Hello."
    assert any("529: Overloaded" in getattr(event, "text", "") for event in result.events)


async def test_401_names_the_variable_and_hides_the_key(server, api, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server.script = in_turn(fail(401, f"Incorrect key: {KEY}"))
    with pytest.raises(ProviderExecutionError, match="Check the key in MY_KEY") as caught:
        await Agent(model=server.model(api, api_key=None, api_key_name="MY_KEY")).run("Hi")
    assert len(server.asked) == 1
    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert KEY not in repr(caught.value.partial.events)


async def test_a_providers_key_never_goes_to_a_compatible_server(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "secret-value")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-key: secret-value")
    await Agent(model=server.model(api_key=None)).run("Hi")
    assert "secret-value" not in str(server.asked[0].headers)


@pytest.mark.parametrize(
    "saved", ["{}=abc123\n", "\ufeff{}=abc123\r\n", 'export {} = "abc123" # mine']
)
async def test_a_key_from_dotenv(server, tmp_path, saved):
    (tmp_path / ".env").write_text(saved.format("OPENAI_API_KEY"), newline="")
    await Agent(model=server.model("responses", api_key=None)).run("Hi")
    assert server.asked[0].headers["authorization"] == "Bearer abc123"


async def test_a_missing_or_unreadable_key(server, tmp_path):
    agent = Agent(model=server.model("messages", api_key=None))
    with pytest.raises(ProviderConfigurationError, match="Set ANTHROPIC_API_KEY"):
        await agent.run("Hi")
    (tmp_path / ".env").write_text("ANTHROPIC_API_KEY=abc", encoding="utf-16")
    with pytest.raises(ProviderConfigurationError, match="Save it as UTF-8"):
        await agent.run("Hi")
    assert server.asked == []


async def test_a_server_that_is_not_there_costs_nothing(server, api):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = server.model(api, base_url=f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(ProviderExecutionError, match="could not be reached") as caught:
            await Agent(model=model).run("Hi")
    assert caught.value.partial.total_cost == 0
    assert "hunter2" not in str(caught.value) + repr(model)


async def test_silence_times_out(server, api):
    server.script = in_turn(Say("Late.", delay=30))
    with pytest.raises(ProviderExecutionError, match="sent nothing for 0.1 s"):
        await Agent(model=server.model(api, timeout_seconds=0.1, retries=0)).run("Hi")


@pytest.mark.parametrize("body", ["<html>Sign in</html>", "[]", "{}", "data: {oops\n\n"])
async def test_a_reply_in_another_protocol(server, api, body):
    server.script = in_turn(Raw(body))
    with pytest.raises(ProviderExecutionError, match="cannot be read|broke off"):
        await Agent(model=server.model(api, retries=0)).run("Hi")


async def test_limits_on_a_reply(server, api, ping, monkeypatch):
    agent = Agent(model=server.model(api, max_tokens=10**6), tools=[ping])
    server.script = in_turn(Say(calls=[("ping", {})] * 129))
    with pytest.raises(ProviderExecutionError, match="more than 128 tool calls"):
        await agent.run("Go")
    server.script = in_turn(Say(["x" * 1000] * 20))
    monkeypatch.setattr(reader, "MAX_REPLY_CHARACTERS", 10_000)
    with pytest.raises(ProviderExecutionError, match="more than 10,000 characters"):
        await agent.run("Go")
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 100)
    with pytest.raises(ProviderExecutionError, match="MB, the limit"):
        await agent.run("Go")
    assert (len(server.asked), ping.runs) == (3, 0)


THINKING = {
    "chat": {
        "choices": [
            {
                "message": {
                    "reasoning_content": "hm",
                    "tool_calls": [
                        {
                            "id": "c1",
                            "function": {"name": "ping"},
                            "extra_content": {"google": {"thought_signature": "SIG"}},
                        }
                    ],
                }
            }
        ]
    },
    "responses": {
        "status": "completed",
        "output": [
            {"type": "reasoning", "id": "rs_1", "encrypted_content": "SIG", "summary": []},
            {
                "type": "function_call",
                "id": "fc_1",
                "call_id": "c1",
                "name": "ping",
                "arguments": "",
            },
        ],
    },
    "messages": {
        "stop_reason": "tool_use",
        "content": [
            {"type": "thinking", "thinking": "hm", "signature": "SIG"},
            {"type": "tool_use", "id": "c1", "name": "ping", "input": {}},
        ],
    },
}


async def test_thinking_goes_back_only_to_its_author(server, api, ping):
    server.script = in_turn(Raw(json.dumps(THINKING[api])), "Done.")
    first = await Agent(model=server.model(api), tools=[ping]).run("Go")
    await Agent(model=server.model(api, name="other"), tools=[ping]).run("More", after=first)
    assert ["SIG" in json.dumps(asked.body) for asked in server.asked] == [False, True, False]


async def test_each_protocols_own_fields(server, ping):
    server.script = for_ever()
    once = ToolExecutionConfig(max_iterations=1)
    sent = {}
    for api, provider in [
        ("responses", "openai"),
        ("messages", "anthropic"),
        *(("chat", p) for p in ("mistral", "gemini", "ollama")),
    ]:
        model = server.model(api, provider=provider, temperature=0, extra_body={"top_p": 0.5})
        await Agent(model=model, tools=[ping], tool_execution=once).run("Go")
        sent[provider] = server.asked[-1]
        assert (sent[provider].body["temperature"], sent[provider].body["top_p"]) == (0, 0.5)
    assert sent["openai"].body["store"] is False
    assert sent["openai"].body["service_tier"] == "default"
    assert (sent["anthropic"].tools, sent["anthropic"].body["tool_choice"]) == (
        ["ping"],
        {"type": "none"},
    )
    assert len(sent["mistral"].calls[0][0]) == 9
    assert "skip_thought_signature_validator" in json.dumps(sent["gemini"].body)
    assert (sent["ollama"].tools, sent["ollama"].prompt) == ([], "Go\n\nResult of ping():\npong")


@pytest.mark.parametrize("known", [True, False])
async def test_old_results_are_shortened_to_fit_the_window(server, api, known):
    def script(asked):
        if asked.size // 4 > 4000:
            return fail(400, "This model's maximum context length is 4000 tokens.")
        return calls("page") if len(asked.results) < 4 else "Read."

    server.script = script
    model = server.model(api, context_window=4000 if known else None)
    result = await Agent(model=model, tools=[tool(name="page")(lambda: "x" * 5000)]).run("Read")
    oldest, *_, newest = server.asked[-1].results
    assert (result.output, len(newest)) == ("Read.", 5000)
    assert "characters cut" in oldest
    assert [len(one.seen) for one in result.tool_results] == [5000] * 4
    assert any(isinstance(e, events.Notice) and "Shortened" in e.text for e in result.events)


async def test_a_prompt_that_cannot_fit(server):
    server.script = in_turn(fail(400, "prompt is too long: 9000 tokens > 4000 maximum"))
    with pytest.raises(ContextWindowError, match="even with its tool results shortened"):
        await Agent(model=server.model("messages")).run("x" * 40_000)


def test_a_key_is_in_no_repr():
    model = ModelConfig("m", "compatible", base_url=f"http://localhost/v1?key={KEY}", api_key=KEY)
    assert KEY not in repr(model) + repr(Agent(model=model))
