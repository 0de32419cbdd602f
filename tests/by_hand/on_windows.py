"""What check_windows.py runs on Windows, in a real kernel, beside the README and kernel.py."""

import re
import sys
import time
from pathlib import Path

from kernel import Kernel

SETUP = """
import sqlite3, time
from cascade_nb import Agent, ScriptedModel, python_tool
from cascade_nb.testing import call

db = sqlite3.connect(":memory:")

@tool
def lookup():
    return db.execute("SELECT 417").fetchone()[0]

@tool(timeout_seconds=1)
def sleeps():
    time.sleep(600)

@tool(timeout_seconds=1)
def spins():
    while True:
        pass

@tool(timeout_seconds=600)
def waits(seconds: float):
    print("began", flush=True)
    time.sleep(seconds)

def calling(name, **arguments):
    return ScriptedModel([call(name, **arguments), call("lookup"), "Done."])
"""


def tools_run_on_the_kernels_thread_within_their_limits(kernel):
    for name in ("sleeps", "spins"):
        kernel.run(f"model = calling({name!r})")
        kernel.run("%%cascade --model model --out r\nGo.", timeout=60)
        states = kernel.value("[(one.state, one.result) for one in r.tool_results]")
        assert states == "[('timeout', None), ('ok', 417)]", states


def python_uses_the_connection_and_pyplot(kernel):
    code = (
        "import matplotlib.pyplot as plt; plt.plot([1]); print(db.execute('SELECT 9').fetchone())"
    )
    kernel.run(
        "tools = [python_tool(globals(), False), lookup]\n"
        f"r = Agent(model=calling('run_python', code={code!r}), tools=tools).run_sync('Go.')"
    )
    assert "(9,)" in kernel.value("r.tool_results[0].seen")


def stop_and_an_interrupt_end_a_run(kernel):
    for seconds in (3, 600):
        kernel.run(f"model = calling('waits', seconds={seconds})")
        cell = kernel.start("%%cascade --model model --out r\nGo.")
        stop = kernel.button(cell, "Stop")
        kernel.read_until(cell, lambda message: "began" in str(message["content"].get("data")))
        # The button lets a running tool finish, and an interrupt does not.
        kernel.click(stop) if seconds == 3 else kernel.interrupt()
        kernel.finish(cell, timeout=30)
        states = kernel.value("r.status, [one.state for one in r.tool_results].count('ok')")
        assert states == f"stopped {int(seconds == 3)}", states


def the_model_converts_and_answers_the_readme(kernel):
    kernel.run("%reset -f\n%reload_ext cascade_nb\n%cascade reset")
    tools, question, *_ = re.findall(r"(?ms)^```python\n(.*?)\n```", README)
    kernel.run(tools)
    shown = kernel.run(question, timeout=3000).text
    print(shown)
    assert re.search(r"\b124\b.*\s+\[completed", shown)


assert sys.platform == "win32"
README = Path("README.md").read_text("utf-8")
with Kernel(Path.cwd(), env={"PYTHONPATH": ""}) as kernel:
    kernel.run(SETUP)
    for check in (
        tools_run_on_the_kernels_thread_within_their_limits,
        python_uses_the_connection_and_pyplot,
        stop_and_an_interrupt_end_a_run,
        the_model_converts_and_answers_the_readme,
    ):
        began = time.monotonic()
        check(kernel)
        print(f"passed in {time.monotonic() - began:.0f} s: {check.__name__}", flush=True)
