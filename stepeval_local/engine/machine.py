"""What this machine offers: a device, threads and memory."""

import math
import os
import platform
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from stepeval_local.engine.memory import GpuTooSmall, ModelShape, Plan, plan_memory
from stepeval_local.errors import StepEvalError
from stepeval_local.files import GIB, MIB
from stepeval_local.native.devices import Device, back_ends, devices
from stepeval_local.native.library import BINDINGS
from stepeval_local.terminal import log

_CGROUPS = Path("/sys/fs/cgroup")


def plan_for(shape: ModelShape, device: str, memory_gib: float | None) -> tuple[Plan, list[Device]]:
    gpus = choose_gpus(device)
    budget = default_budget(shape) if memory_gib is None else int(memory_gib * GIB)
    # Coarse, so that the same command gets the same pool, and so the same answers, each time.
    resident = psutil.Process().memory_info().rss
    process_bytes = max(3, math.ceil(resident / (64 * MIB))) * 64 * MIB
    if gpus:
        free = [gpu.free_bytes for gpu in gpus]
        try:
            return plan_memory(shape, budget, process_bytes, gpus[0].kind, free), gpus
        except GpuTooSmall:
            if device != "auto":
                raise
            log.warning("The GPU has too little free memory for this model, so the CPU judges.")
    return plan_memory(shape, budget, process_bytes, "cpu"), []


def choose_gpus(device: str) -> list[Device]:
    if device == "cpu":
        return []
    kinds = ("cuda", "metal") if device == "auto" else (device,)
    if gpus := [found for found in devices() if found.kind in kinds]:
        return gpus
    if device == "auto":
        _mention_idle_gpu()
        return []
    if device in back_ends():
        raise StepEvalError(f"llama.cpp finds no {device} device. Check the GPU and its driver.")
    raise StepEvalError(
        f"This build of llama.cpp has no {device} support. Pass --device cpu, or rebuild it:\n"
        f"  {install_command(device)}"
    )


def install_command(device: str) -> str:
    return (
        f'"{sys.executable}" -m pip install --force-reinstall --no-deps --no-cache-dir '
        f"-C cmake.args=-DGGML_{device.upper()}=on {BINDINGS}"
    )


def idle_gpu() -> str | None:
    """The kind of GPU that this machine seems to have and this build cannot use."""
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    kind = "metal" if is_apple_silicon else "cuda" if shutil.which("nvidia-smi") else None
    return None if kind in back_ends() else kind


@cache
def _mention_idle_gpu() -> None:
    if kind := idle_gpu():
        log.warning(
            "This machine has a GPU that this build of llama.cpp cannot use. To use it, run:\n  %s",
            install_command(kind),
        )


def threads_for(shape: ModelShape) -> int:
    """Threads meet after every operation, which costs more than a very small layer's work."""
    return max(1, min(default_threads(), shape.layer_bytes // (256 * 1024)))


def default_threads() -> int:
    """One for each physical core that the process may use. More would only wait on each other."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    limits += [quota // period for quota, period in _cgroup_limits("cpu.max")]
    return max(1, min(limits))


def default_budget(shape: ModelShape) -> int:
    """Three quarters of the machine at most, and no more than is free once the model fits."""
    memory = psutil.virtual_memory()
    room = max(memory.available, shape.weight_bytes + 3 * GIB // 2)
    limits = [memory.total * 3 // 4, psutil.Process().memory_info().rss + room]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        limits += [limit * 9 // 10 for [limit] in _cgroup_limits(name)]
    return min(limits)


def _cgroup_limits(name: str) -> list[list[int]]:
    """The numbers in a control file, for this process's group and each one above it."""
    folders, limits = [_CGROUPS], []
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().splitlines()[-1].partition(":/")[2])
        folders += [_CGROUPS / each for each in (group, *group.parents)]
    for folder in folders:
        with suppress(OSError, ValueError):  # No such file, or "max".
            limits.append([int(number) for number in (folder / name).read_text().split()])
    return limits
