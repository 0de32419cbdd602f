"""Stops, limits and retries, judged by the server's own bill."""

import asyncio
import random
import re
import threading
from collections import Counter

import pandas as pd
import pytest

import cascade_nb
from cascade_nb import Agent, ScriptedModel, events, tool
from tests.batch.test_map import numbers, paid
from tests.support.server import Say, calls

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


async def until_asked(server, count, batch):
    """A batch that ends first raises its own error here, and does not leave the test waiting."""
    async with asyncio.timeout(50):
        while len(server.asked) < count:
            assert not batch.done(), batch.result()
            await asyncio.sleep(0.005)


def started(work):
    """A task that gives the frame, however the batch ends."""

    async def kept():
        try:
            return await work
        except asyncio.CancelledError as stop:
            return stop.partial

    return asyncio.create_task(kept())


async def test_a_stop_keeps_the_replies_in_flight_and_starts_no_more(server):
    gate = threading.Event()
    server.script = lambda asked: Say(asked.prompt, gate=gate if int(asked.prompt) >= 10 else None)
    agent = Agent(model=server.model(), replay=True)
    with cascade_nb.run(budget=0.5) as session:
        task = started(agent.map(numbers(50), "{n}", concurrency=4))
        await until_asked(server, 14, task)
        task.cancel()
        gate.set()
        frame = await task
    assert list(frame.status) == ["completed"] * 14 + ["stopped"] * 36
    assert session.summary()["cost"] == pytest.approx(float(server.bill))
    await agent.map(numbers(50), "{n}")
    assert len(server.asked) == 50


async def test_a_second_stop_cancels_them_and_they_do_not_sway_the_projection(server):
    server.script = lambda asked: Say("ok", delay=60 * (int(asked.prompt) >= 10))
    task = started(Agent(model=server.model()).map(numbers(50), "{n}", concurrency=2))
    await until_asked(server, 12, task)
    task.cancel()
    await asyncio.sleep(0.05)
    assert not task.done()
    task.cancel()
    frame = await task
    assert list(frame.status) == ["completed"] * 10 + ["stopped"] * 40
    assert frame.cost[10] > 100 * frame.cost[0]  # Booked at its worst case.
    projected = frame.attrs["cascade"]["cost"]["projected"]
    assert projected == pytest.approx(50 * float(server.bill) / 12, rel=0.05)


async def test_after_a_stop_no_tool_begins_and_no_row_that_waits_for_money_is_sent(server, ping):
    gate = threading.Event()
    server.script = lambda asked: "ok" if asked.results else Say(calls=[("ping", {})], gate=gate)
    agent = Agent(model=server.model(), tools=[ping], replay=True)
    with cascade_nb.run(budget=0.12):  # It has room for two worst cases at a time.
        task = started(agent.map(numbers(8), "{n}"))
        await until_asked(server, 2, task)
        task.cancel()
        gate.set()
        assert set((await task).status) == {"stopped"}
    assert (ping.runs, len(server.asked)) == (0, 2)
    await agent.map(numbers(8), "{n}")
    assert len(server.asked) == 16


async def test_a_batch_inside_a_tool_ends_at_the_tools_time_out(server):
    server.script = lambda asked: Say("late", delay=60)

    @tool(timeout_seconds=0.3)
    async def label() -> str:
        """Label the rows."""
        return await Agent(model=server.model()).map(numbers(2), "{n}")

    outer = Agent(model=ScriptedModel([cascade_nb.testing.call("label"), "Done."]), tools=[label])
    assert (await outer.run("Go.")).tool_results[0].state == "timeout"


