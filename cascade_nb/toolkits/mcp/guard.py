"""Runs an MCP server, and ends it with all that it started once the kernel is gone.

A script: `python mcp_guard.py KERNEL_PID COMMAND...`, started as the leader of a process group.
A server should exit when its input closes, but a hung one does not, and a kernel that was
killed cannot end it.
"""

import contextlib
import os
import signal
import subprocess
import sys

POLL_SECONDS = 0.1
GRACE_SECONDS = 1.0


def guard(kernel: int, command: list[str]) -> None:
    asked_to_end: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: asked_to_end.append(number))
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"It cannot be run: {error.strerror}.")
    # The pipes are the server's alone, so that the kernel sees them close when it dies.
    os.close(0)
    os.close(1)
    try:
        while os.getppid() == kernel and not asked_to_end and server.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                server.wait(POLL_SECONDS)
        os.killpg(os.getpid(), signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(GRACE_SECONDS)
        server.kill()
        server.wait()
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    guard(int(sys.argv[1]), sys.argv[2:])
