"""What goes into a batch's prompts, and what its frame then holds."""

import json
import os
import pty
import subprocess
import sys
import termios
import time
import warnings
from pathlib import Path

import pandas as pd
import polars as pl
import pydantic
import pytest

from cascade_nb import Agent, Quote, Replay, ScriptedModel, WorkflowConfigurationError, events
from cascade_nb.batch import earlier
from cascade_nb.exceptions import IncompleteError
from cascade_nb.testing import call
from tests.batch.test_map import ECHO, numbers, paid
from tests.batch.test_stopping import started
from tests.support.server import fail

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).to_dict("records"),
        lambda columns: pd.DataFrame(columns, dtype="category"),
        lambda columns: pd.DataFrame(columns, dtype="double[pyarrow]").set_index("zip"),
    ],
)
async def test_whole_numbers_are_sent_whole_only_beside_a_gap(frame):
    rows = frame({"zip": [1067.0, None], "x": [2.0, 3.0], "y": [1.0, 0.5]})
    result = await ECHO.map(rows, "{zip} {zip:05d} {zip:.5} {x}")
    assert next(iter(result["output"])) == "1067 01067 1067.0 2.0"
    assert list((await ECHO.map(rows, "{y}"))["output"]) == ["1.0", "0.5"]


@FRAMES
async def test_a_reply_stands_only_under_the_text_that_the_model_got(server, frame):
    server.script = lambda asked: f"Saw {asked.prompts[0]}"
    agent = Agent(model=server.model(), replay=True)
    await agent.map(frame({"x": [1.0, 2.0]}), "{x}")
    await agent.map(frame({"x": [1.0, 2.0, 3.5]}), "{x}")
    assert len(server.asked) == 3
    result = await agent.map(frame({"x": [1.0, None]}), "{x}")
    assert result["output"][0] == "Saw 1"


@FRAMES
async def test_a_cut_row_is_marked_and_counted(frame):
    agent, rows = ECHO.replace(max_result_chars=100), frame({"t": ["short", "long " * 100]})
    result = await agent.map(rows, "{t}")
    assert list(result["cut"]) == [False, True] and result.attrs["cascade"]["counts"]["cut"] == 1
    assert "cut" not in (await agent.map(rows[:1], "{t}")).columns


@pytest.mark.parametrize("path", [Path("cat.JPG"), "scan.pdf"])
async def test_paths_of_pictures_get_a_warning_that_names_file(path):
    Path("scan.pdf").touch()
    with pytest.warns(RuntimeWarning, match="names in {photo}, and not the files.*File"):
        await ECHO.map([{"photo": path}], "{photo}")


@FRAMES
async def test_join_keeps_the_input_and_its_own_status(frame):
    rows = frame(
        {"text": ["a", None, "c"], "status": ["open", "sold", "open"], "output": [1, 2, 3]}
    )
    rows = rows.set_axis([7, 7, 1]) if frame is pd.DataFrame else rows
    result = await ECHO.map(rows, "{text}", join=True, repeats=2, sample=2)
    assert list(result.columns[:3]) == list(rows.columns)
    assert list(result["status"]) == ["open", "open", "sold", "sold"]
    assert list(result["run_status"]) == ["completed"] * 2 + ["skipped"] * 2
    assert list(result["output_output"][:2]) == ["a", "a"]


class Finding(pydantic.BaseModel):
    quote: Quote


class Page(pydantic.BaseModel):
    topic: str
    findings: list[Finding]


@FRAMES
async def test_explode_gives_a_row_for_each_item_and_the_cost_adds_up(frame, server):
    def script(asked):
        words = [{"quote": word} for word in asked.prompts[0].split() if word != "-"]
        return json.dumps({"topic": "t", "findings": words})

    server.script = script
    pages = {"file": ["a"] * 3, "page": [1, 2, 3], "text": ["one two", "-", None]}
    rows = frame(pages | {"error": [None, None, "It is a scan."]})
    result = await Agent(model=server.model()).map(rows, "{text}", Page, explode=True)
    assert list(result["page"]) == [1, 1, 2, 3] and list(result["topic"][:3]) == ["t"] * 3
    assert list(result["quote"]) == ["one", "two", None, None]
    start = result["quote"].iloc[1].start if frame is pd.DataFrame else result["quote_start"][1]
    assert (start, list(result["error"])[3]) == (4, "It is a scan.")
    assert result["cost"].sum() == pytest.approx(float(server.bill))


async def test_explode_takes_a_plain_list_and_refuses_anything_else():
    result = await ECHO.map([{"j": "[1, 2]"}, {"j": "junk"}], "{j}", list[int], explode=True)
    assert (list(result.index), result.output.tolist()) == ([0, 0, 1], [1, 2, pd.NA])
    for output in (None, int, tuple[int, str]):
        with pytest.raises(WorkflowConfigurationError, match="must be a list"):
            await ECHO.map(numbers(1), "{n}", output, explode=True)


