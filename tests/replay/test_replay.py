import asyncio
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import cascade_nb
from cascade_nb import (
    Agent,
    Replay,
    ReplayMissError,
    ReplayStoreError,
    Workflow,
    WorkflowConfigurationError,
    tool,
)
from cascade_nb.replay.recording import export_recording, import_recording
from cascade_nb.replay.store import store_at
from tests.support.kernel import wait_for
from tests.support.server import KEY, Say, call_then_echo, fail, for_ever, in_turn

STORE = Path(".cascade/replay.sqlite")


@pytest.mark.parametrize(
    ("limits", "steps", "status"),
    [
        ({}, 3, "max_iterations"),
        ({"max_tool_calls": 2}, 9, "max_tool_calls"),
        ({"budget": 0.025}, 999, "budget"),
    ],
)
@pytest.mark.parametrize("mode", ["auto", "only"])
async def test_a_limited_run_replays_with_no_key(server, api, ping, limits, steps, status, mode):
    server.script = for_ever()
    model = server.model(api)
    with cascade_nb.run(**limits):
        first = await Agent(model=model, tools=[ping], replay=True).run("Go", max_steps=steps)
    sent, runs = len(server.asked), ping.runs
    keyless = Agent(model=replace(model, api_key=None), tools=[ping], replay=Replay(mode=mode))
    with cascade_nb.run(**limits) as session:
        again = await keyless.run("Go", max_steps=steps)
    assert (again.output, again.status, again.messages) == (first.output, status, first.messages)
    assert (len(server.asked), ping.runs) == (sent, 2 * runs)
    assert (first.replayed, again.replayed, again.total_cost) == (False, True, 0)
    assert session.summary()["cost_replayed"] == first.total_cost
    assert KEY.encode() not in STORE.read_bytes()
    assert (STORE.parent / ".gitignore").read_text().endswith("*\n")


async def test_a_higher_budget_pays_only_for_the_new_part(server, ping):
    server.script = for_ever()
    agent = Agent(model=server.model(), tools=[ping], replay=True)
    with cascade_nb.run(budget=0.025):
        first = await agent.run("Go", max_steps=999)
    server.asked.clear()
    with cascade_nb.run(budget=0.05):
        more = await agent.run("Go", max_steps=999)
    assert more.iterations > first.iterations == len(server.asked[0].results)
    assert more.total_cost < 0.05 - first.total_cost / 2
    server.asked.clear()
    with cascade_nb.run(budget=0.025):
        again = await agent.run("Go", max_steps=999)
    assert (again.messages, server.asked) == (first.messages, [])


async def test_a_stored_reply_counts_once_and_is_never_refused(server):
    agent = Agent(model=server.model(), replay=True)
    with cascade_nb.run(budget=1) as session:
        cost = (await agent.run("Hi")).total_cost
        await agent.run("Hi")
    assert session.summary()["budget_remaining"] == pytest.approx(1 - cost, abs=1e-12)
    with cascade_nb.run(budget=0):
        assert (await agent.run("Hi")).output == "Hello."


async def test_broken_attempts_count_on_replay_too(server, ping):
    broken = iter([Say("x", broken="drop")])
    server.script = lambda asked: next(broken, None) or for_ever()(asked)
    for _ in range(2):
        with cascade_nb.run(budget=0.04):
            agent = Agent(model=server.model(), tools=[ping], replay=True)
            result = await agent.run("Go", max_steps=999)
    assert result.replayed


async def test_any_change_goes_live_from_that_point(server):
    server.script, value = call_then_echo("read"), 1
    read = tool(name="read")(lambda: value)
    agent = Agent(model=server.model(), tools=[read], replay=True)

    async def requests(one, prompt="Go"):
        server.asked.clear()
        await one.run(prompt)
        return len(server.asked)

    assert [await requests(agent), await requests(agent), await requests(agent, "Go!")] == [2, 0, 2]
    for change in [
        {"model": server.model(name="other")},
        {"model": server.model(temperature=0)},
        {"model": server.model(max_tokens=99)},
        {"model": server.model(extra_body={"seed": 1})},
        {"instructions": "Be brief."},
        {"tools": [tool(name="read", description="New.")(lambda: value)]},
        {"replay": Replay(mode="fresh")},
        {"replay": False},
    ]:
        assert await requests(agent.replace(**change)) == 2, change
    assert await requests(agent.replace(model=server.model(stream=False, retries=9))) == 0
    value = 2
    assert await requests(agent) == 1
    assert (await agent.run("Go")).output == "Got 2"


