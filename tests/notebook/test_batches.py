"""`--map` and `--truth` in a real kernel."""

import re
import threading

import pytest

from tests.support.kernel import wait_for
from tests.support.server import Say, calls, fail

ROWS = """
import pandas as pd
from typing import Literal
Mood = Literal["good", "bad"]
df = pd.DataFrame({"Review Text": [f"review {n}" for n in range(23)], "gold": "Good"})
"""
CELL = "%%cascade --map df --output Mood --out labels {}\n{{Review Text}}"


@pytest.fixture
def notebook(notebook, server):
    server.script = lambda asked: '"good"'
    notebook.run(ROWS)
    return notebook


def advised(cell):
    return re.findall("`(.*?)`", cell.text)[-1]


def number(asked):
    return int(asked.prompts[0].split()[1])


def test_failed_rows_are_grouped_and_can_be_retried(notebook, server):
    def script(asked):
        if number(asked) in range(10, 15):
            return fail(400, f"Flagged <b>, request req_{number(asked)}x")
        return "junk" if number(asked) >= 20 else '"good"'

    server.script = script
    cell = notebook.run(CELL.format(""))
    assert "8 did not complete" in cell.html and "Flagged &lt;b&gt;" in cell.html
    assert "5 failed (rows 10, 11, 12, 13, 14)" in cell.text and "3 failed (rows 20," in cell.text
    assert "output: good (15), bad (0)" in cell.text and "--retry-failed`" in cell.text
    server.script, server.asked = lambda asked: '"bad"', []
    assert "good (15), bad (8)" in notebook.run(advised(cell)).text
    assert len(server.asked) == 8


@pytest.mark.parametrize("limit", ["--budget 0.007", ""])
def test_the_advice_of_an_unfinished_batch_finishes_it(notebook, server, limit):
    notebook.run("" if limit else "%cascade budget 0.007")
    cell = notebook.run(CELL.format(limit))
    assert ">unfinished<" in cell.html and "It would cost about $" in cell.html
    for command in re.findall("`(.*?)`", cell.text):
        cell = notebook.run(command)
    assert "[23 completed" in cell.text and len(server.asked) == 23


def test_a_sample_shows_its_input_and_goes_on_to_the_rest(notebook, server):
    cell = notebook.run(CELL.format("--sample 3 --seed 1 --details"))
    assert all(asked.prompt in cell.html for asked in server.asked) and ">sample<" in cell.html
    notebook.run("%cascade continue")
    assert (notebook.value("labels.prompt[22]"), len(server.asked)) == ("review 22", 23)


def test_an_unfinished_sample_is_finished_before_the_table(notebook, server):
    cell = notebook.run(CELL.format("--sample 12 --seed 1 --budget 0.007"))
    assert f"for the other {12 - len(server.asked)} of the sample" in cell.text
    cell = notebook.run(advised(cell))
    assert "This is a sample of 12" in cell.text and len(server.asked) == 12
    assert "[23 completed" in notebook.run("%cascade continue --budget 1").text
    assert "has fields" in notebook.run(CELL.format("--flatten"), fails=True).error


def test_shared_replies_are_counted_and_are_no_replay(notebook):
    notebook.run("df['Review Text'] = 'review 1'")
    text = notebook.run(CELL.format("")).text
    assert "22 rows had the same prompt" in text and "replayed" not in text
    paid = re.search(r"\| (\$[\d.]+)", text)[1]
    assert f"replies first cost {paid} " in notebook.run(CELL.format("")).text


def test_a_mistake_keeps_the_frames(notebook, server):
    notebook.run(CELL.format("") + "\n")
    notebook.run(CELL.format("") + " {reveiw}", fails=True)
    notebook.run("book = 'rule ' * 5000")
    assert "only part" in notebook.run(CELL.format("--system '{book}'"), fails=True).error
    server.script = lambda asked: fail(401)
    notebook.run(CELL.format("") + " again", fails=True)
    assert "the input" in notebook.run(CELL.format("--out df"), fails=True).error
    assert notebook.value("set(labels.status), df.shape") == "{'completed'} (23, 2)"


def test_stop_drains_and_a_later_question_does_not_hide_the_batch(notebook, server):
    gate = threading.Event()
    server.script = lambda asked: Say('"good"', gate=gate if len(server.asked) > 4 else None)
    cell = notebook.start(CELL.format("--concurrency 2"))
    stop = notebook.button(cell, "Stop")
    notebook.read_until(cell, lambda m: "review 3" in str(m["content"]))
    wait_for(lambda: len(server.asked) == 6)
    notebook.click(stop)
    notebook.click(stop)  # A double-click is one stop.
    notebook.read_until(cell, lambda m: "Stop again" in str(m["content"]))
    gate.set()
    assert "stopped after 6 of 23 rows" in notebook.finish(cell).text
    notebook.run("%cascade Hello")
    assert "23 completed" in notebook.run("%cascade continue --map df").text
    assert len(server.asked) == 23 + 1


@pytest.mark.parametrize(
    "code", [CELL.format(""), "await agent.map(df, '{Review Text}')", "agent.map_sync(df, '{row}')"]
)
def test_a_second_interrupt_cancels_the_requests(notebook, server, code):
    server.script = lambda asked: Say('"good"', delay=600)
    notebook.run(f"agent = Agent(model=ModelConfig('test', 'compatible', '{server.url}/v1'))")
    cell = notebook.start(code)
    wait_for(lambda: len(server.asked) == 8)
    notebook.interrupt()
    notebook.read_until(cell, lambda m: re.search("(Stop|Interrupt) again", str(m["content"])))
    notebook.interrupt()
    assert notebook.finish(cell, timeout=40).error and len(server.asked) == 8


