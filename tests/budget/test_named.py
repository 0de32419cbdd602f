"""Named budgets and the spend file, judged by the bill that the server keeps."""

import asyncio
import os
import random
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import pytest

import cascade_nb
from cascade_nb import Agent, CascadeError, ScriptedModel, WorkflowConfigurationError
from cascade_nb.budget import named, spend_file
from cascade_nb.budget.spend_file import Charge, Reservation, SpendFile
from cascade_nb.notebook.magic.budgets import spend_command
from tests.support.kernel import PYTHONPATH, wait_for
from tests.support.server import Say, fail, for_ever, in_turn

HERE = Path(__file__).parent
FILE = Path(".cascade/spend.sqlite")
CENT = 10**10


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.fixture
def set_clock(monkeypatch):
    return lambda text: monkeypatch.setattr(spend_file, "now", lambda: moment(text))


@pytest.fixture
def agent(server):
    server.script = in_turn(Say("Hello.", fill=True))
    return Agent(model=server.model(max_tokens=256))


def restart():
    """Leave this process knowing no more than a new one would."""
    cascade_nb.spend()
    named._books.clear()


def left(name):
    return cascade_nb.run(name=name).summary()["budget_remaining"]


async def until_refused(agent, name):
    with cascade_nb.run(name=name):
        while (result := await agent.run("Hi")).status == "completed":
            pass
    return result.reason


@contextmanager
def another_process():
    with closing(SpendFile(FILE)) as file, file.transaction():
        yield file


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks its workers.")
def test_eight_processes_race_with_kills_restarts_and_a_months_end(server, tmp_path, set_clock):
    """A kill is aimed at a request that the server has billed, or else comes at any moment."""
    limit, chance, clock, bills = Fraction("0.25"), random.Random(31), tmp_path / "now", Counter()
    month, charge, billing, booked = "January", server.charge, threading.Lock(), []

    def charge_by_month(asked, say):
        with billing:
            with another_process() as file:
                promised = sum(one.reserved + one.held for one in file.reservations())
                booked.append(promised + file.standing("shared", spend_file.now()).cost)
            before, turn = server.bill, charge(asked, say)
            bills[month] += server.bill - before
        return turn

    def turn_clock(text):
        set_clock(text)
        clock.with_suffix(".new").write_text(str(moment(text)))
        clock.with_suffix(".new").replace(clock)

    def start():
        print(file=parent.stdin, flush=True)
        return int(parent.stdout.readline())

    def kill_and_restart(times):
        for _ in range(times):
            asked = len(server.asked)
            time.sleep(chance.uniform(0, 0.1))
            deadline = time.monotonic() + 0.5 * chance.choice([0, 1])
            wait_for(lambda: len(server.asked) > asked or time.monotonic() > deadline)  # noqa: B023
            os.kill(workers.pop(chance.randrange(8)), signal.SIGKILL)
            workers.append(start())
            billed = server.bill
            assert cascade_nb.spend().cost.sum() >= billed - 1e-12

    server.script, server.charge = for_ever(fill=True, delay=0.2), charge_by_month
    server.bytes_per_token = 1  # The bill is then close to the bound, so an overrun would show.
    turn_clock("2027-01-31 23:59:58")
    cascade_nb.run(budget=float(limit), name="shared", per="month")
    command = [sys.executable, HERE / "spender.py", f"{server.url}/v1", clock]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    env = os.environ | {"PYTHONPATH": PYTHONPATH}
    with subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes) as parent:
        try:
            workers = [start() for _ in range(8)]
            wait_for(lambda: bills["January"] > limit / 4, 120)
            kill_and_restart(3)
            wait_for(lambda: left("shared") < 0.04, 120)
            with billing:
                month = "February"
                turn_clock("2027-02-01 00:00:01")
            wait_for(lambda: bills["February"] > limit / 4, 120)
            kill_and_restart(3)
            wait_for(lambda: left("shared") < 0.01, 120)
            time.sleep(0.5)
        finally:
            os.killpg(parent.pid, signal.SIGKILL)
    assert all(limit / 3 < bill <= limit for bill in bills.values()) and len(bills) == 2
    assert max(booked) <= limit * 100 * CENT  # It would hold if each had cost its worst case.
    assert cascade_nb.spend().cost.sum() >= server.bill - 1e-12


