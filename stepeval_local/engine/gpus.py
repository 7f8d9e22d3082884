"""Chooses the GPUs to use, and explains what to do if none can be used."""

import platform
import shutil
from functools import cache

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.terminal import log
from stepeval_local.native.devices import Device, back_ends, devices
from stepeval_local.native.preflight import reinstall_command

_BEST_FIRST = ("cuda", "metal", "vulkan")


def choose_gpus(device: str) -> list[Device]:
    if device == "cpu":
        return []
    present = devices()
    for kind in _BEST_FIRST if device == "auto" else (device,):
        gpus = [each for each in present if each.kind == kind]
        real = [each for each in gpus if not each.is_software]
        cards = [each for each in real if not each.shares_memory]
        if chosen := cards or real[:1]:
            return chosen
        if gpus and device != "auto":  # A software renderer is used only if it was asked for.
            return gpus[:1]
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
    return reinstall_command(f'"--config-settings=cmake.args=-DGGML_{device.upper()}=on"')


def idle_gpu() -> str | None:
    """Return the kind of GPU that this machine seems to have but this build cannot use, if any."""
    is_apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    if not is_apple_silicon and not shutil.which("nvidia-smi"):
        return None
    kind = "metal" if is_apple_silicon else "cuda"
    return None if {kind, "vulkan"} & set(back_ends()) else kind


@cache
def _mention_idle_gpu() -> None:
    if kind := idle_gpu():
        log.warning(
            "This machine has a GPU that this build of llama.cpp cannot use. To use it, run:\n  %s",
            install_command(kind),
        )
