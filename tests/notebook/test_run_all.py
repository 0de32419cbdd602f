"""Running a notebook again costs nothing, and a miss says why."""

import json
import re
from pathlib import Path

import pytest

from tests.support.kernel import Cell, Kernel
from tests.support.server import call_then_echo, calls


def defining(name):
    return f'@tool\ndef {name}() -> str:\n    "Look it up."\n    return "{name}"'


def offered(asked):
    return [tool["function"]["name"] for tool in asked.body.get("tools", ())]


def use_each_tool(asked):
    names = offered(asked)
    return calls(names[-1]) if names and not asked.results else f"Done with {asked.results}."


def test_run_all_twice_and_after_a_restart_costs_nothing(server, tmp_path):
    server.script = use_each_tool
    Path("mine.py").write_text("from cascade_nb import tool\n" + defining("imported"))

    def cells(load):
        return [
            f"%{load} cascade_nb\n%cascade config {server.flags}",
            "%%cascade\nBefore any tool?",
            defining("first"),
            "%%cascade --chat c\nWith one?",
            "from mine import imported",
            "%cascade With two?",
            defining("third"),
            "%%cascade --chat c\nWith three?",
        ]

    def run_all(kernel, load="load_ext", ids=True):
        server.asked.clear()
        return [
            kernel.run(code, cell_id=f"cell {n}" if ids else None)
            for n, code in enumerate(cells(load))
        ]

    with Kernel(tmp_path, load=False) as kernel:
        first = run_all(kernel)
        assert [len(offered(asked)) for asked in server.asked] == [0, 1, 1, 2, 2, 3]
        assert not any("Not " in cell.html for cell in first)
        again = run_all(kernel)
        assert server.asked == [] and "Not offered: first, imported, third" in again[1].text
        run_all(kernel, "reload_ext")
        assert server.asked == []

        kernel.run(defining("added"), cell_id="new")
        cell = kernel.run("%cascade With two?", cell_id="cell 5")
        assert offered(server.asked[0]) == ["added", "first", "imported", "third"]
        assert "Not replayed: tools: +added, +third." in cell.html
        assert "tools: +added, +third" in kernel.run("%cascade replay why").text
    with Kernel(tmp_path, load=False) as kernel:
        for _ in range(2):
            run_all(kernel, ids=False)
            assert server.asked == []
        assert kernel.run("%cascade replay export used.jsonl --used").text.startswith("Wrote 6 ")
        assert kernel.run("%cascade replay export all.jsonl --all").text.startswith("Wrote 8 ")


def prompts(asked):
    return [message["content"] for message in asked.body["messages"] if message["role"] == "user"]


def run_after_deleting(kernel, code, cell_id, deleted):
    """JupyterLab names the deleted cells in the next request to run one."""
    metadata = {"cellId": cell_id, "deletedCells": deleted}
    content = {"code": code, "silent": False}
    message = kernel.client.session.msg("execute_request", content, metadata=metadata)
    kernel.client.shell_channel.send(message)
    return kernel.finish(Cell(message["header"]["msg_id"]))


def test_a_chat_leaves_out_a_deleted_cell_and_names_the_turns_that_it_sends(notebook, server):
    for text in ("One", "Two", "Three"):
        notebook.run(f"%%cascade --chat c\n{text}", cell_id=f"deleting {text}")
    cell = run_after_deleting(notebook, "%%cascade --chat c\nFour", "4", ["deleting Two"])
    assert prompts(server.asked[-1]) == ["One", "Three", "Four"]
    assert "Sent with 2 earlier turns: “One”, “Three”." in cell.text


def test_run_all_follows_a_cell_inserted_above_a_chat(notebook, server):
    for order in (["One", "Two"], ["Zero", "One", "Two"]):
        notebook.run("%load_ext cascade_nb")
        server.asked.clear()
        for text in order:
            notebook.run(f"%%cascade --chat c\n{text}", cell_id=f"inserting {text}")
    assert list(map(prompts, server.asked)) == [order[:1], order[:2], order]
    notebook.run("%load_ext cascade_nb")
    assert "starts afresh" in notebook.run("%%cascade --chat c\nTwo", cell_id="inserting Two").text


def test_a_cached_tool_shows_its_figure_again(notebook, server):
    server.script = call_then_echo("draw")
    notebook.run(
        "from PIL import Image\n@tool(cache=True)\ndef draw():\n    runs.append('draw')\n"
        "    display(Image.new('RGB', (40, 40), 'red'))\n    return 'drawn'"
    )
    first, again = (notebook.run("%cascade --tools draw Go") for _ in range(2))
    images = [
        re.findall(r"iVBOR[\w+/]+", str(cell.contents("display_data"))) for cell in (first, again)
    ]
    assert images[0] and images[0][-1] == images[1][-1]
    assert notebook.value("runs") == "['draw']"


def test_import_counts_what_it_added_and_can_overwrite(notebook, server, tmp_path):
    file = tmp_path / "replies.jsonl"
    notebook.run("%cascade One")
    notebook.run(f"%cascade replay export {file}")
    header, entry = map(json.loads, file.read_text().splitlines())
    entry["value"]["content"] = "Edited."
    file.write_text("\n".join(map(json.dumps, [header, entry, entry | {"key": "other"}])))
    said = notebook.run(f"%cascade replay import {file}").text
    assert said == f"Added 1 entry from {file}, and kept 1 that the store had."
    assert "Hello." in notebook.run("%cascade One").text
    assert "overwrote 2" in notebook.run(f"%cascade replay import {file} --overwrite").text
    assert "Edited." in notebook.run("%cascade One").text


@pytest.mark.parametrize("words", ["import a --all", "import a --used", "export --used"])
def test_a_flag_of_another_verb_is_refused(notebook, words):
    assert "%cascade replay [" in notebook.run(f"%cascade replay {words}", fails=True).error
