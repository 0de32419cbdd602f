"""What replays though its text differs, what does not though its key is the same, and why."""

import datetime
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import cascade_nb
from cascade_nb import Agent, Model, Replay, ReplayMissError, data_tools, events, tool
from cascade_nb.replay import why
from cascade_nb.testing import ScriptedModel
from tests.support.server import Say, call_then_echo, calls, fail, for_ever

STORE = ".cascade/replay.sqlite"


def notices(result):
    return [event.text for event in result.events if isinstance(event, events.Notice)]


def returning(value, name="sales", **options):
    def handler():
        if isinstance(value, Exception):
            raise value
        return value

    return tool(name=name, **options)(handler)


async def requests_after(server, first, second):
    server.script = call_then_echo("sales")
    for value in (first, second):
        server.asked.clear()
        await Agent(model=server.model(), tools=[returning(value)], replay=True).run("Go")
    return len(server.asked)


def summary(monkeypatch, day, slope=2):
    import statsmodels.api as sm

    moment = datetime.datetime(2026, 3, day, day, day, day).timetuple()
    fit = sm.OLS([slope * x + x % 3 for x in range(30)], list(range(30))).fit()
    with monkeypatch.context() as patched:
        patched.setattr("time.localtime", lambda *_: moment)
        return fit.summary()


async def test_a_summarys_clock_is_no_change_but_its_numbers_are(server, monkeypatch):
    first, later, other = (summary(monkeypatch, *given) for given in [(1,), (2,), (2, 3)])
    assert str(first) != str(later)
    assert await requests_after(server, first, later) == 0
    assert await requests_after(server, first, other) == 1


SIXTEEN = list(range(16))


@pytest.mark.parametrize(
    ("first", "second", "requests"),
    [
        (KeyError(object()), KeyError(object()), 0),
        ("got <Foo object at 0x7ff9e14712e0>", "got <Foo object at 0x7ff9e1471ab0>", 1),
        ("segfault at 0x7f00aa10", "segfault at 0x7f00aa20", 1),
        (OSError("bad byte at 0x10"), OSError("bad byte at 0x20"), 1),
        ("Time: 10:00:00", "Time: 10:00:01", 1),
        ("the object, in ns", "the str, in us", 1),
        (pd.DataFrame({"a": [1]}), pd.DataFrame({"a": ["1"]}), 1),
        (pl.DataFrame({"a": SIXTEEN}), pl.DataFrame({"a": [*SIXTEEN[:8], 0, *SIXTEEN[9:]]}), 1),
    ],
)
async def test_only_incidental_text_is_left_out_of_a_key(server, first, second, requests):
    assert str(first) != str(second) or isinstance(first, pd.DataFrame | pl.DataFrame)
    assert await requests_after(server, first, second) == requests


@pytest.mark.filterwarnings("ignore:The .future.infer_string")
async def test_a_recording_of_data_replays_with_the_dtypes_of_pandas_2(server):
    def script(asked):
        made = [("describe_data", {}), ("query_sql", {"sql": "FROM sales"})]
        return "Done." if asked.results else Say(calls=made)

    server.script, seen = script, []
    for is_pandas_3, unit in [(True, "us"), (False, "ns")]:
        with pd.option_context("future.infer_string", is_pandas_3):
            day = pd.to_datetime(["2026-01-02"]).as_unit(unit)
            tools = data_tools(sales=pd.DataFrame({"region": ["north"], "day": day}))
            result = await Agent(model=server.model(), tools=tools, replay=True).run("Go")
        seen.append(result.tool_results[1].seen)
    assert seen[0] != seen[1] and result.replayed