async def test_a_class_of_thirty(agent, server, tmp_path, monkeypatch, set_clock):
    set_clock("2027-03-10 09:00")
    monkeypatch.setenv("CASCADE_SPEND", str(tmp_path / "course" / "spend.sqlite"))
    students, bills, told = [f"class/student{n:02}" for n in range(30)], {}, {}
    cascade_nb.run(budget=0.145, name="class", per="month")
    for name in students:
        cascade_nb.run(budget=0.008, name=name, per="week")
    for name in students:
        restart()
        (home := tmp_path / "home" / name).mkdir(parents=True)
        monkeypatch.chdir(home)
        before, told[name] = server.bill, await until_refused(agent, name)
        bills[name] = float(server.bill - before)
    assert 0.135 < server.bill <= 0.145 and max(bills.values()) <= 0.008
    assert '"class/student00" of $0.008 a week; it renews on 15 March 2027' in told[students[0]]
    assert '"class"' not in told[students[0]]
    assert '"class" of $0.145 a month; it renews on 1 April 2027' in told[students[-1]]
    spent = cascade_nb.spend().groupby("budget").cost.sum().to_dict()
    assert spent == pytest.approx({name: bill for name, bill in bills.items() if bill})
    report = " ".join(repr(spend_command("")).split())
    assert f"class/student00 ${bills[students[0]]:.4f} $0.008 a week" in report
    assert not list(tmp_path.glob("home/**/*.sqlite"))
    with pytest.raises(WorkflowConfigurationError, match="Did you mean 'class/student07'"):
        cascade_nb.run(name="class/studnet07")


@pytest.mark.parametrize(
    ("per", "spent_at", "last_moment", "renewal"),
    [
        ("day", "2027-01-05 00:00", "2027-01-05 23:59:59", "2027-01-06"),
        ("week", "2026-12-28 00:00", "2027-01-03 23:59:59", "2027-01-04"),
        ("month", "2028-02-01 00:00", "2028-02-29 23:59:59", "2028-03-01"),
        ("month", "2027-12-01 00:00", "2027-12-31 23:59:59", "2028-01-01"),
    ],
)
async def test_periods_follow_the_calendar(agent, set_clock, per, spent_at, last_moment, renewal):
    set_clock(spent_at)
    cascade_nb.run(budget=0.005, name="thesis", per=per)
    reason = await until_refused(agent, "thesis")
    day = datetime.fromisoformat(renewal)
    assert f"renews on {day.day} {day:%B %Y} at 00:00 UTC" in reason
    set_clock(last_moment)
    assert left("thesis") < 0.003
    cascade_nb.run(budget=0.006, name="thesis")  # It keeps its period.
    set_clock(renewal)
    assert left("thesis") == 0.006
    assert (
        cascade_nb.run(budget=0.006, name="thesis", per="none").summary()["budget_remaining"]
        < 0.004
    )


async def test_a_replay_is_not_counted_and_a_higher_limit_goes_on(server, ping):
    server.script = lambda asked: for_ever(fill=True)(asked) if len(asked.results) < 6 else "Done."
    agent = Agent(model=server.model(max_tokens=300), tools=[ping], replay=True)

    async def run_all(limit):
        restart()
        with cascade_nb.run(budget=limit, name="thesis"):
            result = await agent.run("Go", max_steps=20)
        assert left("thesis") == pytest.approx(limit - server.bill)
        return result.status, result.replayed

    assert await run_all(0.02) == ("budget", False)
    assert await run_all(0.02) == ("budget", True)
    assert await run_all(0.04) == ("completed", False)
    assert await run_all(float(server.bill)) == ("completed", True)


async def test_two_names_both_count(agent, server):
    grant, thesis = cascade_nb.run(0.01, name="grant"), cascade_nb.run(1, name="Zoë's thesis")
    with grant, thesis, cascade_nb.run(name="grant"):
        await agent.run("Hi")
    assert list(cascade_nb.spend().budget) == ["Zoë's thesis, grant"]
    assert (left("grant"), left("Zoë's thesis")) == pytest.approx(
        (0.01 - server.bill, 1 - server.bill)
    )


async def test_another_processes_request_is_waited_for_until_it_is_overdue(agent, set_clock):
    set_clock("2027-01-31 23:59:00")
    cascade_nb.run(budget=0.05, name="thesis", per="month")
    theirs = Reservation("r", "c", "elsewhere 1 1", spend_file.now(), "m", 5 * CENT, 0, "thesis")
    with another_process() as file:
        assert file.reserve(theirs) and not file.reserve(theirs._replace(run="other"))
    set_clock("2027-02-01 00:00:30")
    with cascade_nb.run(name="thesis"):
        waiting = asyncio.create_task(agent.run("Hi"))
    assert not (await asyncio.wait([waiting], timeout=0.3))[0]
    set_clock("2027-02-01 00:02:00")
    assert "other processes have reserved $0.05" in (await waiting).reason
    set_clock("2027-02-01 02:00:00")
    wait_for(lambda: left("thesis") == 0)
    assert "$0.05 that is assumed" in await until_refused(agent, "thesis")
    for _ in range(2):  # Its owner was only suspended, and settles after all.
        with another_process() as file:
            file.settle(Charge("c", spend_file.now(), "m", CENT, False, "thesis"))
        assert left("thesis") == 0.04