async def test_a_cut_off_reply_stands_until_more_is_allowed(server):
    server.script = in_turn("word " * 2000)
    outcomes = []
    for budget in (0.01, 0.01, 1, 0.01):
        with cascade_nb.run(budget=budget):
            result = await Agent(model=server.model(), replay=True).run("Write")
        outcomes.append((result.status, result.replayed))
    assert outcomes == [
        ("budget", False),
        ("budget", True),
        ("completed", False),
        ("completed", True),
    ]


def test_a_workflow_replays(server):
    flow = Workflow("w").step(Agent(model=server.model(), replay=True))
    flow.step(Agent("second", model=server.model(), replay=True))
    assert [flow.run("Go").replayed, flow.run("Go").replayed, len(server.asked)] == [False, True, 2]


async def test_identical_requests_in_flight_share_one_reply(server):
    server.script = in_turn(fail(400), Say("Hello.", delay=0.05))
    agent = Agent(model=server.model(), replay=True)
    with cascade_nb.run(budget=1):
        failed, *results = await asyncio.gather(
            *(agent.run("Hi") for _ in range(9)), return_exceptions=True
        )
    assert "400" in str(failed) and len(server.asked) == 2
    assert [result.replayed for result in results] == [False] + [True] * 7


async def test_the_environment_sets_the_mode(server, monkeypatch):
    agent = Agent(model=server.model(), replay=True)
    monkeypatch.setenv("CASCADE_REPLAY", "off")
    await agent.run("Hi")
    assert not STORE.parent.exists()
    monkeypatch.setenv("CASCADE_REPLAY", "only")
    with pytest.raises(ReplayMissError, match="CASCADE_REPLAY"):
        await agent.run("Hi")
    monkeypatch.setenv("CASCADE_REPLAY", "of")
    with pytest.raises(WorkflowConfigurationError, match="auto, fresh, only, off"):
        await agent.run("Hi")
    assert len(server.asked) == 1


async def test_an_old_approval_does_not_count(server, ping):
    server.script, answers = call_then_echo("ping"), [False, True]
    guarded = tool(approval=True)(ping)
    agent = Agent(
        model=server.model(), tools=[guarded], replay=True, approve=lambda _: answers.pop()
    )
    await agent.run("Go")
    assert "denied" in (await agent.run("Go")).output
    assert (ping.runs, answers) == (1, [])


async def test_cached_tools(server):
    runs = []

    def make(factor):
        @tool(cache=True)
        def slow(n: int):
            runs.append(n)
            return {"n": n * factor} if n else pd.DataFrame({"a": [1]})

        return slow

    server.script = lambda a: (
        Say(calls=[("slow", {"n": n}) for n in range(3)]) if a.may_call else "Done."
    )

    async def run(one):
        with cascade_nb.run(max_tool_calls=2):
            return await Agent(model=server.model(), tools=[one], replay=True).run("Go")

    first, again = await run(make(1)), await run(make(1))
    frame, record, capped = again.tool_results
    assert (runs, again.replayed, capped.state) == ([0, 1], True, "capped")
    assert frame.result.equals(first.tool_results[0].result) and record.result == {"n": 1}
    assert "cached, " in again._repr_mimebundle_()["text/html"]
    assert (await run(make(2))).tool_results[1].result == {"n": 2}

    @tool(cache=True)
    def slow(n: int):
        return "edited"

    assert (await run(slow)).tool_results[1].result == "edited"


WRITER = """
import itertools, sys
from cascade_nb import Agent, ModelConfig
agent = Agent(model=ModelConfig("test", "compatible", sys.argv[1], price=(1, 1)), replay=True)
with open(sys.argv[2], "w", buffering=1) as log:
    for n in itertools.count():
        print(agent.run_sync(f"{sys.argv[2]} {n}").output, file=log)
"""


async def test_two_writers_and_kill_9(server):
    server.script = lambda asked: asked.prompt
    logs = [Path("a"), Path("b")]

    def finished(log):
        return log.read_text().split("\n")[:-1] if log.exists() else []

    command = [sys.executable, "-c", WRITER, f"{server.url}/v1"]
    writers = [subprocess.Popen([*command, log]) for log in logs]
    try:
        wait_for(lambda: all(len(finished(log)) > 30 for log in logs))
        writers[0].kill()
        so_far = len(finished(logs[1]))
        wait_for(lambda: len(finished(logs[1])) > so_far + 10)
    finally:
        for writer in writers:
            writer.kill()
            writer.wait()
    agent = Agent(model=server.model(), replay=Replay(mode="only"))
    for prompt in finished(logs[0]) + finished(logs[1]):
        assert (await agent.run(prompt)).output == prompt


