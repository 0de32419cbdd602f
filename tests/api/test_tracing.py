import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import cascade_nb
from cascade_nb import Agent, Reply, ScriptedModel, Usage
from cascade_nb.testing import call
from tests.support.server import Say, call_then_echo, fail, in_turn


@pytest.fixture
def traced():
    exporter, provider, stops = InMemorySpanExporter(), TracerProvider(), []
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    def start(**options):
        stops.append(cascade_nb.instrument(tracer_provider=provider, **options))
        return exporter.get_finished_spans

    yield start
    stops[-1]()


def tree(spans):
    names = {span.context.span_id: span.name for span in spans}
    return [(span.name, span.parent and names[span.parent.span_id]) for span in spans]


@pytest.mark.parametrize("content", [False, True])
async def test_a_loop_gives_the_conventions_spans(traced, server, content):
    def salary(who: str):
        if who == "Ada":
            raise LookupError("private error")

    traced()  # Calling it again must not double the spans.
    spans = traced(content=content)
    server.script = call_then_echo("salary", who="Ada")
    result = await Agent("hr", model=server.model(), tools=[salary]).run("private question")
    agent = "invoke_agent hr"
    children = ["chat test", "execute_tool salary", "chat test"]
    assert tree(spans()) == [*((name, agent) for name in children), (agent, None)]
    tokens = sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans())
    assert tokens == result.input_tokens
    assert spans()[1].attributes["error.type"] == "error"
    exported = "".join(span.to_json() for span in spans())
    secrets = ("private question", "private error", "Ada")
    assert [secret in exported for secret in secrets] == [content] * 3


def test_an_agent_inside_a_tool_is_traced_under_that_tool(traced):
    def delegate():
        return Agent("inner", model=ScriptedModel(["Hi."])).run_sync("Go").output

    spans = traced()
    Agent(model=ScriptedModel([call("delegate"), "Done."]), tools=[delegate]).run_sync("Go")
    assert ("invoke_agent inner", "execute_tool delegate") in tree(spans())


async def test_a_retry_fails_its_span_and_a_replay_counts_no_tokens(traced, server):
    spans, server.script = traced(), in_turn(fail(500), "Hello.")
    for _ in range(2):
        await Agent(model=server.model(), replay=True).run("Hi")
    chats = [span for span in spans() if span.name == "chat test"]
    assert [span.status.is_ok for span in chats] == [False, True, True]
    assert ["gen_ai.usage.input_tokens" in span.attributes for span in chats] == [
        False,
        True,
        False,
    ]
    assert chats[2].attributes["cascade_nb.replayed"]


@pytest.mark.parametrize(
    ("provider", "name"),
    [("gemini", "gcp.gemini"), ("mistral", "mistral_ai"), ("azure", "azure.ai.openai")],
)
async def test_names_and_failures_follow_the_conventions(traced, server, provider, name):
    spans, server.script = traced(), in_turn(fail(504), Say("Half", broken="drop"), "Hello.")
    api = "responses" if provider == "azure" else "chat"
    await Agent(model=server.model(api, provider=provider)).run("Hi")
    assert {span.attributes["gen_ai.provider.name"] for span in spans()} == {name}
    errors = [span.attributes.get("error.type") for span in spans()]
    assert errors == ["504", "ProviderExecutionError", None, None]


async def test_cached_tokens_are_recorded_and_secrets_are_not(traced, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "tk4Xa9Qm27Lp0Zr8Vb3N")
    spans, reply = traced(content=True), Reply(secret, usage=Usage(100, 5, 70, 20))
    await Agent(model=ScriptedModel([reply])).run(f"Say {secret}")
    names = [f"gen_ai.usage.cache_{kind}.input_tokens" for kind in ("read", "creation")]
    assert [spans()[0].attributes[name] for name in names] == [70, 20]
    assert secret not in "".join(span.to_json() for span in spans())