@pytest.mark.parametrize("released", [False, True])
async def test_a_reply_to_shortened_results_stands_until_the_window_grows(server, released):
    server.script, outcomes = call_then_echo("sales"), []
    for window in (2048, 2048, 128_000):
        server.asked.clear()
        model = server.model(context_window=window)
        result = await Agent(model=model, tools=[returning("x " * 9000)], replay=True).run("Go")
        outcomes.append((len(server.asked), *notices(result)))
        if released:
            with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
                db.execute("UPDATE entries SET value = json_remove(value, '$.outline', '$.window')")
    assert [outcome[0] for outcome in outcomes] == [2, 0, 1]
    assert "cut to fit the context window" in outcomes[1][1]
    assert "context window has grown" in outcomes[2][1]
    assert len(server.asked[0].results[0]) > 17_000


async def test_a_miss_says_how_it_differs(server, monkeypatch):
    server.script = call_then_echo("sales")
    sales = returning("SECRET RESULT")
    changes = {
        "tools: +helper": {"tools": [sales, returning(1, "helper")]},
        "the result of `sales` changed": {"tools": [returning(2)]},
        "the description or parameters of `sales` changed": {
            "tools": [returning(1, description="New.")]
        },
        "the instructions changed": {"instructions": "Be brief."},
        "model: compatible/test → compatible/other": {"model": server.model(name="other")},
        "max_tokens: 4096 → 99": {"model": server.model(max_tokens=99)},
        "the model's address, version or settings changed": {"model": server.model(temperature=1)},
    }
    for number, (reason, change) in enumerate(changes.items()):
        path = f"{number}.sqlite"
        agent = Agent(model=server.model(), tools=[sales], instructions="SECRET RULE", replay=path)
        assert notices(await agent.run("SECRET QUESTION")) == []
        with pytest.raises(ReplayMissError) as missed:
            await agent.replace(**change, replay=Replay(path, "only")).run("SECRET QUESTION")
        assert f": {reason}." in str(missed.value)
        result = await agent.replace(**change).run("SECRET QUESTION")
        assert (notices(result), why.last_miss.in_full()) == ([f"Not replayed: {reason}."], reason)
    assert notices(await agent.run("Another question")) == []
    assert why.last_miss.in_full() == "the prompt, or a value in it, changed"
    stored = Path(path).read_bytes()
    assert b"SECRET QUESTION" not in stored and b"SECRET RULE" not in stored


async def test_going_on_after_a_limit_is_no_change(server, ping):
    server.script = for_ever()
    agent = Agent(model=server.model(), tools=[ping], replay=True)
    more = await agent.run(after=await agent.run("Go", max_steps=1), max_steps=1)
    assert (notices(more), why.last_miss.in_full()) == ([], "a limit ended the stored run here")


async def test_a_first_run_of_a_cascade_says_nothing_of_misses(server):
    agent = Agent(model=[server.model(name="cheap"), server.model()], accept=lambda draft: False)
    assert notices(await agent.replace(replay=True).run("Hi")) == []


@pytest.mark.parametrize("own_replay", [False, True])
async def test_an_inner_agent_with_its_callers_question_is_no_change(server, own_replay):
    server.script = lambda asked: call_then_echo("clerk", task="Go")(asked) if asked.tools else "Hi"
    clerk, heard = Agent("clerk", model=server.model(), replay=own_replay), []
    await Agent(model=server.model(), tools=[clerk], replay=True).run("Go", on_event=heard.append)
    inner = [event.innermost for event in heard if isinstance(event, events.Nested)]
    assert inner and not [event for event in inner if isinstance(event, why.NotReplayed)]


class Unversioned(Model):
    label = "mine"

    async def complete(self, request, context):
        raise AssertionError("It was asked.")


async def test_replay_only_holds_for_every_agent(server, monkeypatch):
    agent = Agent(model=server.model(), replay=True)
    await agent.run("Hi")
    monkeypatch.setenv("CASCADE_REPLAY", "only")
    for fresh in (Replay(mode="fresh"), Replay(mode="auto", since=1e12)):
        result = await agent.replace(replay=fresh).run("Hi")
        assert result.replayed and "forbids asking afresh" in notices(result)[0]
        with pytest.raises(ReplayMissError):
            await agent.replace(replay=fresh).run("New")
    for change, remedy in [
        ({"replay": False}, "replay=True"),
        ({"replay": Replay(mode="off")}, "replay=True"),
        ({"replay": False, "model": [server.model(name="cheap"), server.model()]}, "replay=True"),
        ({"model": Unversioned()}, "version"),
    ]:
        with pytest.raises(ReplayMissError, match=remedy):
            await agent.replace(**change).run("Hi")
    assert len(server.asked) == 1
    assert (await Agent(model=ScriptedModel(["Scripted."])).run("Hi")).output == "Scripted."


