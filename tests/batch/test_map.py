import subprocess
import sys
import time
from collections import Counter
from fractions import Fraction

import pandas as pd
import pydantic
import pytest

import cascade_nb
from cascade_nb import (
    Agent,
    ProviderExecutionError,
    ScriptedModel,
    WorkflowConfigurationError,
    events,
)
from cascade_nb.batch import pacing
from tests.support.kernel import wait_for
from tests.support.server import Say, calls, fail, for_ever, in_turn

ECHO = Agent(model=ScriptedModel(lambda request: request.messages[0].content))


def numbers(count):
    return pd.DataFrame({"n": range(count)})


def paid(frame):
    return frame.attrs["cascade"]["cost"]["paid"]


def echo(asked):
    return asked.prompt


async def test_awkward_frames_come_out_right():
    frame = pd.DataFrame(
        {"id": [1, 2, 3, 4], "x": [0.5, None, 2.0, 1.5], "Review Text": ["a {x}", "b", "c", None]},
        index=pd.Index(["k", "k", "j", "k"], name="key"),
    )
    variables = {"id": "shadowed", "unit": "kg"}
    result = await ECHO.map(frame, '{id} {x}{unit} <{row["Review Text"]}>', variables=variables)
    assert result.index.equals(frame.index)
    assert list(result.columns) == ["output", "status", "cost", "error"]
    assert list(result.output) == ["1 0.5kg <a {x}>", None, "3 2.0kg <c>", None]
    assert list(result.status) == ["completed", "skipped"] * 2
    assert result.error.iloc[1] == "The row has no value for {x}."


def test_lists_of_dicts_and_empty_input():
    assert list(ECHO.map_sync([{"n": 1}, {}, {"n": 3}], "{n}").output) == ["1", None, "3"]
    for empty in ([], numbers(0)):
        assert ECHO.map_sync(empty, "{n}").shape == (0, 4)


async def test_a_column_for_each_field():
    class Label(pydantic.BaseModel):
        stars: int
        status: str

    rows = [{"json": '{"stars": 4, "status": "sold"}'}, {"json": "junk"}]
    result = await ECHO.map(rows, "{json}", output=Label)
    assert list(result.columns) == ["stars", "output_status", "status", "cost", "error"]
    assert (result.stars.dtype, result.stars[0], result.output_status[0]) == ("Int64", 4, "sold")
    assert list(result.status) == ["completed", "failed"]


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("{reveiw}", "Did you mean 'review'"),
        ('{row["reveiw"]}', "Did you mean 'review'"),
        ("Hi", "uses no column"),
    ],
)
async def test_a_bad_prompt_raises_before_any_request(server, prompt, message):
    with pytest.raises(WorkflowConfigurationError, match=message) as caught:
        await Agent(model=server.model()).map([{"review": "x"}] * 3, prompt)
    assert (len(caught.value.partial), server.asked) == (3, [])


async def test_a_sample_is_spread_over_the_frame():
    assert list((await ECHO.map(numbers(100), "{n}", sample=4)).index) == [0, 25, 50, 75]


@pytest.mark.parametrize("with_tools", [False, True])
async def test_a_budget_is_used_up_and_a_higher_one_goes_on(server, ping, with_tools):
    def script(asked):
        return calls("ping") if asked.may_call and not asked.results else "word " * 40

    server.script = script
    agent = Agent(model=server.model(), tools=[ping] * with_tools, replay=True)

    async def label(budget):
        with cascade_nb.run(budget=budget):
            return await agent.map(numbers(2000), "Row {n}", concurrency=16)

    first = await label(0.15)
    done = first.status == "completed"
    assert Fraction("0.135") <= server.bill <= Fraction("0.15")
    assert set(first.status) == {"completed", "budget"}
    assert first.cost.sum() == pytest.approx(float(server.bill))
    # An unfinished row may take room before the stored rows in flight with it are counted.
    in_flight = 16 * first.cost[done].max()
    again = await label(0.15)
    assert again[done].equals(first[done]) and paid(again) <= in_flight
    more = await label(0.3)
    assert (more.status == "completed").sum() > 1.9 * done.sum()
    assert more[done].equals(first[done])
    assert first.cost[done].sum() + paid(more) <= 0.3 + in_flight


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("failure", [fail(429), fail(503), fail(500), Say("x", broken="drop")])
async def test_an_outage_loses_no_row(server, failure, concurrency):
    server.script = lambda asked: (
        failure if 20 < len(server.asked) < 27 + concurrency * 3 else asked.prompt
    )
    result = await Agent(model=server.model()).map(numbers(100), "{n}", concurrency=concurrency)
    assert list(result.output) == list(map(str, range(100)))