def sql(statement):
    def apply(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute(statement)

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b"not a database" * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (sql("UPDATE entries SET value = '{'"), "damaged"),
        (sql("UPDATE entries SET value = '{}'"), "damaged"),
        (sql("PRAGMA application_id = 7"), "other program"),
        (sql("PRAGMA user_version = 2"), "newer"),
    ],
)
async def test_a_damaged_or_newer_store_is_left_untouched(server, damage, message):
    await Agent(model=server.model(), replay=True).run("Hi")
    path = Path(shutil.copy(STORE, "copy.sqlite"))
    damage(path)
    before = path.read_bytes()
    with pytest.raises(ReplayStoreError, match=f"copy.sqlite.*{message}"):
        await Agent(model=server.model(), replay=path).run("Hi")
    assert (path.read_bytes(), len(server.asked)) == (before, 1)


async def test_a_folder_that_cannot_be_written(server):
    Path("file").touch()  # Permissions would not stop root.
    with pytest.warns(RuntimeWarning, match="cannot be used"):
        result = await Agent(model=server.model(), replay="file/replay.sqlite").run("Hi")
    assert result.output == "Hello."


@pytest.mark.parametrize(
    ("pragma", "cause"), [("max_page_count = 1", "full"), ("query_only = 1", "readonly")]
)
async def test_a_full_or_read_only_store_still_gives_the_answer(server, pragma, cause):
    agent = Agent(model=server.model(), replay=True)
    await agent.run("Hi")
    store_at(STORE)._submit(lambda database: database.execute(f"PRAGMA {pragma}").close()).result()
    server.script = in_turn("long " * 3000)
    with pytest.warns(RuntimeWarning, match=cause):
        assert len((await agent.run("More")).output) == 15_000
    assert (await agent.run("Hi")).replayed


async def test_deleting_the_folder_empties_the_store(server, monkeypatch, tmp_path):
    # Charges are written in the background, which would race with the deletion.
    monkeypatch.setenv("CASCADE_SPEND", str(tmp_path / "spend.sqlite"))
    agent = Agent(model=server.model(), replay=True)
    await agent.run("Hi")
    shutil.rmtree(STORE.parent)
    assert not (await agent.run("Hi")).replayed


async def test_a_store_in_the_users_own_folder_hides_nothing_from_git(server):
    await Agent(model=server.model(), replay="mine.sqlite").run("Hi")
    assert not Path(".gitignore").exists()


@pytest.mark.parametrize(
    "saved", [lambda b: b, lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n\r\n")]
)
async def test_a_recording_carries_a_store(server, saved):
    await Agent(model=server.model(), replay=True).run("Größe?")
    file = Path("recording.jsonl")
    export_recording(store_at(STORE), file)
    file.write_bytes(saved(file.read_bytes()))
    import_recording(store_at("other.sqlite"), file)
    assert (await Agent(model=server.model(), replay="other.sqlite").run("Größe?")).replayed


@pytest.mark.parametrize("text", ["my notes", '{"format": "other", "version": 1}'])
def test_only_a_recording_is_read_or_overwritten(text):
    notes = Path("notes.txt")
    notes.write_text(text)
    for action in (import_recording, export_recording):
        with pytest.raises(ReplayStoreError, match="not an intact"):
            action(store_at(STORE), notes)
    assert notes.read_text() == text


async def test_cached_tools_of_one_class_or_factory_stay_apart(server):
    class Shop:
        def __init__(self, name):
            self.name, self.calls = name, 0

        @tool(cache=True)
        def read(self):
            self.calls += 1
            return f"{self.name} {self.calls}"

    def reader(source):
        calls = 0

        @tool(cache=True)
        def read():
            nonlocal calls
            calls += 1
            return f"{source[0]} {calls}"

        return read

    server.script = call_then_echo("read")
    for make in (
        lambda name: Shop(name).read,
        lambda name: reader((Path(name),)),
        lambda name: reader(pd.Series([name])),
    ):
        a, b = make("a"), make("b")
        runs = [
            Agent(model=server.model(), tools=[one], replay=True).run("Go") for one in (a, b, a)
        ]
        assert [(await run).output for run in runs] == ["Got a 1", "Got b 1", "Got a 1"]


async def test_an_empty_reply_is_a_failure_and_is_not_stored(server):
    server.script = in_turn("", "An answer.")
    agent = Agent(model=server.model(), replay=True)
    assert [(await agent.run("Hi")).output for _ in range(2)] == [None, "An answer."]
