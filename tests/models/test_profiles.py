"""Every kind of loop on every service, against a server that enforces that service's rules."""

import asyncio
import enum
import itertools
from typing import Literal

import pydantic
import pytest

import cascade_nb
from cascade_nb import Agent, Tool, events, tool
from cascade_nb.models.profiles import RULES
from tests.support.server import Say, Server, calls, fail, for_ever, in_turn
from tests.support.services import PROFILES

each_profile = pytest.mark.parametrize("rules", PROFILES, ids=str)


@pytest.fixture(scope="module")
def running():
    with Server() as server:
        yield server


@pytest.fixture
def server(running):
    running.asked, running.invalid, running.bill = [], [], 0
    yield running
    assert running.invalid == []


class Unit(enum.Enum):
    METRE = "m"
    FOOT = "ft"


class Tree(pydantic.BaseModel):
    name: str
    children: list["Tree"] = []


def measure(unit: Unit, between: tuple[int, str], tree: Tree | None = None) -> str:
    """Has a reference, a tuple and a recursion in its schema."""
    return "3 " + unit.value


def find(arguments):
    return "found"


BY_ID_OR_NAME = {
    "type": "object",
    "oneOf": [
        {"properties": {"id": {"type": "integer"}}, "required": ["id"]},
        {"properties": {"name": {"type": "string"}}, "required": ["name"]},
    ],
}
TOOLS = [measure, Tool("find", "Find one.", BY_ID_OR_NAME, find)]
MEASURE = calls("measure", unit="m", between=[1, "a"])


def persistent(asked):
    return MEASURE if asked.may_call else '{"value": 3}'


def test_every_rule_has_a_source_and_changes_something():
    assert all(rule.source and rule.changes for rule in RULES)


@each_profile
@pytest.mark.parametrize("stream", [True, False])
async def test_a_chat_whose_tools_instructions_and_output_change(server, rules, stream):
    both = Say("Looking.", [*MEASURE.calls, ("find", {"id": 1})])
    server.script = in_turn(both, MEASURE, "Three.", MEASURE, "Still three.", "3", "Bye.", "Again.")
    agent = Agent(model=server.hosted(rules, stream=stream, temperature=0), tools=TOOLS)
    turns = [await agent.run("How long?")]
    turns.append(await agent.run("Sure?", after=turns[-1]))
    turns.append(await agent.run("As a number?", tools=[measure], output=int, after=turns[-1]))
    turns.append(
        await agent.replace(instructions="Be brief.").run("Bye", tools=[], after=turns[-1])
    )
    turns.append(await agent.run("And again?", after=turns[-1]))
    assert [turn.output for turn in turns] == ["Three.", "Still three.", 3, "Bye.", "Again."]
    assert server.asked[1].results == ["3 m", "found"]
    assert sum(turn.total_cost for turn in turns) == pytest.approx(float(server.bill))
    if rules.binds_thinking:  # Thinking goes back for as long as it may.
        # In Chat Completions only a message with calls carries any.
        kept = [0, 1, 2, 2, 3, 0, 0, 3] if rules.api == "chat" else [0, 1, 2, 3, 4, 0, 0, 5]
        assert [len(asked.signatures) for asked in server.asked] == kept


@each_profile
@pytest.mark.parametrize("effort", [None, "none", "low", "medium", "high"])
async def test_a_typed_wrap_up_and_its_resumption_at_each_effort(server, rules, effort):
    server.script = persistent
    agent = Agent(model=server.hosted(rules, effort=effort, temperature=0.2), tools=TOOLS)
    first = await agent.run("How long?", max_steps=2, output=int)
    assert (first.status, first.output) == ("max_iterations", 3)
    assert "No more tools" in server.asked[-1].system
    with cascade_nb.run(max_tool_calls=1):
        resumed = await agent.run(after=first, output=int)
    assert (resumed.status, resumed.output) == ("max_tool_calls", 3)
    if effort == "high" and rules.efforts != () and not rules.is_alias:
        assert server.asked[0].effort and server.asked[0].max_tokens == 32000


