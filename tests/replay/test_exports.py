"""An export holds only what the model saw, and nothing damages a file that was there."""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cascade_nb import Agent, Replay, ReplayMissError, ReplayStoreError, events, tool
from cascade_nb.core.text import digest
from cascade_nb.notebook.magic.replay_command import replay_command
from cascade_nb.replay import store as store_module
from cascade_nb.replay.store import Entry, store_at
from tests.replay.stores import program
from tests.support.server import Say, call_then_echo, in_turn
from tests.support.services import PROFILES

STORE, FILE = Path(".cascade/replay.sqlite"), Path("replies.jsonl")
SAMPLES = Path(program.__file__).parent


def export(*flags, store=STORE):
    return replay_command(store, ["export", str(FILE), *flags])


def notices(result):
    return " ".join(event.text for event in result.events if isinstance(event, events.Notice))


def cached(value):
    return tool(name="read", cache=True)(lambda: value)


def fill(count):
    value = {"result": "x" * 300, "seen": "x" * 300, "portion": None}
    store_at(STORE).add(Entry(digest(number), "tool", number, value) for number in range(count))


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 400), st.integers(200, 3000), st.sampled_from([list, pd.Series, " ".join]))
def test_an_export_holds_the_records_that_the_model_saw_and_no_others(server, count, limit, shape):
    records = [f"person-{number}." for number in range(count)]
    server.script = lambda asked: "Done." if asked.results else Say(calls=[("read", {})])
    store_at(STORE).clear()
    agent = Agent(model=server.model(), tools=[cached(shape(records))], max_result_chars=limit)
    agent.replace(replay=True).run_sync("Go")
    assert "1 cached tool result" in export("--overwrite")
    text, sent = FILE.read_text(), server.asked[-1].results[0]
    assert [one for one in records if one in text] == [one for one in records if one in sent]
    assert '"table"' not in text
    assert agent.replace(replay=Replay(FILE, "only")).run_sync("Go").replayed


THINKERS = [one for one in PROFILES if one.default_effort and one.provider != "groq"]


@pytest.mark.parametrize("rules", THINKERS, ids=str)
async def test_reasoning_is_left_out_and_the_run_still_replays(server, ping, rules):
    # The repeated id makes the run give the second call another.
    call = Say(calls=[("same12345", "ping", {})])
    server.script = lambda asked: call if len(asked.results) < 2 else "Done."
    agent = Agent(model=server.hosted(rules), tools=[ping], replay=True)
    first = await agent.run("Go")
    export()
    natives = [json.loads(line)["value"]["native"] for line in FILE.read_text().splitlines()[1:]]
    assert first.messages[1].native and {one[0] for one in natives if one} == {"withheld"}
    again = await agent.replace(replay=Replay(FILE, "only")).run("Go")
    assert (again.output, again.iterations) == ("Done.", 2)
    with pytest.warns(RuntimeWarning, match="only read"):
        assert (await agent.replace(replay=FILE).run("More", after=again)).output == "Done."


async def test_an_export_is_of_this_kernel_and_never_drops_what_the_file_had(server):
    server.script = lambda asked: f"About {asked.prompt}"
    agent, store = Agent(model=server.model(), replay=True), store_at(STORE)
    await agent.run("salaries")
    store.used.clear()  # As after a restart, or in another notebook.
    await agent.run("penguins")
    assert "It holds 1 reply from compatible/test." in export()
    before = FILE.read_text()
    assert "salaries" not in before
    store.used.clear()
    for flags in ([], ["--used"], ["--overwrite"]):
        assert export(*flags).startswith("Nothing was added") and FILE.read_text() == before
    await agent.run("puffins")
    assert "keeps 1 entry from before" in export() and "penguins" in FILE.read_text()
    assert "keeps" not in export("--overwrite") and "penguins" not in FILE.read_text()
    assert "every notebook" in export("--all") and "salaries" in FILE.read_text()


CUT_OFF = """
import resource, signal, sys
from pathlib import Path
from cascade_nb.replay.recording import export_recording
from cascade_nb.replay.store import store_at
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
export_recording(store_at(".cascade"), Path("replies.jsonl"))
"""


@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_an_export_that_is_cut_off_leaves_the_file_as_it_was(handler):
    fill(1)
    export("--all")
    before = FILE.read_bytes()
    fill(100)
    ended = subprocess.run([sys.executable, "-B", "-c", CUT_OFF, handler], capture_output=True)
    assert b"nothing was changed" in ended.stderr if handler == "SIG_IGN" else ended.returncode < 0
    assert FILE.read_bytes() == before


def test_an_export_reads_only_the_entries_that_it_writes(monkeypatch):
    fill(2000)
    store_at(STORE).used.add(digest(7))
    made = []
    monkeypatch.setattr(store_module, "Entry", lambda *row: made.append(row) or Entry(*row))
    assert export().startswith("Wrote 1 entry") and len(made) == 1


