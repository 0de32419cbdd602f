import sys
import time
from pathlib import Path

import psutil

AWKWARD = [sys.executable, str(Path(__file__).with_name("awkward_server.py"))]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(pids):
    """Those of the processes that do not end."""
    pids = [int(pid) for pid in (pids.split() if isinstance(pids, str) else pids)]
    assert pids
    for _ in range(400):
        if not (pids := list(filter(is_running, pids))):
            break
        time.sleep(0.05)
    return pids