@each_profile
@pytest.mark.parametrize("budget", [0.06, 0.15])
async def test_a_budget_ends_with_an_answer(server, rules, budget):
    effort = "high" if rules.default_effort else None
    with cascade_nb.run(budget=budget):
        agent = Agent(model=server.hosted(rules, effort=effort), tools=[measure, long_page])
        server.script = lambda asked: calls("long_page") if asked.may_call else "What I have."
        result = await agent.run("How long?", max_steps=99)
    assert (result.status, result.output) == ("budget", "What I have.")
    assert result.total_cost == pytest.approx(float(server.bill)) and server.bill <= budget


def long_page() -> str:
    return "word " * 1500


@each_profile
async def test_shortening(server, rules):
    def script(asked):
        if asked.size // 4 > 5000:
            return fail(400, "prompt is too long: 9000 tokens > 5000 maximum")
        return calls("long_page") if len(asked.results) < 5 else "Read."

    server.script = script
    model = server.hosted(rules, effort="low" if rules.default_effort else None)
    result = await Agent(model=model, tools=[long_page]).run("Read", max_steps=9)
    assert result.output == "Read."
    assert "characters cut" in server.asked[-1].results[0]


@each_profile
async def test_outputs_that_not_every_service_can_enforce(server, rules):
    wide = pydantic.create_model("Wide", **{f"f{n}": (int | None, None) for n in range(17)})
    many = Literal[tuple(f"label {n}" for n in range(1001))]
    agent = Agent(model=server.hosted(rules))
    for kind, text in [
        (Tree, '{"name": "a"}'),
        (wide, "{}"),
        (tuple[int, str], '[1, "a"]'),
        (many, '"label 7"'),
    ]:
        server.script = in_turn("Not JSON.", text)
        assert (await agent.run("Go", output=kind)).status == "completed"


@pytest.mark.parametrize(
    ("cheap", "dear"), list(itertools.pairwise([*PROFILES, *PROFILES[::-5]])), ids=str
)
async def test_a_cascade_across_services(server, cheap, dear):
    """The two take turns within one loop, so each is sent the other's calls."""
    if cheap is dear:
        dear = PROFILES[6]

    def script(asked):
        if asked.model == cheap.name and len(asked.results) % 2:
            return calls("no_such_tool")
        return MEASURE if len(asked.results) < 4 else "Three."

    server.script = script
    agent = Agent(model=[server.hosted(one, effort="low") for one in (cheap, dear)], tools=TOOLS)
    result = await agent.run("How long?")
    assert (result.output, len(result.tool_results), result.cascaded) == ("Three.", 4, True)


@each_profile
async def test_a_stop_then_a_question_then_replay(server, rules, tmp_path):
    @tool
    async def ping() -> str:
        if not server.asked[1:]:
            task.cancel()
            await asyncio.sleep(5)
        return "pong"

    server.script = for_ever()
    agent = Agent(model=server.hosted(rules), tools=[ping], replay=tmp_path / "store.sqlite")
    stopped = []

    async def begin():
        try:
            await agent.run("Go")
        except asyncio.CancelledError as stop:
            stopped.append(stop.partial)

    await (task := asyncio.create_task(begin()))
    results = [await agent.run("Go on", after=stopped[0], max_steps=n) for n in (2, 2, 3)]
    assert [result.output for result in results] == ["What I have."] * 3
    assert [result.replayed for result in results] == [False, True, False]
    if rules.binds_thinking:  # What came from the store is still bound to its place.
        assert len(server.asked[-1].signatures) == 4


@pytest.mark.parametrize("rules", [r for r in PROFILES if r.temperature == "never"], ids=str)
async def test_a_temperature_that_is_not_sent_is_a_warning(server, rules):
    server.script = in_turn("Hello.")
    result = await Agent(model=server.hosted(rules, temperature=0)).run("Hi")
    (notice,) = (event for event in result.events if isinstance(event, events.Notice))
    assert notice.warning and "takes no temperature" in notice.text
