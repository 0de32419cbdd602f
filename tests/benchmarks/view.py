"""How the live view behaves under load, in a real kernel: `python -m tests.benchmarks.view`."""

import json
import tempfile
import time

from tests.support.kernel import Kernel, wait_for
from tests.support.server import Say, Server, call_then_echo, for_ever, in_turn

SETUP = """
import time, ipywidgets, pandas as pd
@tool
def ping(): return "pong"
@tool
def sleeps(): print("began"); time.sleep(600)
@tool
def rows(): return pd.DataFrame({name: range(1_000_000) for name in "abcdefghij"})
"""


def seconds_to_end(kernel, cell, stop):
    began = time.monotonic()
    stop()
    assert "RunStopped" in kernel.finish(cell).error
    return time.monotonic() - began


def during_a_request(kernel, server, by_button):
    server.script, server.asked = in_turn(Say("Late.", delay=600)), []
    cell = kernel.start("%cascade Go")
    button = kernel.button(cell, "Stop")
    wait_for(lambda: server.asked)
    return seconds_to_end(
        kernel, cell, (lambda: kernel.click(button)) if by_button else kernel.interrupt
    )


def during_a_tool(kernel, server):
    server.script = call_then_echo("sleeps")
    cell = kernel.start("%cascade Go")
    kernel.read_until(cell, lambda m: m["msg_type"] == "comm_msg" and "began" in str(m["content"]))
    return seconds_to_end(kernel, cell, kernel.interrupt)


def most_updates_in_a_second(cell):
    times = [m["header"]["date"].timestamp() for m in cell.messages if m["msg_type"] == "comm_msg"]
    return max((sum(start <= t < start + 1 for t in times) for start in times), default=0)


def kilobytes(cell):
    return len(json.dumps(cell.contents("display_data")[-1])) / 1000


def stop_after_200_iterations(kernel, server):
    server.asked = []
    server.script = lambda asked: for_ever(delay=0.02 if len(asked.results) < 200 else 600)(asked)
    cell = kernel.start("%cascade --max-steps 300 Go")
    button = kernel.button(cell, "Stop")
    wait_for(lambda: len(server.asked) > 200)
    return cell, seconds_to_end(kernel, cell, lambda: kernel.click(button))


def main():
    with Server() as server, tempfile.TemporaryDirectory() as folder, Kernel(folder) as kernel:
        kernel.run(f"{SETUP}\n%cascade config {server.flags} --no-replay --max-tokens 99999")
        kernel.run("%cascade Warm up")
        for name, measure in {
            "Stop during a request": lambda: during_a_request(kernel, server, True),
            "interrupt during a request": lambda: during_a_request(kernel, server, False),
            "interrupt during a sync tool": lambda: during_a_tool(kernel, server),
        }.items():
            print(f"{name}, slowest of 10: {max(measure() for _ in range(10)):.3f} s")

        server.script = in_turn(Say(["word "] * 10_000, chunk_delay=0.0003))
        updates = most_updates_in_a_second(kernel.run("%cascade Write"))
        print(f"10,000 chunks: at most {updates} widget updates in a second")

        cell, seconds = stop_after_200_iterations(kernel, server)
        largest = max(len(json.dumps(content)) for content in cell.contents("comm_msg")) / 1000
        left = kernel.value("len(ipywidgets.widgets.widget._instances)")
        print(f"200 iterations: at most {most_updates_in_a_second(cell)} updates in a second,")
        print(f"  the largest {largest:.0f} KB; Stop took {seconds:.3f} s; {left} widgets left")

        server.script = call_then_echo("rows")
        added = kilobytes(kernel.run("%cascade List them"))
        print(f"a million rows add {added:.0f} KB to the notebook")


if __name__ == "__main__":
    main()
