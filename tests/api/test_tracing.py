import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import cascade_nb
from cascade_nb import Agent, ScriptedModel
from cascade_nb.testing import call
from tests.support.server import call_then_echo, fail, in_turn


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