@FRAMES
async def test_details_hold_the_calls_and_can_be_saved(frame):
    def status(order: int) -> str:
        return "sent"

    agent = Agent(model=ScriptedModel([call("status", order=5), "Sent."]), tools=[status])
    result = await agent.map(frame({"n": [1, None]}), "{n}", details=True)
    assert list(result["calls"][0]) == ["status(order=5)"]
    (result.to_parquet if frame is pd.DataFrame else result.write_parquet)("labels.parquet")


async def test_a_stop_while_it_replays_loses_no_row_unless_the_store_was_passed_over(server):
    agent = Agent(model=server.model(), replay=True)

    async def stopped_after(count, agent=agent):
        def on_event(event):
            if isinstance(event, events.RowFinished) and event.position == count:
                task.cancel()

        task = started(agent.map(numbers(60), "{n}", concurrency=1, on_event=on_event))
        return await task

    first, second = await stopped_after(40), await stopped_after(5)
    assert second.equals(first) and paid(second) == 0 and (first.status == "completed").sum() == 41
    earlier._runs.clear()  # A restart leaves only the store.
    assert paid(await stopped_after(5)) == 0
    assert (await stopped_after(40)).equals(first) and len(server.asked) == 41
    fresh = await stopped_after(5, agent.replace(replay=Replay(mode="fresh")))
    assert (fresh.status == "completed").sum() == 6


async def test_a_strict_batch_with_a_gap_is_an_error_that_holds_the_frame(server):
    server.script = lambda asked: fail(400) if asked.prompt == "1" else "ok"
    agent = Agent(model=server.model(), strict=True)
    with pytest.raises(IncompleteError, match="1 of 3 rows did not complete") as caught:
        await agent.map(numbers(3), "{n}")
    assert list(caught.value.partial.status) == ["completed", "failed", "completed"]
    assert len(await agent.map([{"n": 0}, {"n": None}], "{n}")) == 2


async def test_retry_after_0_backs_off_as_with_no_header(server, monkeypatch):
    monkeypatch.setattr("cascade_nb.layers.retry.FIRST_DELAY_SECONDS", 0.05)
    arrivals = []

    def script(asked):
        arrivals.append(time.monotonic())
        return fail(429, retry_after=0) if len(arrivals) < 5 else "ok"

    server.script = script
    await Agent(model=server.model()).map(numbers(1), "{n}")
    assert arrivals[4] - arrivals[3] >= 0.75 * 0.05 * 2**3


BAR = """
import asyncio
from cascade_nb import Agent, ScriptedModel
agent = Agent(model=ScriptedModel(lambda request: asyncio.sleep(0.3, "ok")))
agent.map_sync([{"n": n} for n in range(7)], "{n}")
agent.map_sync([{"n": n} for n in range(5)], "{n}", progress=False)
"""


def test_a_terminal_gets_a_bar():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([sys.executable, "-c", BAR], stderr=terminal, check=True)
    shown = os.read(screen, 10_000).decode()
    assert "0/7" in shown and "/5" not in shown


@pytest.mark.parametrize(
    ("brace", "message"),
    [
        *(
            (code, "nothing in braces is evaluated")
            for code in ("text[:500]", "text.strip()", "zip:05", "len(text)", "row['zip'] + 1")
        ),
        ("Review Text[:5]", "Review Text"),
        ("text.strip", "is a method"),
        ('df["text"]', r"whole column.*write \{text\}"),
        ("df.text.values", "whole column"),
        ("larger.text", "whole column"),
    ],
)
async def test_a_brace_that_names_a_column_is_filled_or_refused(brace, message):
    larger = pd.DataFrame({"id": [1, 2, 3], "text": list("abc"), "zip": 99, "Review Text": "r"})
    variables = {"df": larger[:2], "larger": larger}
    with pytest.raises(WorkflowConfigurationError, match=message):
        await ECHO.map(variables["df"], f"{{id}} {{{brace}}}", variables=variables)


async def test_other_braces_stay_and_a_name_that_is_no_column_gets_a_warning():
    rows = pd.DataFrame({"id": [1], "text": ["abc"], 0: ["z"]})
    same = r'{"id": 7} {id: 7} \frac{id + 1}{2} \{id | id > 0\} {0, 1} {texts[:5]}'
    variables = {"other": pd.DataFrame({"text": ["example"]})}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        prompt = same + " {text:.2s} {{text[:2]}} {{Two Words}} {other.text}"
        sent = (await ECHO.map(rows, prompt, variables=variables)).output[0]
    assert sent.startswith(same + " ab {text[:2]} {Two Words} ") and "example" in sent
    with pytest.warns(RuntimeWarning, match="sent {Customer Comment} as typed"):
        await ECHO.map(rows, "{id}: {Customer Comment}")


async def test_the_commonest_cause_is_found_among_many(server):
    server.script = lambda asked: "ok" if asked.prompt == "ok" else fail(400, asked.prompt)
    words = ["ok", *("x" * n for n in range(1, 56)), "late", "late"]
    with pytest.warns(RuntimeWarning, match="The commonest cause: .*late"):
        await Agent(model=server.model()).map(pd.DataFrame({"t": words}), "{t}", concurrency=1)
