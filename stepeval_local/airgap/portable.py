"""Compiles a llama.cpp that chooses its instruction set on the machine where it runs."""

import os
import re
import shutil
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.files import replacing
from stepeval_local._util.terminal import log
from stepeval_local.airgap.target import Target
from stepeval_local.airgap.wheels import Wheel, pip
from stepeval_local.models import cache

_FLAGS = (
    "-DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON "
    "-DCMAKE_INSTALL_BINDIR=llama_cpp/lib "
    # A machine with no compiler may have neither libgomp nor this OpenSSL.
    "-DGGML_OPENMP=OFF -DLLAMA_OPENSSL=OFF -DLLAVA_BUILD=OFF"
)


def add_portable_build(folder: Path, bindings: Requirement, device: str) -> None:
    flags = _FLAGS if device == "cpu" else f"{_FLAGS} -DGGML_{device.upper()}=on"
    kept = (
        cache.home()
        / "wheels"
        / cache.short_digest((str(bindings), flags, sysconfig.get_platform()))
    )
    if not any(kept.glob("*.whl")):
        log.info("Compiling a portable llama.cpp. This happens once, and takes 10 min or more.")
        kept.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=kept) as staging:
            # pip's cache would return the build that is tuned to this machine.
            options = ["--no-deps", "--no-cache-dir", f"--no-binary={bindings.name}"]
            pip(
                ["wheel", *options, "-w", staging, str(bindings)],
                f"llama.cpp did not compile. It needs a C++ compiler, and for a GPU its "
                f"toolkit. Install those, or put a wheel of {bindings} in {folder}.",
                {"CMAKE_ARGS": flags},
            )
            [built] = Path(staging).iterdir()
            built.replace(kept / built.name)
    wheel = next(kept.glob("*.whl"))
    with replacing(folder / wheel.name) as scratch:
        shutil.copyfile(wheel, scratch)


def check_build(wheel: Wheel, target: Target) -> None:
    """Refuse a supplied wheel that is for another device."""
    libraries = dict(wheel.files("llama_cpp/lib/.+"))
    if target.device != "cpu" and not any(f"ggml-{target.device}" in name for name in libraries):
        raise StepEvalError(f"{wheel.path} is not a {target.device} build. Replace it with one.")
    if not any("ggml-cpu-" in name for name in libraries):
        log.warning(
            "%s is built for one kind of processor. Run `stepeval-local doctor` on the other "
            "machine to check that it works there.",
            wheel.path.name,
        )


def oldest_glibc(wheel: Wheel) -> list[int] | None:
    """Read the oldest glibc that a wheel runs on from its symbols. A local build has no tag."""
    symbols = (
        re.findall(rb"GLIBC_(\d+)\.(\d+)", code) for _, code in wheel.files("llama_cpp/lib/.+")
    )
    return max(([int(a), int(b)] for found in symbols for a, b in found), default=None)


def add_microsoft_runtime(folder: Path, wheel: Wheel) -> list[Path]:
    """Add the C++ runtime DLLs that a Visual Studio build needs and Python does not include."""
    libraries = dict(wheel.files(r"llama_cpp/lib/.+\.dll"))
    named = (re.findall(rb"(?i)(?:msvcp|vcomp)140\w*\.dll", code) for code in libraries.values())
    needed = {name.decode().lower() for names in named for name in names}
    paths = [folder / name for name in sorted(needed - {Path(n).name.lower() for n in libraries})]
    for path in paths:
        here = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", path.name)
        if not path.exists() and not here.exists():
            raise StepEvalError(
                f"{wheel.path.name} needs {path.name}. Copy it into {folder} from the System32 "
                "folder of a Windows PC with the Visual C++ Redistributable, and run this again."
            )
        if not path.exists():
            folder.mkdir(exist_ok=True)
            with replacing(path) as scratch:
                shutil.copyfile(here, scratch)
    return paths
