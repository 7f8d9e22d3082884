"""Tries llama.cpp in a child process, so that an illegal instruction cannot kill this one."""

import hashlib
import os
import platform
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from importlib import import_module, metadata, util
from pathlib import Path

import numpy as np

from stepeval_local._util.errors import StepEvalError

BINDINGS_VERSION = "0.3.38"
BINDINGS = f"llama-cpp-python=={BINDINGS_VERSION}"

_ILLEGAL_INSTRUCTION = (-signal.SIGILL, 0xC000001D)
_TRIAL = "stepeval_local.native.trial"
_IN_TRIAL = "STEPEVAL_IN_TRIAL"


def require_runnable_build() -> None:
    if (version := metadata.version("llama-cpp-python")) != BINDINGS_VERSION:
        raise StepEvalError(
            f"llama-cpp-python is {version}, but stepeval-local works only with "
            f"{BINDINGS_VERSION}. Install that version:\n  {reinstall_command()}"
        )
    if os.environ.get(_IN_TRIAL) or (passed := _stamp()).exists():
        return
    status = _trial_status()
    if status in _ILLEGAL_INSTRUCTION:
        raise StepEvalError(
            "llama.cpp was built for a newer processor, and uses instructions that this one lacks. "
            "Install from `stepeval-local bundle`, whose build suits any processor, or compile "
            f"here:\n  {reinstall_command('--no-binary', 'llama-cpp-python')}"
        )
    if status == 0:  # Any other failure will recur in this process, with its own message.
        with suppress(OSError):
            passed.mkdir()


def reinstall_command(*options: str) -> str:
    pip = f'"{sys.executable}" -m pip install --force-reinstall --no-deps --no-cache-dir'
    if sys.platform == "win32":
        pip = f"& {pip}"  # PowerShell runs a quoted path only after an ampersand.
    return " ".join([pip, *options, BINDINGS])


def _stamp() -> Path:
    """Return the path that marks this build as tried on this processor. A trial takes 0.25 s."""
    bindings = util.find_spec("llama_cpp")
    own = Path(str(bindings and bindings.origin)).with_name("lib")
    libraries = Path(os.environ.get("LLAMA_CPP_LIB_PATH") or own).glob("*ggml*")
    build = sorted((str(path), path.stat().st_mtime_ns) for path in libraries)
    processor = platform.node(), np.show_config("dicts").get("SIMD Extensions")
    digest = hashlib.sha256(ascii((build, processor)).encode()).hexdigest()
    return Path(tempfile.gettempdir(), f"stepeval-local-tried-{digest[:16]}")


def _trial_status() -> int:
    if sys.platform != "linux" or threading.active_count() > 1:
        quiet, environment = subprocess.DEVNULL, os.environ | {_IN_TRIAL: "1"}
        command = [sys.executable, "-P", "-m", _TRIAL]
        return subprocess.call(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet)
    # A fork is quicker, and under an emulator it stays on the emulated processor.
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        try:
            import_module(_TRIAL).run()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
