"""Stop, interrupt and approval in a real kernel. `make test` runs this on ipykernel 6 as well."""

import pytest

from tests.support.kernel import wait_for
from tests.support.server import Say, calls, in_turn

PATHS = pytest.mark.parametrize("prefix", ["", "%%time\n"], ids=["await", "blocking"])
SLEEPERS = {
    "sync": "@tool(timeout_seconds=None)\ndef slow(): print('began'); time.sleep(600)",
    "async": "@tool\nasync def slow(): print('began'); await asyncio.sleep(600)",
    "thread": "@tool(thread=True)\ndef slow(): print('began'); any(map(nap, range(60_000)))",
}


def shows(text):
    return lambda message: message["msg_type"] == "comm_msg" and text in str(message["content"])


@PATHS
@pytest.mark.parametrize("kind", SLEEPERS)
def test_interrupt_a_tool_and_continue(notebook, server, kind, prefix):
    server.script = in_turn(Say(calls=[("ping", {}), ("slow", {})]), "Done.")
    notebook.run("import asyncio\ndef nap(_): time.sleep(0.01)")
    notebook.run(SLEEPERS[kind])
    cell = notebook.start(f"{prefix}%%cascade --out r\nGo")
    notebook.read_until(cell, shows("began"))
    notebook.interrupt()
    assert notebook.finish(cell).error.startswith("RunStopped: The work so far is kept.")
    assert (notebook.value("r.status"), len(server.asked)) == ("stopped", 1)
    notebook.run("%cascade continue")
    assert notebook.value("r.output, runs") == "Done. ['ping']"
    assert server.asked[1].results[0] == "pong" and "stopped" in server.asked[1].results[1]


@pytest.mark.parametrize(
    "code", ["%cascade Go", "%%time\n%cascade Go", "agent.run_sync('Go')", "await agent.run('Go')"]
)
def test_interrupt_a_request(notebook, server, code):
    server.script = in_turn(Say("Late.", delay=600))
    notebook.run(f"agent = Agent(model=ModelConfig('m', 'compatible', '{server.url}'))")
    cell = notebook.start(code)
    wait_for(lambda: server.asked)
    notebook.interrupt()
    assert notebook.finish(cell).error
    assert (notebook.value("1 + 1"), len(server.asked)) == ("2", 1)


def test_stop_ends_a_request_and_queued_cells_keep_their_order(notebook, server):
    server.script = in_turn(Say("Late.", delay=600))
    cell = notebook.start("%cascade --out r Go")
    queued = [notebook.start(f"runs.append(({n}, r.status))") for n in range(3)]
    stop = notebook.button(cell, "Stop")
    wait_for(lambda: server.asked)
    notebook.click(stop)
    notebook.click(stop)
    assert "RunStopped" in notebook.finish(cell).error
    notebook.finish(queued[-1])
    assert notebook.value("runs") == str([(n, "stopped") for n in range(3)])


def test_stop_waits_for_a_main_thread_tool_and_starts_no_other(notebook, server, tmp_path):
    server.script = in_turn(Say(calls=[("slow", {}), ("ping", {})]))
    go = tmp_path / "go"
    notebook.run(
        "import os\n@tool\ndef slow():\n    print('began')\n"
        f"    while not os.path.exists('{go}'):\n"
        "        time.sleep(0.01)\n    time.sleep(0.5)\n    return 'finished'"
    )
    cell = notebook.start("%cascade --out r Go")
    stop = notebook.button(cell, "Stop")
    notebook.read_until(cell, shows("began"))
    notebook.click(stop)
    go.touch()
    notebook.finish(cell)
    assert notebook.value("[one.state for one in r.tool_results], runs") == "['ok', 'stopped'] []"
    assert len(server.asked) == 1


def test_step_asks_before_each_call_and_a_second_click_answers_nothing(notebook, server):
    server.script = in_turn(Say(calls=[("ping", {})] * 2), "Done.")
    cell = notebook.start("%cascade --step --out r Go")
    approve = notebook.button(cell, "Approve")
    notebook.button(cell, "Deny")
    notebook.click(approve)
    deny = notebook.button(cell, "Deny")
    notebook.click(approve)
    notebook.click(deny)
    notebook.finish(cell)
    assert (
        notebook.value("[one.state for one in r.tool_results], runs") == "['ok', 'denied'] ['ping']"
    )


def test_an_unsigned_click_is_ignored(notebook, server):
    server.script = in_turn(calls("ping"), "Done.")
    cell = notebook.start("%cascade --step Go")
    approve, deny = notebook.button(cell, "Approve"), notebook.button(cell, "Deny")
    session = notebook.client.session
    key, session.key = session.key, b"another key"
    notebook.click(approve)
    session.key = key
    notebook.click(deny)
    notebook.finish(cell)
    assert notebook.value("runs") == "[]"


@pytest.mark.parametrize("prefix", ["", "%%time\n", "%%capture\n"])
def test_a_front_end_without_widgets_is_asked_by_input(notebook, server, prefix):
    server.script = in_turn(calls("ping"), "Done.")
    cell = notebook.start(f"{prefix}%cascade --step Go")
    assert notebook.answer_input("y") == "Run ping()? [y/N] "
    notebook.finish(cell)
    assert notebook.value("runs") == "['ping']"


def test_no_button_shows_where_clicks_cannot_arrive(notebook):
    cell = notebook.run("%%time\n%cascade Go")
    has_button = any("'Stop'" in str(content) for content in cell.contents("comm_open"))
    assert has_button == (notebook.value("__import__('ipykernel').version_info[0]") != "6")


def test_a_click_that_comes_after_the_run_does_not_reach_the_kernel(notebook, server):
    def reaches_the_kernel():
        notebook.click(stop)
        messages = notebook.run("pass").messages
        return "comm_msg" in [one["parent_header"].get("msg_type") for one in messages]

    server.script = in_turn("Hello.")
    stop = notebook.button(notebook.run("%cascade Say hello"), "Stop")
    assert not reaches_the_kernel()  # It would log "No such comm".
    wait_for(reaches_the_kernel)  # The tap takes itself out in the end.
