"""How replies end and fail: finish reasons, thinking tags, rate limits and keep-alives."""

import json
from types import SimpleNamespace

import pytest

import cascade_nb
from cascade_nb import Agent, ContextWindowError, ProviderExecutionError, events
from cascade_nb.layers import retry
from tests.support import protocols
from tests.support.protocols import WRITERS, Turn, as_sse
from tests.support.server import Raw, call_then_echo, fail, for_ever, in_turn
from tests.support.services import rules_for

UNFINISHED = [
    *("content_filter: RECITATION", "function_call_filter: MALFORMED_FUNCTION_CALL", "SAFETY"),
    *("MAX_TOKENS", "abort", "pause_turn", "stop: OTHER", "not_stop", "a word of next year"),
]


def ending_with(api, reason, calls=()):
    reply = WRITERS[api](Turn(["Half of"], list(calls), False, (10, 5)), False)
    if api == "chat":
        reply["choices"][0]["finish_reason"] = reason
    elif api == "messages":
        reply["stop_reason"] = reason
    else:
        reply |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return Raw(json.dumps(reply))


def whole(content, **choice):
    usage = {"prompt_tokens": 10, "completion_tokens": 50}
    choices = [{"message": {"content": content}, "finish_reason": "stop", **choice}]
    return Raw(json.dumps({"choices": choices, "usage": usage}))


async def test_only_a_listed_reason_means_finished(server, api, ping):
    agent = Agent(model=server.model(api), tools=[ping], replay=True)
    for reason in UNFINISHED:
        server.script = in_turn(ending_with(api, reason))
        for result in [await agent.run(reason) for _ in range(2)]:
            assert result.status in ("truncated", "failed") and result.content == "Half of", reason
        server.script = in_turn(ending_with(api, reason, [("a", "ping", "{}")]), "Sorry.")
        await agent.run(f"Call, and end with {reason}")
    assert ping.runs == 0


@pytest.mark.parametrize(
    ("choice", "limit", "status"),
    [
        ({"native_finish_reason": "MAX_TOKENS"}, 100, "truncated"),
        ({"native_finish_reason": "STOP"}, 100, "completed"),
        ({"finish_reason": None}, 50, "truncated"),
        ({"finish_reason": None}, 100, "completed"),
    ],
)
async def test_other_signs_of_a_cut(server, choice, limit, status):
    server.script = in_turn(whole("So", **choice))
    assert (await Agent(model=server.model(max_tokens=limit)).run("Hi")).status == status


@pytest.mark.parametrize(
    ("prompt", "text", "answer"),
    [
        ("Hi", "Two and two.\n</think>\n\nFour.", "Four."),
        ("Hi", "Two and two.</think>4", "4"),
        ("Hi", "It ends with `</think>`, and so on.", None),
        ("Hi", "The tag </think> ends it.", None),
        ("Hi", "Write <think>a</think>B.", None),
        ("Repeat a</think>B", "a</think>B", None),
        ("Repeat a</think>B", "I must say a</think>B.\n</think>\n\na</think>B", "a</think>B"),
    ],
)
async def test_thinking_that_the_template_opened(server, prompt, text, answer):
    server.script = in_turn(text)
    assert (await Agent(model=server.model()).run(prompt)).output == (answer or text)


async def test_mistrals_thinking_goes_back(server, monkeypatch):
    monkeypatch.setattr(protocols.Asked, "_read_chat", lambda self: self.prompts.append(""))
    chunks = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]
    chunks += [{"type": "text", "text": "Four."}]
    server.script = in_turn(whole(chunks))
    agent = Agent(
        model=server.model(name="magistral-small-latest", provider="mistral", effort="low")
    )
    first = await agent.run("2 + 2?")
    await agent.run("Sure?", after=first)
    assert (first.output, server.asked[1].body["messages"][1]["content"]) == ("Four.", chunks)
    assert server.asked[0].body["reasoning_effort"] == "high"


async def test_gemini_gets_no_effort_beside_a_thinking_config(server, ping):
    server.script = for_ever(fill=True)
    extra = {"extra_body": {"google": {"thinking_config": {"thinking_level": "low"}}}}
    model = server.hosted(rules_for("gemini", "chat", "gemini-3.5-flash"), extra_body=extra)
    with cascade_nb.run(budget=0.1):
        result = await Agent(model=model, tools=[ping]).run("Go", max_steps=99)
    assert (result.status, result.output) == ("budget", "What I have.")