def test_truth_scores_the_models(notebook, server):
    server.script = lambda asked: '"good"' if asked.model == "a" else '"bad"'
    line = CELL.format("--truth gold --compare a,b")
    notebook.run(f"a, b = (ModelConfig(n, 'compatible', '{server.url}/v1') for n in 'ab')")
    cell = notebook.run(line)
    assert "compatible/a beats compatible/b" in cell.text and "Confusion matrix" in cell.html
    assert notebook.value("labels.table.accuracy.tolist()") == "[1.0, 0.0]"
    assert "| replayed |" in notebook.run(line).text and len(server.asked) == 46
    assert "compatible/test" in notebook.run(CELL.format("--truth gold")).text


def test_a_later_cell_that_reads_the_frame_replays(notebook, server):
    for _ in range(2):
        notebook.run(CELL.format(""))
        notebook.run("%cascade --no-tools Sum up {labels}")
    assert len(server.asked) == 24


def test_a_sample_says_what_it_replaced_and_how_to_get_it_back(notebook, server):
    notebook.run("book = 'a private rule'")
    notebook.run(CELL.format("--system 'Use {book}'"))
    assert notebook.value("labels.attrs['cascade']['instructions']").startswith("Use {book}")
    cell = notebook.run(CELL.format("--system 'Use {book}' --sample 5"))
    assert "labels held 23 rows" in cell.text
    notebook.run(advised(cell))
    assert (notebook.value("len(labels)"), len(server.asked)) == ("23", 23)


def test_skipped_rows_are_amber_and_pictures_have_thumbnails(notebook):
    notebook.run("from PIL import Image\ndf = [{'p': Image.new('L', (9, 9))}, {'p': None}]")
    html = notebook.run("%%cascade --map df\nWhat is {p}?").html
    assert re.search(r"219,150,20[^>]*>1 skipped<", html) and "data:image/jpeg" in html


@pytest.mark.parametrize(
    ("name", "line"),
    [("df.head(5)", "rows = df.head(5)"), ("a.csv", "rows = pd.read_csv('a.csv')")],
)
def test_what_is_no_variable_gets_the_line_to_write(notebook, name, line):
    assert line in notebook.run(f"%%cascade --map {name}\n{{x}}", fails=True).error


@pytest.mark.parametrize(
    "code",
    [
        "evaluate(df, '{Review Text}', 'gold', concurrency=2)",
        "await agent.map(df, '{Review Text}', concurrency=2)",
        "agent.run_sync('review 1', progress=True)",
    ],
)
def test_a_call_from_python_has_a_live_view_with_stop(notebook, server, code):
    gate = threading.Event()
    server.script = lambda asked: Say("good", gate=gate)
    notebook.run("from cascade_nb import evaluate\nimport sys")
    notebook.run(f"agent = Agent(model=ModelConfig('test', 'compatible', '{server.url}/v1'))")
    cell = notebook.start(code)
    stop = notebook.button(cell, "Stop")
    wait_for(lambda: len(server.asked) == (1 if "run_sync" in code else 2))
    notebook.click(stop)
    notebook.read_until(cell, lambda m: re.search("Stop again|RunStopped", str(m["content"])))
    gate.set()
    assert "RunStopped" in notebook.finish(cell).error and len(server.asked) <= 2
    assert notebook.value("sys.last_value.partial is not None") == "True"
    done = notebook.run(f"_ = {code}")
    assert done.contents("comm_open") and not done.html
    assert not notebook.run("_ = agent.map_sync(df, '{gold}', progress=False)").contents(
        "comm_open"
    )


def test_a_test_compares_prompts_and_agents_with_the_notebooks_tools(notebook, server):
    server.script = lambda a: calls("ping") if "Ping" in a.prompts[0] and not a.results else "Done."
    notebook.run(
        "cases = pd.DataFrame({'q': ['one', 'two'], 'wanted': 'ping'})\n"
        "a, b, fakes = 'Ping {q}', 'Say {q}', {'ping': 'fake'}\n"
        "def short(row, result): return len(result.output) < 9"
    )
    flags = "--map cases --calls wanted --check short --stubs fakes --out scores"
    cell = notebook.run(f"%cascade {flags} --prompts a,b")
    assert "It did not call ping()" in cell.text and "Its steps" in cell.html
    assert "2 of 4 did not pass" in cell.html
    assert notebook.value("scores.table[['calls', 'short']].values.tolist(), runs") == (
        "[[1.0, 1.0], [0.0, 1.0]] []"
    )
    assert (
        "with --prompts" in notebook.run(f"%cascade {flags} --compare a,b {{q}}", fails=True).error
    )
    model = f"ModelConfig('test', 'compatible', '{server.url}/v1')"
    notebook.run(f"old, new = Agent(model={model}), Agent(model={model}, tools=[ping])")
    server.script = lambda a: calls("ping") if a.tools and not a.results else "Done."
    notebook.run(f"%cascade {flags} --compare old,new Go {{q}}")
    assert notebook.value("dict(zip(scores.table.model, scores.table.accuracy))") == (
        "{'old': 0.0, 'new': 1.0}"
    )
