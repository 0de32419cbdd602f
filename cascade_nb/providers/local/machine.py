"""The memory and the cores that this process may use. A container's limits count."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from cascade_nb.exceptions import ProviderConfigurationError

ROOT = Path("/")


def memory_bytes() -> int:
    """All of it, free or not, so that the default model does not change from hour to hour."""
    import psutil

    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(int(n) for n in limits if n.isdecimal())])


def thread_count() -> int:
    if chosen := os.environ.get("CASCADE_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ProviderConfigurationError(
                f"$CASCADE_THREADS must be a whole number of at least 1, not {chosen!r}."
            )
        return int(chosen)
    # Threads wait for each other at every layer, so one too many is far worse than one too few.
    return max(1, min([_physical_cores(), *map(math.floor, _cpu_quotas())]))


def _physical_cores() -> int:
    import psutil

    if sys.platform != "linux":
        return psutil.cpu_count(logical=False) or 1
    folder = ROOT / "sys/devices/system/cpu"
    allowed = os.sched_getaffinity(0)
    return len({_read(folder / f"cpu{n}/topology/thread_siblings_list") or n for n in allowed})


def _cpu_quotas() -> Iterator[float]:
    old = zip(_limits("cpu", "cpu.cfs_quota_us"), _limits("cpu", "cpu.cfs_period_us"), strict=False)
    for quota, period in [*(line.split() for line in _limits("", "cpu.max")), *old]:
        if quota.isdecimal():
            yield int(quota) / int(period)


def _limits(controller: str, name: str) -> Iterator[str]:
    """A setting of this process's control group and of each above it. Version 2 has no names."""
    for line in _read(ROOT / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            inner = Path(group.lstrip("/"))
            for folder in (inner, *inner.parents):
                if text := _read(ROOT / "sys/fs/cgroup" / controller / folder / name):
                    yield text


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
