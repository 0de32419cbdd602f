"""A real IPython kernel, driven the way a front end drives it."""

import os
import queue
import re
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client import KernelManager

ROOT = Path(__file__).parents[2]
# `make ipykernel6` and `make colab` put older versions on the path.
PYTHONPATH = os.pathsep.join(
    filter(None, [str(ROOT), *map(os.environ.get, ("KERNEL_PYTHONPATH", "PYTHONPATH"))])
)
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass
class Cell:
    """What one execution sent back."""

    id: str
    messages: list = field(default_factory=list)
    buttons_taken: list = field(default_factory=list)

    def contents(self, *kinds):
        return [m["content"] for m in self.messages if m["msg_type"] in kinds]

    def shown(self, mime):
        outputs = self.contents("display_data", "execute_result")
        return "\n".join(filter(None, (output["data"].get(mime) for output in outputs)))

    @property
    def html(self):
        return self.shown("text/html")

    @property
    def text(self):
        return self.indented_text.strip()

    @property
    def indented_text(self):
        printed = "".join(content["text"] for content in self.contents("stream"))
        return (printed + self.shown("text/plain")).rstrip().lstrip("\n")

    @property
    def error(self):
        tracebacks = ["\n".join(content["traceback"]) for content in self.contents("error")]
        return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(tracebacks))


class Kernel:
    def __init__(self, folder, python=sys.executable, env=None, load=True):
        self.manager = KernelManager()
        self.manager.kernel_spec.argv = [python, "-m", "ipykernel", "-f", "{connection_file}"]
        isolated = {"IPYTHONDIR": str(Path(folder, ".ipython")), "PYTHONPATH": PYTHONPATH}
        self.manager.start_kernel(cwd=str(folder), env=os.environ | isolated | (env or {}))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)
        if load:
            self.run("%load_ext cascade_nb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def start(self, code, cell_id=None, allow_stdin=True):
        content = {
            "code": code,
            "silent": False,
            "allow_stdin": allow_stdin,
            "stop_on_error": False,
        }
        metadata = {"cellId": cell_id} if cell_id else {}
        message = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(message)
        return Cell(message["header"]["msg_id"])

    def read_until(self, cell, condition, timeout=120):
        """Collect messages until one meets the condition, and return that one."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            try:
                message = self.client.get_iopub_msg(timeout=0.5)
            except queue.Empty:
                continue
            # A front end shows what the kernel logs about a click in its log, and in no cell.
            if (message["msg_type"], message["parent_header"].get("msg_type")) != (
                "stream",
                "comm_msg",
            ):
                cell.messages.append(message)
            if condition(message):
                return message
        raise TimeoutError(f"The kernel went quiet. So far: {cell.text!r} {cell.error}")

    def finish(self, cell, timeout=120):
        def is_end(message):
            is_idle = message["content"].get("execution_state") == "idle"
            return is_idle and message["parent_header"].get("msg_id") == cell.id

        self.read_until(cell, is_end, timeout)
        return cell

    def run(self, code, *, fails=False, timeout=120, **options):
        cell = self.finish(self.start(code, **options), timeout)
        assert bool(cell.error) == fails, cell.error or f"No error. Output: {cell.text}"
        return cell

    def value(self, expression):
        return self.run(f"print({expression})").text

    def button(self, cell, label):
        """The id of the cell's next button with this label, once it shows and can be clicked."""

        def placed():
            states = {c["comm_id"]: c["data"]["state"] for c in cell.contents("comm_open")}
            children = [child for state in states.values() for child in state.get("children", ())]
            ids = [child.removeprefix("IPY_MODEL_") for child in children]
            changes = {c["comm_id"]: c["data"].get("state", {}) for c in cell.contents("comm_msg")}
            named = [id for id in ids if states[id].get("description") == label]
            found = [id for id in named if not (states[id] | changes.get(id, {}))["disabled"]]
            return [id for id in found if id not in cell.buttons_taken]

        if not placed():
            self.read_until(cell, lambda message: placed())
        cell.buttons_taken.append(placed()[0])
        return cell.buttons_taken[-1]

    def click(self, comm_id):
        data = {"method": "custom", "content": {"event": "click"}}
        content = {"comm_id": comm_id, "data": data}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", content))

    def answer_input(self, text):
        prompt = self.client.get_stdin_msg(timeout=60)["content"]["prompt"]
        self.client.input(text)
        return prompt

    def interrupt(self):
        self.manager.interrupt_kernel()


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
