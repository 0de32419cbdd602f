"""Chats, forks, `continue`, `show STEP` and strict cells, in a real kernel."""

import json
import re

import pytest

from tests.support.server import KEY, Say, call_then_echo, calls, for_ever


def advice(cell):
    return re.search(r"`(%cascade continue [^`]*)`", cell.error or cell.text)[1]


def test_a_chat_keeps_its_agent_model_and_instructions(notebook, server):
    notebook.run(f"own = ModelConfig('own', 'compatible', base_url='{server.url}/v1')")
    notebook.run("bot = Agent(instructions='Be a bot.', model=own)")
    for chat, first in (("a", "--agent bot"), ("b", "--model own --system 'Be a bot.' --no-tools")):
        notebook.run(f"%cascade --chat {chat} {first} Hello.")
        notebook.run(f"%cascade --chat {chat} And again.")
        body = server.asked[-1].body
        assert (body["model"], body["messages"][0]["content"]) == ("own", "Be a bot.")
        assert (len(body["messages"]), body.get("tools")) == (4, None)


def test_the_same_words_twice_are_two_turns_under_nbclient(notebook, server):
    for _ in range(2):
        notebook.run("%%cascade --chat c\nyes", allow_stdin=False)
    assert [one["role"] for one in server.asked[-1].body["messages"]].count("user") == 2


@pytest.mark.parametrize(
    "line",
    ["cost", "show c", "export agent.py", "set budget to 5", "spent --all", "fork", "Replay list"],
)
def test_a_line_that_reads_as_a_command_is_never_paid_for(notebook, server, line):
    assert "start them with `-- `" in notebook.run(f"%cascade {line}", fails=True).error
    assert server.asked == []


def test_continue_outlasts_another_question_and_counts_on(notebook, server):
    notebook.run("import os\n@tool\ndef nap():\n    os.kill(os.getpid(), 2); time.sleep(9)")
    steps = [calls("ping"), calls("nap"), calls("ping"), "Done."]
    server.script = lambda asked: "Hi." if "Hi?" in str(asked.body) else steps[len(asked.results)]
    stopped = notebook.run("%cascade Survey.", fails=True)
    notebook.run("%cascade Hi?")
    assert re.match(r"3\. ping\(\)\n.*\n\nDone\.", notebook.run("%cascade continue").text)
    assert "nothing left" in notebook.run(advice(stopped)).text


def test_each_cells_advice_resumes_that_cell(notebook, server):
    server.script = lambda asked: str(asked.body["messages"][0]["content"]) + " Answered."
    first, second = (notebook.run(f"%cascade --budget 0 {n}?", fails=True) for n in ("One", "Two"))
    assert "One? Answered." in notebook.run(advice(first)).text
    assert "Two? Answered." in notebook.run(advice(second)).text


def test_fork_and_show(notebook, server):
    server.script = call_then_echo("ping")
    notebook.run(f"%env TEST_API_KEY={KEY}")
    notebook.run("%%cascade --out r --api-key-name TEST_API_KEY\n#| echo: false\nPing.")
    assert server.asked[0].body["messages"][0]["content"] == "Ping."
    heading, _, body = notebook.run("%cascade show 2").text.partition("\n")
    assert (json.loads(body), "sent this" in heading) == (server.asked[1].body, True)
    assert "steps are 1 to 2" in notebook.run("%cascade show 3", fails=True).error

    forked = notebook.run("%cascade fork 1 --result ping=region").text
    assert "Got north" in forked and "A fork replaced the result of ping() with north." in forked
    assert (notebook.value("r.output, runs"), len(server.asked)) == ("Got pong ['ping']", 3)
    assert "Got pong" in notebook.run("%cascade fork 1").text
    assert "was replayed" in notebook.run("%cascade show 2").text
    assert len(server.asked) == 3


def test_a_strict_cell_fails_and_keeps_its_work(notebook, server):
    server.script = for_ever()
    cell = notebook.run("%cascade --strict --max-iterations 1 --out r Go.", fails=True)
    assert "limit of 1 iteration" in cell.error
    assert notebook.value("r.output") == "What I have."


def test_quiet_keeps_the_figures(notebook, server):
    notebook.run("import matplotlib.pyplot as plt\n@tool\ndef draw():\n    plt.plot([1, 2])")
    server.script = lambda asked: "Drawn." if asked.results else Say(calls=[("draw", {})])
    cell = notebook.run("#| label: fig\n%%cascade --quiet\nDraw.")
    assert (cell.text, cell.shown("text/markdown")) == ("Drawn.", "Drawn\\.")
    assert cell.shown("image/png")


def test_another_librarys_decorator_is_named(notebook, server):
    notebook.run(
        "from langchain_core.tools import tool\n@tool\ndef pong():\n    'Pong.'\n    return 1"
    )
    try:
        assert "`--tools pong`" in notebook.run("%cascade Go.").text
        server.script = call_then_echo("pong")
        assert "Got 1" in notebook.run("%cascade --tools pong Go.").text
    finally:
        notebook.run("from cascade_nb import tool")