async def test_the_file_has_the_last_word_on_a_reservation(agent, server, monkeypatch):
    """Another process takes the money after this one has looked, and before it reserves."""
    monkeypatch.setattr(named.Book, "refresh", lambda *_, **__: None)
    with cascade_nb.run(budget=0.05, name="class/ada"):
        with another_process() as file:
            file.set_limit("class", 5 * CENT, None)
            file.settle(Charge("c", time.time(), "m", 5 * CENT, False, "class/alan"))
        assert '$0 is left of the budget "class"' in (await agent.run("Hi")).reason
    assert server.asked == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
def test_a_forked_worker_stays_under_the_budget():
    program = """
import asyncio, multiprocessing, cascade_nb
def ask(_):
    model = cascade_nb.ScriptedModel(["x" * 999], price=(0, 10), max_tokens=250)
    agent = cascade_nb.Agent(model=model)
    return str(asyncio.run(agent.run("Hi")).status)
with cascade_nb.run(0.01, name="thesis"), multiprocessing.get_context("fork").Pool(3) as pool:
    print(pool.map(ask, range(12)).count("completed"))
"""
    env = os.environ | {"PYTHONPATH": PYTHONPATH}
    assert subprocess.check_output([sys.executable, "-c", program], env=env, timeout=100) == b"4\n"


def test_what_a_killed_process_had_in_flight_is_assumed():
    cascade_nb.run(budget=0.05, name="thesis")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        owner = spend_file.owner_of(process.pid)
        with another_process() as file:
            file.reserve(Reservation("r", "c", owner, time.time(), "m", CENT, 3 * CENT, "thesis"))
        assert left("thesis") == 0.05
        process.kill()
    wait_for(lambda: left("thesis") == 0.04)
    assert cascade_nb.spend()[["cost", "assumed"]].values.tolist() == [[0.01, True]]


async def test_a_stop_is_assumed_and_a_refused_request_is_free(agent, server):
    server.script = in_turn(fail(429), Say("Hello.", gate=server.closing))
    with cascade_nb.run(budget=1, name="thesis"):
        task = asyncio.create_task(agent.run("Hi"))
        await asyncio.to_thread(wait_for, lambda: server.bill)
        task.cancel()
        await asyncio.wait([task])
    frame = cascade_nb.spend()
    assert list(frame.assumed) == [True] and frame.cost[0] > server.bill
    with another_process() as file:
        assert file.reservations() == []


@contextmanager
def locked(book):
    with closing(sqlite3.connect(FILE)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def refusing(book, pragma):
    """Root ignores permissions, and a test has no disk to fill, so SQLite is told to refuse."""

    def connect(*arguments, **options):
        db = real(*arguments, **options)
        if arguments[0] == book.path:
            db.execute(pragma)
        return db

    real = sqlite3.connect
    book.read(lambda file: None)
    book._thread.submit(book._file.close).result()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect)
        yield
    book._thread.submit(book._file.close).result()


@contextmanager
def changed(change):
    whole = FILE.read_bytes()
    FILE.write_bytes(broken := change(whole))
    yield
    assert FILE.read_bytes() == broken
    FILE.write_bytes(whole)


TROUBLES = {
    "is locked": locked,
    "cannot be written": lambda book: refusing(book, "PRAGMA query_only = 1"),
    "is on a full disk": lambda book: refusing(book, "PRAGMA max_page_count = 1"),
    "is damaged .file is not": lambda book: changed(lambda whole: b"x" * len(whole)),
    "is damaged .*malformed": lambda book: changed(
        lambda whole: whole[:24] + b"9999" + whole[28:5000]
    ),
    "has format 2": lambda book: changed(lambda b: b[:24] + b"9999" + b[28:63] + b"\2" + b[64:]),
}


