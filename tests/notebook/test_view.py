"""What a real kernel sends for the view: figures, printed text, errors and the panel."""

import pytest

from tests.support.server import Say, call_then_echo, calls, fail, in_turn

PLOTTING = """%matplotlib inline
import asyncio, matplotlib.pyplot as plt, pandas as pd
from IPython.display import clear_output, display
from matplotlib.figure import Figure
plt.rcParams["figure.figsize"] = 1, 1
df = pd.DataFrame({"a": [1, 2], "b": [3, 5]})
"""


def outline(cell):
    """For each output of the saved view, "picture" or the calls that it names."""
    data = [content["data"] for content in cell.contents("display_data")]
    return [
        "picture" if "image/png" in one else one["text/html"].count("draw()</span>")
        for one in data
        if one.keys() & {"image/png", "text/html"}
    ]


@pytest.mark.parametrize(
    "body",
    [
        "plt.plot([1, 2])",
        "plt.plot([1, 2]); plt.show()",
        "plt.plot([1, 2]); 1 / 0",
        "return df, df.plot().figure",
        "return df.hist()",
        "ax = df.plot(); plt.show(); return ax",
        "fig = Figure(); fig.subplots(); display(fig); return {'fig': fig}",
    ],
)
def test_each_figure_is_in_its_row_once(notebook, server, body):
    server.script = in_turn(Say(calls=[("draw", {})] * 2), "Done.")
    notebook.run(f"{PLOTTING}@tool\ndef draw(): {body}")
    for _live_then_replayed in range(2):
        cell = notebook.run("%cascade Draw")
        assert outline(cell) == [1, "picture", 1, "picture", 0] and "<img" not in cell.html
        assert len(set(cell.shown("image/png").split())) == 1  # Neither was drawn over.
    assert len(server.asked) == 2


def test_tools_side_by_side_keep_their_figures_and_the_cell_keeps_its_own(notebook, server):
    server.script = in_turn(Say(calls=[("draw", {}), ("other", {})]), "Done.")
    notebook.run(
        f"{PLOTTING}done = asyncio.Event()\n"
        "@tool\nasync def draw(): plt.figure(); plt.plot([1]); await done.wait()\n"
        "@tool\nasync def other(): asyncio.get_running_loop().call_later(0.1, done.set)"
    )
    cell = notebook.run("plt.plot([3, 1])\n%cascade Draw")
    assert outline(cell) == [1, "picture", 0, "picture"]


def test_printed_text_is_bounded_and_clean(notebook, server):
    server.script = call_then_echo("draw")
    notebook.run(
        f"{PLOTTING}from tqdm import tqdm\n@tool\ndef draw():\n"
        "    clear_output()\n    for _ in tqdm(range(2000), mininterval=0, miniters=1): pass\n"
        "    print('\\x1b[32mgreen\\x1b[0m')\n"
        "    for n in range(100_000): print(n)\n    plt.plot([1])"
    )
    cell = notebook.run("%cascade --out r Draw")
    assert cell.html.count("/2000") == 1 and "2000/2000" in cell.html and "\ngreen\n" in cell.html
    assert "left out" in cell.html and len(cell.html) < 30_000 and "picture" in outline(cell)
    assert not cell.contents("stream", "clear_output")


def test_an_error_is_told_once(notebook, server):
    server.script = in_turn(calls("ping"), fail(400, "No such knob"))
    cell = notebook.run("%cascade Go", fails=True)
    assert cell.error.count("No such knob") == 1 and "knob" not in cell.html + cell.text
    assert "No such knob" in notebook.run("%cascade show").html


def test_the_rest_of_a_run_is_approved_and_no_more(notebook, server):
    server.script = lambda asked: "Done." if asked.results else Say(calls=[("ping", {})] * 3)
    cell = notebook.start("%cascade --step Go")
    notebook.click(notebook.button(cell, "Approve the rest of this run"))
    notebook.finish(cell)
    assert notebook.value("len(runs)") == "3"
    cell = notebook.start("%cascade --step Go")
    for _ in range(3):
        notebook.click(notebook.button(cell, "Deny"))
    notebook.finish(cell)
    assert notebook.value("len(runs)") == "3"


def test_the_panel_is_true_to_the_next_run(notebook, server):
    notebook.run("%cascade config --max-steps 120")
    cell = notebook.run("%cascade panel")
    assert "--max-steps 120" in cell.text and "Run this cell" in cell.text
    notebook.run("panel = get_ipython().magics_manager.registry['CascadeMagics'].commands._panel")
    assert notebook.value("panel._iterations.value") == "120"
    notebook.run("panel._model.value = 'larger'; panel._iterations.value = 12")
    assert "of 12 iterations" in notebook.run("%cascade --budget 1 Go").html
    assert server.asked[0].model == "larger"
    notebook.run("panel._model.value = 'local'; news = panel._status.value")
    assert "no longer apply: --api-base" in notebook.value("news")
    assert "--price" not in notebook.run("%cascade config").text
