import pytest

from cascade_nb import Agent, tool
from tests.support.server import calls, in_turn

CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'
TAGGED = f"<tool_call>\n{CALL}\n</tool_call>"


@pytest.fixture
def weather():
    @tool
    def weather(city: str):
        weather.cities.append(city)
        return "Rain."

    weather.cities = []
    return weather


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (TAGGED, 1),
        (f" {TAGGED}\n{TAGGED}\n", 2),
        (f"<tool_call>{CALL}", 1),
        (f"[TOOL_CALLS] [{CALL}, {CALL}]", 2),
        ('<|python_tag|>{"name": "weather", "parameters": {"city": "Oslo"}}<|eom_id|>', 1),
        ('<function=weather>{"city": "Oslo"}</function>', 1),
    ],
)
async def test_a_reply_of_marked_calls_alone_is_run(server, api, weather, text, count):
    server.script = in_turn(text, "It rains.")
    result = await Agent(model=server.model(api), tools=[weather]).run("Oslo?")
    assert (result.output, weather.cities) == ("It rains.", ["Oslo"] * count)
    assert server.asked[1].results == ["Rain."] * count


DOUBTFUL = [
    f"Let me look.\n{TAGGED}",
    CALL,
    f"```json\n{CALL}\n```",
    '<tool_call>{"name": "weather", "arguments": {"city": </tool_call>',
    "<tool_call>\n<function=weather>\n<parameter=city>Oslo</parameter>\n</function>\n</tool_call>",
]


@pytest.mark.parametrize("text", DOUBTFUL)
async def test_in_doubt_the_model_is_told_to_make_the_call(server, weather, text):
    server.script = in_turn(text, calls("weather", city="Oslo"), "It rains.")
    result = await Agent(model=server.model(), tools=[weather]).run("Oslo?")
    assert (result.output, weather.cities) == ("It rains.", ["Oslo"])
    assert "as text" in server.asked[1].prompt


@pytest.mark.parametrize("text", DOUBTFUL)
async def test_if_it_does_not_the_user_is_told(server, weather, text):
    server.script = in_turn(text)
    with pytest.warns(RuntimeWarning, match="did not run.*chat template"):
        await Agent(model=server.model(), tools=[weather]).run("Oslo?")
    assert (weather.cities, len(server.asked)) == ([], 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        f"A model writes <tool_call>{CALL}</tool_call> to call it.",
        f"It would look like this:\n```\n{TAGGED}\n```",
        f"The call would be {CALL}.",
        '{"name": "Ada"}',
        '{"name": "weather", "wind": 3}',
        "[]",
    ],
)
async def test_an_answer_that_talks_about_a_call_is_an_answer(server, weather, text):
    server.script = in_turn(text)
    result = await Agent(model=server.model(), tools=[weather]).run("How?")
    assert (result.output, weather.cities, len(server.asked)) == (text, [], 1)


async def test_a_written_call_is_approved_and_limited_like_any_other(server, weather):
    server.script, weather.approval = in_turn(TAGGED), True
    agent = Agent(model=server.model(), tools=[weather], approve=lambda call: False)
    result = await agent.run("Oslo?", max_steps=2)
    assert [one.state for one in result.tool_results] == ["denied"] * 2
    assert (result.status, result.output) == ("max_iterations", None)


async def test_it_replays_and_does_not_escalate(server, weather, tmp_path):
    server.script = in_turn(TAGGED, "It rains.")
    models = [server.model(name="cheap"), server.model(name="dear")]
    agent = Agent(model=models, tools=[weather], replay=tmp_path / "store.sqlite")
    first, second = await agent.run("Oslo?"), await agent.run("Oslo?")
    assert (first.cascaded, second.replayed, second.output) == (False, True, "It rains.")
