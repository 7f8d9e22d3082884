"""Finds how many cores and how much memory this process may use."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from stepeval_local._util.units import GIB

_CGROUPS = Path("/sys/fs/cgroup")
_DEVICES = Path("/sys/devices")


def default_threads() -> int:
    """Return one thread for each performance core. A slower core would hold up all the others."""
    limits = [_performance_cores() or psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    limits += [quota // period for quota, period in _cgroup_limits("cpu.max")]
    return max(1, min(limits))


def _performance_cores() -> int | None:
    """Count the performance cores on Apple silicon, or on Intel under Linux, as llama.cpp does."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            ask = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
            return int(subprocess.check_output(ask, stderr=subprocess.DEVNULL))
        cores = set()
        for listed in (_DEVICES / "cpu_core" / "cpus").read_text().split(","):
            first, _, last = listed.partition("-")
            for cpu in range(int(first), int(last or first) + 1):
                cores.add((_DEVICES / f"system/cpu/cpu{cpu}/topology/thread_siblings").read_text())
        return len(cores)
    return None


def default_budget(one_case: int) -> int:
    """Return the default `--memory` in bytes: 3/4 of the machine, or what is free if that is less.

    If `one_case` needs more bytes than that, allow up to all but 1 GiB. A cgroup's limit wins.
    """
    memory = psutil.virtual_memory()
    usual = min(memory.total * 3 // 4, psutil.Process().memory_info().rss + memory.available)
    limits = [max(usual, min(one_case, memory.total - GIB))]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        limits += [limit * 9 // 10 for [limit] in _cgroup_limits(name)]
    return min(limits)


def _cgroup_limits(name: str) -> list[list[int]]:
    """Read the numbers in a cgroup file, for this process's group and each one above it."""
    folders, limits = [_CGROUPS], []
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().splitlines()[-1].partition(":/")[2])
        folders += [_CGROUPS / each for each in (group, *group.parents)]
    for folder in folders:
        with suppress(OSError, ValueError):  # No such file, or "max".
            limits.append([int(number) for number in (folder / name).read_text().split()])
    return limits