@pytest.mark.parametrize("trouble", TROUBLES)
async def test_a_file_in_trouble_stops_a_named_budget_alone(server, monkeypatch, caplog, trouble):
    monkeypatch.setattr(spend_file, "LOCK_WAIT_SECONDS", 0.05)
    # With so long a name, each row needs a new page.
    agent = Agent(model=server.model(name="m" * 5000), replay=True)
    session = cascade_nb.run(budget=1, name="thesis")
    with TROUBLES[trouble](named.current_book()):
        message = f'Nothing is sent under the budget "thesis". The spend file .*{trouble}'
        with session, pytest.raises(CascadeError, match=message):
            await agent.run("One")
        with session, pytest.raises(CascadeError, match=message):
            await agent.map([{"n": n} for n in range(50)], "{n}")
        assert server.asked == []
        assert (await agent.run("Two")).output == "Hello."
        named.current_book().refresh(wait=True, max_age=0)
        wait_for(lambda: "Charges are kept in memory" in caplog.text)
        with suppress(CascadeError):
            cascade_nb.spend()  # The file's thread is idle after this.
    with session:
        assert (await agent.run("Three")).output == "Hello."
    assert cascade_nb.spend().cost.sum() == pytest.approx(server.bill)


async def test_a_deleted_file_grants_nothing(agent, server):
    with cascade_nb.run(budget=1, name="thesis"):
        shutil.rmtree(FILE.parent)
        with pytest.raises(CascadeError, match="no budget named 'thesis'"):
            await agent.run("Hi")
    assert server.asked == []


async def test_what_is_recorded(agent, server, set_clock):
    await agent.run("A secret question")
    await Agent(model=ScriptedModel(["Hi."], price=(2, 10)), replay="elsewhere.sqlite").run("Hi")
    assert cascade_nb.spend().empty and not FILE.exists()
    before, stored = server.bill, agent.replace(replay=True)
    for day in ("2027-01-01", "2027-01-02"):
        set_clock(day)
        await stored.run("A secret question")
    await Agent(model=server.model(price=None, name="odd"), replay=True).run("Hi")
    frame = cascade_nb.spend()
    assert list(frame) == ["time", "model", "cost", "assumed", "budget"]
    assert (frame.cost[0], list(frame.cost.isna())) == (float(before), [False, True])
    assert frame.time[0] == datetime(2027, 1, 1, tzinfo=UTC) and b"secret" not in FILE.read_bytes()
    assert [len(cascade_nb.spend(since)) for since in ("12h", "1w", "2027-01-02")] == [1, 2, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": 1, "per": "month"}, "goes with a limit and a name"),
        ({"budget": 1, "name": "a", "per": "year"}, "day, week or month"),
        ({"budget": 1e9, "name": "a"}, "at the most"),
        ({"name": "a"}, "no budget named"),
        *[({"budget": 1, "name": name}, "cannot name") for name in ("", "a//b", "a, b", "a\n.", 5)],
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(WorkflowConfigurationError, match=message):
        cascade_nb.run(**arguments)
    assert not FILE.exists()


@pytest.mark.skipif(os.name != "posix", reason="It needs Unix permissions.")
def test_a_groups_folder_shares_its_file(tmp_path, monkeypatch):
    tmp_path.chmod(0o2775)
    monkeypatch.setenv("CASCADE_SPEND", str(tmp_path))
    cascade_nb.run(budget=1, name="class")
    assert (tmp_path / "spend.sqlite").stat().st_mode & (
        stat.S_IWGRP | stat.S_IWOTH
    ) == stat.S_IWGRP


def test_the_sample_of_version_1_opens(set_clock):
    FILE.parent.mkdir()
    shutil.copy(HERE / "spend-version-1.sqlite", FILE)
    set_clock("2027-01-20")
    assert (left("class"), left("class/ada"), left("thesis")) == (98.25, 3, 19.75)
    assert cascade_nb.spend().drop(columns="time").fillna(-1).values.tolist() == [
        ["openai/one", 4.0, False, "class/ada"],
        ["openai/one", 1.25, False, "class/ada"],
        ["anthropic/two", 0.25, True, "thesis"],
        ["compatible/unpriced", -1, False, -1],
        ["openai/one", 0.5, True, "class/ada"],
    ]


def charges_on_disk():
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(FILE)) as db:
        return db.execute("SELECT count(*) FROM charges").fetchone()[0]


@pytest.mark.parametrize("seconds", [0.2, 3600])
async def test_gathered_charges_are_written_in_time_and_at_the_end(server, monkeypatch, seconds):
    monkeypatch.setattr(named, "_GATHER_SECONDS", seconds)
    server.script = for_ever("busy")

    def busy():
        # It holds the event loop, so no timer of the loop's could make the write.
        if len(server.asked) == 1 or seconds < 1:
            wait_for(lambda: charges_on_disk() == len(server.asked))

    result = await Agent(model=server.model(), tools=[busy], replay=True).run("Go", max_steps=3)
    assert [one.state for one in result.tool_results] == ["ok"] * 3
    wait_for(lambda: charges_on_disk() == 4)
