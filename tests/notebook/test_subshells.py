"""A subshell's console has a session of its own, and must not be taken for a reloaded page."""

import time

import pytest

from tests.support.server import calls, in_turn


@pytest.mark.parametrize("in_subshell", [True, False], ids=["subshell", "new page"])
def test_only_a_new_page_takes_the_view(notebook, server, in_subshell):
    client, header = notebook.client, {"session": "another session"}
    if notebook.value("__import__('ipykernel').version_info[0]") == "6":
        pytest.skip("ipykernel 6 has no subshells")
    if in_subshell:
        client.control_channel.send(client.session.msg("create_subshell_request", {}))
        header["subshell_id"] = client.get_control_msg(timeout=60)["content"]["subshell_id"]
    server.script = in_turn(calls("ping"), "Done.")
    cell = notebook.start("%cascade --step Go", cell_id="the cell")
    approve = notebook.button(cell, "Approve")
    for opened in cell.contents("comm_open"):  # A page tells the kernel what it has drawn.
        if "_view_count" in (state := opened["data"]["state"]) and state["_view_count"] is not None:
            data = {"method": "update", "state": {"_view_count": 1}, "buffer_paths": []}
            content = {"comm_id": opened["comm_id"], "data": data}
            client.shell_channel.send(client.session.msg("comm_msg", content))
    content = {"code": "pass", "silent": False}
    other = client.session.msg("execute_request", content, metadata={"cellId": "another cell"})
    other["header"] |= header
    client.shell_channel.send(other)
    time.sleep(1)  # The view moves when it is next painted.
    notebook.click(approve)
    notebook.finish(cell)
    parents = [m["parent_header"] for m in cell.messages if m["msg_type"] == "display_data"]
    has_moved = any(parent["msg_id"] == other["header"]["msg_id"] for parent in parents)
    assert has_moved == (not in_subshell)
