"""What the speed benchmarks share."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import openai

import cascade_nb

ROOT = Path(__file__).parents[2]
#: The commit of each release, by the name under which it is imported beside this version.
RELEASES = {"release_0_1": "da6c40e", "release_0_2": "b39ff19"}
_missed = []


@contextmanager
def releases():
    """Gives a folder, which is also put on the path, with each release's package renamed."""
    with tempfile.TemporaryDirectory() as folder:
        for name, commit in RELEASES.items():
            command = ["git", "archive", f"--prefix={name}/", f"{commit}:cascade_nb"]
            archive = subprocess.check_output(command, cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
            for file in Path(folder, name).rglob("*.py"):
                file.write_bytes(file.read_bytes().replace(b"cascade_nb", name.encode()))
        sys.path.append(folder)
        yield folder


def model(url, name, package=cascade_nb):
    return package.ModelConfig(name, "compatible", url, price=(2, 10))


def lookup(key: int) -> str:
    """Look a record up."""
    return f"Record {key}: " + "north 1200, " * 16


async def cpu_seconds(work):
    """CPU time of all this process's threads, so other load on the machine counts for little."""
    started = time.process_time()
    await work
    return time.process_time() - started


def in_new_process(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def judge(name, value, *, most=None, least=None):
    is_met = value <= most if least is None else value >= least
    target = f"at most {most:.3g}" if least is None else f"at least {least:.3g}"
    print(f"  {name}: {value:.3g} ({target}: {'met' if is_met else 'MISSED'})", flush=True)
    _missed.extend([name] * (not is_met))


def exit_if_missed():
    if _missed:
        sys.exit(f"Missed: {'; '.join(_missed)}")


def post(client, body):
    """The least that the openai SDK can do for a streamed reply."""
    return client.post(
        "/chat/completions",
        body=body,
        cast_to=object,
        options={"security": {"bearer_auth": True}},
        stream=True,
        stream_cls=openai.AsyncStream[object],
    )
