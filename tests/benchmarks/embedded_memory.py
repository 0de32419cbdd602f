"""The peak memory of a Jupyter server, its kernel and the model, in the first tutorial."""

import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import nbformat
import psutil
from jupyter_client import BlockingKernelClient
from jupyter_server.serverapp import list_running_servers

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def peak_megabytes(model):
    """Each process's high-water mark, which can only overstate their joint peak."""
    with tempfile.TemporaryDirectory() as folder:
        token = secrets.token_hex()
        environment = psutil.Process().environ()
        environment |= {"JUPYTER_RUNTIME_DIR": folder, "JUPYTER_TOKEN": token}
        environment |= {"CASCADE_MODEL": model, "CASCADE_REPLAY": "off"}
        shutil.copy(NOTEBOOKS / "recording.jsonl", folder)
        cells = nbformat.read(NOTEBOOKS / "01-first-loop.ipynb", 4).cells
        sources = [cell.source for cell in cells if cell.cell_type == "code"]
        command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
        command += ["--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
        jupyter = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
        try:
            _run_cells(_start_kernel(Path(folder), token), [*sources, "assert not r.replayed"])
            server = psutil.Process(jupyter.pid)
            processes = [server, *server.children(recursive=True)]
            return {_role(process): high_water(process) for process in processes}
        finally:
            jupyter.terminate()
            jupyter.wait()


def _start_kernel(runtime, token):
    while not (servers := list(list_running_servers(str(runtime)))):
        time.sleep(0.5)
    url = servers[0]["url"] + "api/kernels"
    kernel = httpx2.post(url, params={"token": token}, trust_env=False, timeout=60).json()
    return runtime / f"kernel-{kernel['id']}.json"


def _run_cells(connection_file, sources):
    client = BlockingKernelClient(connection_file=str(connection_file))
    client.load_connection_file()
    client.start_channels()
    client.wait_for_ready(60)
    for source in sources:
        reply = client.execute_interactive(source, timeout=600)
        assert reply["content"]["status"] == "ok", reply["content"]
    client.stop_channels()


def _role(process):
    command = " ".join(process.cmdline())
    roles = {"local.worker": "model", "ipykernel": "kernel", "jupyterlab": "Jupyter"}
    return next((role for word, role in roles.items() if word in command), str(process.pid))


def high_water(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