@pytest.mark.parametrize("window", ["131072", "131,072"])
async def test_xais_overflow(server, window):
    said = f"This model's maximum prompt length is {window} but the request contains 537812 tokens."
    server.script = in_turn(Raw(json.dumps({"code": "invalid argument", "error": said}), 400))
    with pytest.raises(ContextWindowError, match="Shorten the prompt") as caught:
        await Agent(model=server.model()).run("Hi")
    assert caught.value.window == 131072


async def test_ollamas_overflow(server):
    answer, server.ollama.window = server.ollama.answer, 100
    said = {"error": "the prompt is longer than the context length currently available"}
    server.ollama.answer = lambda *a: (400, said) if (given := answer(*a))[0] == 400 else given
    with pytest.raises(ContextWindowError, match="100 tokens.*OLLAMA_CONTEXT_LENGTH"):
        await Agent(model=server.model(provider="ollama")).run("Hi. " * 500)


@pytest.fixture
def waits(monkeypatch):
    async def sleep(seconds):
        slept.append(seconds)

    slept = []
    monkeypatch.setattr(retry, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(retry, "FIRST_DELAY_SECONDS", 0.5)
    return slept


@pytest.mark.parametrize("headers", [{}, {"retry_after": 0}])
async def test_a_run_outlasts_a_limit_by_the_minute(server, waits, headers):
    server.script = lambda asked: fail(429, **headers) if sum(waits) < 60 else "Hello."
    with pytest.warns(RuntimeWarning, match="waits for up to a minute"):
        result = await Agent(model=server.model()).run("Hi")
    notices = [e.text for e in result.events if isinstance(e, events.Notice)]
    assert result.output == "Hello." and notices[-1].endswith(f"again in {waits[-1]:.1f} s.")
    assert min(waits) > 0.3


async def test_a_rate_limit_is_not_waited_for_without_end_nor_where_a_model_follows(server, waits):
    server.script = lambda asked: fail(429) if asked.model == "test" else "Hello."
    await Agent(model=[server.model(), server.model(name="next")]).run("Hi")
    assert sum(waits) < 2
    with pytest.raises(ProviderExecutionError, match="try again later"), pytest.warns():
        await Agent(model=server.model()).run("Hi")
    assert 60 < sum(waits) < 80


@pytest.mark.parametrize(("said", "seconds"), [("11.054s", 11.054), ("1m3s", 63), ("900ms", 0.9)])
@pytest.mark.parametrize("is_nested", [True, False])
async def test_a_rate_limit_inside_a_stream_is_waited_for_and_free(
    server, waits, said, seconds, is_nested
):
    error = {
        "code": "rate_limit_exceeded",
        "message": f"Limit reached. Please try again in {said}.",
    }
    event = {"type": "error"} | ({"error": error | {"type": "tokens"}} if is_nested else error)
    server.script = in_turn(Raw(as_sse({"type": "response.created"}) + as_sse(event)), "Hello.")
    result = await Agent(model=server.model("responses")).run("Hi")
    assert (waits, result.total_cost) == ([seconds], float(server.bill))


@pytest.mark.parametrize(
    ("api", "beat"),
    [
        ("chat", ": PROCESSING\n\n"),
        ("chat", as_sse({"choices": [{"delta": {"role": "assistant", "content": ""}}]})),
        ("responses", as_sse({"type": "keepalive"})),
        ("messages", as_sse({"type": "ping"})),
        ("whole", "\n"),
    ],
)
async def test_keep_alives_do_not_put_off_the_time_out(server, api, beat):
    server.script = in_turn(Raw(beat, endless=True))
    settings = {"timeout_seconds": 0.3, "retries": 0, "stream": api != "whole"}
    model = server.model(api.replace("whole", "chat"), **settings)
    with (
        pytest.raises(ProviderExecutionError, match="timeout_seconds"),
        cascade_nb.run(max_seconds=120),
    ):
        await Agent(model=model).run("Hi")


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/messages"])
async def test_claude_behind_a_gateway(server, ending):
    await Agent(model=server.model("messages", base_url=f"{server.url}/ai{ending}")).run("Hi")
    assert server.asked[0].path == "/ai/v1/messages"


async def test_each_attempt_can_show_its_body(server, api, ping):
    server.script, heard = call_then_echo("ping"), []
    with cascade_nb.run(budget=0.05):
        await Agent(model=server.model(api), tools=[ping]).run("Hi", on_event=heard.append)
    bodies = [event.body() for event in heard if isinstance(event, events.BodySent)]
    assert [(json.loads(b), len(b)) for b in bodies] == [(a.body, a.size) for a in server.asked]
