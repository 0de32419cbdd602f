"""What `%cascade continue` takes up, and with which settings."""

from tests.support.server import Say, for_ever, in_turn


def test_calls_that_a_stop_kept_from_beginning_run_with_their_approval(notebook, server):
    server.script = in_turn(Say(calls=[("ping", {}), ("drop", {}), ("ping", {})]), "Done.")
    notebook.run("@tool(approval=True)\ndef drop(): runs.append('drop')")
    cell = notebook.start("%cascade --out r Go")
    notebook.button(cell, "Approve")
    notebook.interrupt()
    notebook.finish(cell)
    assert notebook.value("runs") == "['ping']"
    cell = notebook.start("%%capture\n%cascade continue")
    assert "drop()" in notebook.answer_input("y")
    notebook.finish(cell)
    assert notebook.value("runs, r.output") == "['ping', 'drop', 'ping'] Done."
    assert server.asked[1].results == ["pong", "null", "pong"]


def test_the_cells_flags_go_over_todays_defaults(notebook, server):
    server.script = for_ever()
    notebook.run("@tool\ndef other(): ...\n%cascade config --budget 0.0001 --max-iterations 5")
    notebook.run("%cascade --max-iterations 1 --out r Go", fails=True)
    notebook.run("%cascade config --budget 1 --tools ping")
    notebook.run("%cascade continue")
    assert notebook.value("r.status, runs") == "max_iterations ['ping']"
    assert len(server.asked[-1].body["tools"]) == 1
