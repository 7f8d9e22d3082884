"""What this machine offers: a device, threads and memory."""

import os
import platform
import shutil
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.terminal import log
from stepeval_local._util.units import GIB, MIB
from stepeval_local.engine.memory import GpuTooSmall, Plan, plan_memory
from stepeval_local.model_format.shape import SizedShape
from stepeval_local.native.devices import Device, back_ends, devices
from stepeval_local.native.library import BINDINGS

PROCESS_BYTES = 192 * MIB  # Python and the libraries.
_CGROUPS = Path("/sys/fs/cgroup")


def plan_for(
    shape: SizedShape, device: str, memory_gib: float | None, held_bytes: int = 0
) -> tuple[Plan, list[Device]]:
    """A given budget is planned without a look at the process, so it gives the same batches."""
    gpus = choose_gpus(device)
    if memory_gib is None:
        budget = default_budget(shape)
        process_bytes = max(PROCESS_BYTES + held_bytes, psutil.Process().memory_info().rss)
    else:
        budget, process_bytes = int(memory_gib * GIB), PROCESS_BYTES + held_bytes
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


def threads_for(shape: SizedShape) -> int:
    """Threads meet after every operation, which costs more than a very small layer's work."""
    return max(1, min(default_threads(), shape.layer_bytes // (256 * 1024)))


def default_threads() -> int:
    """One for each physical core that the process may use. More would only wait on each other."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    limits += [quota // period for quota, period in _cgroup_limits("cpu.max")]
    return max(1, min(limits))


def default_budget(shape: SizedShape) -> int:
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