async def test_a_429_pauses_every_row(server):
    arrivals = []

    def script(asked):
        arrivals.append(time.monotonic())
        return fail(429, retry_after=1) if len(arrivals) == 10 else Say(asked.prompt, delay=0.02)

    server.script = script
    await Agent(model=server.model()).map(numbers(60), "{n}", concurrency=4)
    assert arrivals[30] - arrivals[9] >= 1


@pytest.mark.parametrize("bad", ["0", "20", "39"])
@pytest.mark.parametrize("failure", [fail(400), fail(403), fail(500), Say("x", broken="end")])
async def test_one_bad_row_fails_alone(server, failure, bad):
    server.script = lambda asked: failure if asked.prompt == bad else asked.prompt
    result = await Agent(model=server.model()).map(numbers(40), "{n}")
    assert list(result.index[result.status != "completed"]) == [int(bad)]
    assert "compatible/test" in result.error[int(bad)]


async def test_a_row_that_is_tried_again_keeps_its_finished_tools(server, ping):
    server.script = in_turn(calls("ping"), fail(503), "Done.")
    result = await Agent(model=server.model(), tools=[ping]).map(numbers(1), "{n}")
    assert (result.output[0], ping.runs, result.cost[0]) == (
        "Done.",
        1,
        pytest.approx(float(server.bill)),
    )


@pytest.mark.parametrize("status", [401, 403, 404, 400, 503])
async def test_an_error_that_every_row_would_meet_ends_the_batch(server, status, monkeypatch):
    monkeypatch.setattr(pacing, "PATIENCE_SECONDS", 0.01)
    server.script = in_turn(fail(status))
    with pytest.raises(ProviderExecutionError, match=str(status)) as caught:
        await Agent(model=server.model()).map(numbers(1000), "{n}", concurrency=4)
    assert len(server.asked) <= (4 if status in (401, 404) else 25)
    assert list(caught.value.partial.status) == ["failed"] * 1000


async def test_max_seconds_ends_a_batch(server):
    server.script = for_ever(delay=60)
    with cascade_nb.run(max_seconds=0.2):
        result = await Agent(model=server.model(), tools=[lambda: 1]).map(numbers(500), "{n}")
    assert set(result.status) == {"max_seconds"}


JOB = """
import sys
from cascade_nb import Agent, ModelConfig
agent = Agent(model=ModelConfig("test", "compatible", sys.argv[1], price=(1, 1)), replay=True)
rows = [{"n": n} for n in range(4000)]
assert list(agent.map_sync(rows, "{n}", concurrency=32).output) == [str(row["n"]) for row in rows]
"""


def test_a_batch_killed_half_way(server):
    server.script = echo
    command = [sys.executable, "-c", JOB, f"{server.url}/v1"]
    with subprocess.Popen(command) as job:
        try:
            wait_for(lambda: len(server.asked) >= 2000, timeout=200)
        finally:
            job.kill()
    subprocess.run(command, check=True)
    paid = Counter(asked.prompt for asked in server.asked)
    assert len(paid) == 4000 and paid.total() <= 4000 + 32


async def test_a_rerun_gives_its_stored_rows_though_some_always_time_out(server, monkeypatch):
    monkeypatch.setattr(pacing, "LAST_ROWS_SECONDS", 0.2)
    server.script = lambda asked: fail(504) if asked.prompt in ("3", "50") else asked.prompt
    agent = Agent(model=server.model(), replay=True)
    for concurrency in (8, 8, 1):
        seen = []
        result = await agent.map(numbers(200), "{n}", concurrency=concurrency, on_event=seen.append)
        assert list(result.index[result.status != "completed"]) == [3, 50]
    assert [e.position for e in seen if isinstance(e, events.RowFinished)][-2:] in (
        [3, 50],
        [50, 3],
    )
    last_stored = max(n for n, event in enumerate(seen) if isinstance(event, events.Replayed))
    assert sum(isinstance(event, events.RequestSent) for event in seen[:last_stored]) == 2


async def test_a_row_that_cannot_fill_the_prompt_fails_alone_wherever_it_is():
    result = await ECHO.map([{"m": None}, {"m": {}}, {"m": {"k": 1}}], '{m["k"]}')
    assert list(result.status) == ["skipped", "failed", "completed"]


async def test_columns_and_the_index_come_before_methods_and_variables():
    frame = pd.DataFrame({"items": [3], "region": ["north"]}).set_index("region")
    result = await ECHO.map(frame, "{row.items} {region}", variables={"region": "south"})
    assert list(result.output) == ["3 north"]


async def test_a_cut_value_and_a_broken_listener_are_warnings():
    with pytest.warns(RuntimeWarning) as warned:
        result = await ECHO.replace(max_result_chars=100).map(
            [{"text": "x" * 200}], "{text}", on_event=lambda event: 1 / 0
        )
    said = str([warning.message for warning in warned])
    assert "only part of the values in 1 of 1" in said and "ZeroDivisionError" in said
    assert list(result.status) == ["completed"]