async def test_git_ignores_the_store_and_not_its_folder(server):
    subprocess.run(["git", "init", "-q"], check=True)
    for name in ("run [1].sqlite", "other.sqlite"):
        await Agent(model=server.model(), replay=f"results/{name}").run("Hi")
    Path("results/table.csv").touch()
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert listed.split() == ["results/.gitignore", "results/table.csv"]


def numbers(count):
    return pd.DataFrame({"n": range(count)})


@pytest.mark.parametrize("rounds", [0, 1, 3])
async def test_a_batch_that_a_budget_ended_is_free_to_run_again(server, ping, rounds):
    def script(asked):
        is_due = asked.may_call and len(asked.results) < rounds
        return calls("ping") if is_due else "word " * 40 * (1 + int(asked.prompt) % 9)

    server.script = script
    agent = Agent(model=server.model(), tools=[ping] * bool(rounds), replay=True)

    async def label(budget, rows):
        server.asked.clear()
        with cascade_nb.run(budget=budget):
            return await agent.map(rows, "{n}", concurrency=16)

    with pytest.warns(RuntimeWarning):
        first, bill = await label(0.05, numbers(60)), server.bill
        assert set(first.status) == {"completed", "budget"}
        for _ in range(2):
            again = await label(0.05, numbers(60))
            assert server.bill == bill and list(again.status) == list(first.status)
        rest = await label(0.05, numbers(60)[first.status == "budget"].tail(3))
    assert set(rest.status) == {"completed"}
    assert set((await label(1, numbers(60))).status) == {"completed"}


@pytest.mark.filterwarnings("ignore:1 of 6 rows")
async def test_a_higher_max_tokens_pays_for_the_cut_row_alone(server, api):
    server.script = lambda asked: "word " * (100 if asked.prompt == "3" else 2)
    model = server.model(api, max_tokens=50)
    first = await Agent(model=model, replay=True).map(numbers(6), "{n}")
    server.asked.clear()
    more = await Agent(model=replace(model, max_tokens=500), replay=True).map(numbers(6), "{n}")
    assert (first.status[3], set(more.status)) == ("truncated", {"completed"})
    assert [asked.prompt for asked in server.asked] == ["3"]


@pytest.mark.parametrize(("status", "times_asked"), [(401, 4), (403, 40)])
async def test_a_cheap_tier_that_refuses_its_key_is_told_of_once(server, status, times_asked):
    server.script = lambda asked: fail(status) if asked.model == "cheap" else "Hello."
    agent = Agent(model=[server.model(name="cheap"), server.model()], replay=True)
    with pytest.warns(RuntimeWarning, match=f"cheap answered {status}.*dearer") as warned:
        result = await agent.map(numbers(40), "{n}", concurrency=4)
    assert len(warned) == 1 and set(result.status) == {"completed"}
    assert times_asked - 4 < sum(asked.model == "cheap" for asked in server.asked) <= times_asked
    server.asked.clear()
    await agent.map(numbers(40), "{n}")
    assert server.asked == []


async def test_earlier_identities_cover_a_cascades_failures(server):
    server.script = lambda asked: fail(400) if asked.model == "cheap" else "Hello."
    old = Agent(model=[server.model(name="cheap"), server.model()], replay=True)
    await old.run("Hi")
    providers = old.plan().providers
    for provider in providers:
        provider.earlier_identities, provider.identity = [provider.identity], provider.label
    assert (await old.replace(model=providers).run("Hi")).replayed
