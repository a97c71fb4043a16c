"""What this machine allows a job, under its CPU affinity, control groups and SLURM allocation."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

lazy import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """Count the cores that this process may use."""
    affinity: list[int] = getattr(psutil.Process(), "cpu_affinity", list)()  # macOS has none
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min(
        len(affinity) or os.cpu_count() or 1,
        *(math.ceil(quota / period) for quota, period in quotas),
        _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or 2**31,
    )


def memory() -> int:
    """Give the bytes of memory that this process and its children may use."""
    limits = [
        *_limits("", "memory.max"),
        *_limits("", "memory.high"),
        *_limits("memory", "memory.limit_in_bytes"),
        [2**20 * (_slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * cores())],
        [psutil.virtual_memory().total],
    ]
    return int(min(limit for (limit,) in limits if limit))


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """Yield the numbers in these files, for this process's control group and each above it.

    Dask reads the top group alone, and so misses the limits that SLURM and systemd set. Version 2
    of control groups has one tree, whose `controller` has no name.
    """
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    text = " ".join((_GROUPS / controller / group / f).read_text() for f in files)
                    if min(numbers := list(map(int, text.split()))) > 0:
                        yield numbers