def table(chance, count):
    """Texts that grow down the table, with gaps and repeats."""
    texts = [f"{n} " + "word " * (n * 4 + chance.randrange(40)) for n in range(count)]
    for n in chance.sample(range(1, count), count // 5):
        texts[n] = chance.choice([None, "", texts[0]])
    return pd.DataFrame({"text": texts})


async def test_the_budget_that_an_unfinished_batch_names_finishes_it(server):
    rows, agent = table(random.Random(0), 120), Agent(model=server.model(), replay=True)
    with pytest.warns(RuntimeWarning, match="Unfinished") as warned, cascade_nb.run(budget=0.015):
        frame = await agent.map(rows, "{text}")
    note, spent = str(warned[0].message), server.bill
    assert f"after {(frame.status != 'budget').sum()} of 120 rows" in note
    with cascade_nb.run(budget=float(re.search(r"budget=([\d.]+)", note)[1])):
        assert set((await agent.map(rows, "{text}")).status) == {"completed", "skipped"}
    to_finish = float(re.search(r"about \$([\d.]+)", note)[1])
    assert to_finish == pytest.approx(float(server.bill - spent), rel=0.15)


@pytest.mark.parametrize("seed", range(6))
async def test_in_any_order_no_row_is_lost_or_paid_twice(server, ping, seed):
    chance, with_tools = random.Random(seed), seed % 3 == 0
    rows, draws = table(chance, 40), chance.choice([1, 1, 2])
    texts = {text for text in rows.text.dropna() if text}
    stubborn = set(chance.sample(sorted(texts), 3))
    answered = Counter()

    def script(asked):
        text = asked.prompts[0]
        if with_tools and asked.may_call and not asked.results and len(asked.prompts) == 1:
            return calls("ping")
        if text in stubborn:
            return "junk"
        answered[text] += asked.may_call or not with_tools  # A forced wrap-up finishes no row.
        return Say(text.split()[0], delay=len(text) % 5 / 500)

    server.script = script
    agent = Agent(model=server.model(), tools=[ping] * with_tools, replay=True)

    async def step(stop_after=None, budget=None, **options):
        sent = []

        def on_event(event):
            if isinstance(event, events.RequestSent):
                sent.append(event)
                if len(sent) == stop_after:
                    task.cancel()

        options |= {"repeats": draws, "concurrency": chance.choice([1, 4, 16])}
        before = server.bill
        with cascade_nb.run(budget=budget):
            task = started(agent.map(rows, "{text}", int, on_event=on_event, **options))
            frame = await task
        assert len(frame) == options.get("sample", len(rows)) * draws
        assert paid(frame) == pytest.approx(float(server.bill - before))
        done = frame[frame.status == "completed"]
        assert list(done.output) == [int(rows.text[n].split()[0]) for n in done.index]
        return frame

    for _ in range(6):
        options = chance.choice(
            [
                {"sample": 10, "seed": chance.choice([None, 1])},
                {"stop_after": chance.randint(1, 12)},
                {"budget": chance.uniform(0.005, 0.03)},
                {"budget": chance.uniform(0.005, 0.05), "stop_after": chance.randint(1, 12)},
            ]
        )
        await step(**options, retry_failed=chance.random() < 0.3, details=chance.random() < 0.5)
    stubborn.clear()
    last = await step(retry_failed=True)
    has_text = [text in texts for text in rows.text[last.index]]
    assert list(last.status) == ["completed" if one else "skipped" for one in has_text]
    assert answered == dict.fromkeys(texts, draws)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("part", ["sample", "start"])
async def test_the_projection_is_within_15_percent_of_the_bill(server, part, seed):
    chance = random.Random(seed)
    rows = table(chance, 100)
    lengths = {text: chance.randrange(40, 120) for text in rows.text.dropna()}
    server.script = lambda asked: "x" * lengths[asked.prompt]
    agent = Agent(model=server.model(), replay=True)
    with cascade_nb.run(budget=0.015 if part == "start" else None):
        options = {"sample": 15, "seed": seed} if part == "sample" else {}
        some = await agent.map(rows, "{text}", **options)
    assert (some.status == "completed").sum() < 40
    await agent.map(rows, "{text}")
    assert some.attrs["cascade"]["cost"]["projected"] == pytest.approx(float(server.bill), rel=0.15)