def test_whichever_page_is_damaged_the_rest_is_exported():
    fill(120)
    whole, size = STORE.read_bytes(), 4096
    with closing(sqlite3.connect(STORE)) as db:
        (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name='entries'").fetchone()
    pages = [page for page in range(1, len(whole) // size) if page != root - 1]
    damaged = [whole[: p * size] + b"\xff" * size + whole[(p + 1) * size :] for p in pages]
    for number, data in enumerate([*damaged, whole[:-size]]):
        (copy := Path(f"{number}.sqlite")).write_bytes(data)
        said = export("--all", "--overwrite", store=copy)
        saved = len(FILE.read_text().splitlines()) - 1
        assert saved > 110 and ("damaged" in said) == (saved < 120), number
        assert copy.read_bytes() == data


async def test_a_reply_is_kept_while_a_cursor_is_open(server, monkeypatch):
    monkeypatch.setattr(store_module, "WRITE_WAIT_SECONDS", 0)
    fill(5)
    agent = Agent(model=server.model(), replay=True)
    with closing(sqlite3.connect(STORE)) as db:
        cursor = db.execute("SELECT * FROM entries")
        cursor.fetchone()
        assert notices(await agent.run("Hi")) == ""
        # The spend file is written in the background, so its journal comes and goes.
        databases = shutil.ignore_patterns("*.sqlite", "*.sqlite-journal")
        shutil.copytree(STORE.parent, "restarted", ignore=databases)
        assert (await agent.replace(replay=Replay("restarted", "only")).run("Hi")).replayed
        assert "1 reply" in export()
        cursor.close()
    await agent.run("Another")
    assert (await agent.replace(replay=shutil.copy(STORE, "alone.sqlite")).run("Hi")).replayed


@pytest.mark.parametrize("mode", ["auto", "fresh"])
def test_two_runs_that_ask_at_once_both_show_the_stored_reply(server, mode):
    agent = Agent(model=server.model(), replay=Replay(mode=mode))
    other = (
        "import sys; from cascade_nb import *\n"
        "model = ModelConfig('test', 'compatible', sys.argv[1], price=(1, 1))\n"
        "print(Agent(model=model, replay=True).run_sync('Hi').output)"
    )

    def script(asked):
        server.script = in_turn("Theirs")
        command = [sys.executable, "-c", other, f"{server.url}/v1"]
        assert subprocess.check_output(command, text=True) == "Theirs\n"
        return "Ours"

    server.script = script
    assert (
        agent.run_sync("Hi").output == agent.replace(replay=True).run_sync("Hi").output == "Theirs"
    )


@pytest.mark.parametrize("path", ["replies.sqlite", "data", "data/my run.db"])
async def test_git_takes_no_store_wherever_it_is(server, path):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("data").mkdir()
    Path("data/table.csv").touch()
    await Agent(model=server.model(), replay=path).run("Hi")
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    assert listed.split() == ["data/table.csv"]


async def test_an_approval_is_not_exported(server, ping):
    server.script = call_then_echo("ping")
    tools = [tool(approval=True)(ping)]
    agent = Agent(model=server.model(), tools=tools, approve=lambda _: True, replay=True)
    await agent.run("Go")
    assert store_at(STORE).counts()["approval"] == 1
    assert export("--all").startswith("Wrote 2 entries")
    assert (await agent.replace(replay=FILE).run("Go")).replayed


async def test_a_recording_is_read_in_place_of_a_store(server):
    agent = Agent(model=server.model(), replay=FILE)
    with pytest.raises(ReplayStoreError, match="cannot be read"):
        await agent.run("Hi")
    for question in ("Hi", "Bye"):
        await agent.replace(replay=True).run(question)
        export()
        assert (await agent.run(question)).replayed
    before = FILE.read_bytes()
    with pytest.raises(ReplayMissError):
        await agent.replace(replay=Replay(FILE, "only")).run("New")
    with pytest.warns(RuntimeWarning, match="not kept"):
        assert not (await agent.run("New")).replayed
    assert FILE.read_bytes() == before


TABLE = pd.DataFrame({"n": [1.5, None], "kind": pd.Categorical(["a", "b"])}, index=["x", "y"])


@pytest.mark.parametrize(
    ("value", "is_kept"),
    [(TABLE, True), (TABLE.n, True), (pl.DataFrame({"a": [1]}), True), (time.gmtime(0), False)],
)
async def test_a_cached_value_comes_back_as_it_was_or_the_view_says_so(server, value, is_kept):
    server.script = call_then_echo("read")
    agent = Agent(model=server.model(), tools=[cached(value)], replay=True)
    first, again = await agent.run("Go"), await agent.run("Go")
    result = again.tool_results[0]
    assert result.cached_at and ("is the text" in notices(again)) != is_kept
    assert value.equals(result.result) if is_kept else result.result == first.tool_results[0].seen


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("suffix", [".sqlite", ".jsonl"])
def test_what_a_release_stored_replays_and_so_does_its_export(release, suffix):
    copy = Path(shutil.copy(SAMPLES / f"release-{release}{suffix}", "."))
    results = program.play(Replay(copy, "only"))
    assert [(one.output, one.replayed) for one in results] == [("Done.", True)] * 2
    assert len(results[0].tool_results[2].result) == 100
    reordered = [program.reader, program.customers, program.sales]
    if release != "0.1.0":  # Its entries do not say in which order the tools were.
        assert all(one.replayed for one in program.play(Replay(copy, "only"), tools=reordered))
    assert copy.read_bytes() == (SAMPLES / copy.name).read_bytes()
    if suffix == ".sqlite":
        export("--all", store=copy)
        assert all(one.replayed for one in program.play(Replay(FILE, "only")))
