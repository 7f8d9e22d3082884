"""Loads llama.cpp, captures its log, and looks up the functions that the bindings lack."""

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stepeval_local._util.errors import StepEvalError
from stepeval_local.native.preflight import BINDINGS, reinstall_command

if sys.platform == "win32":
    os.environ.setdefault("PATH", "")  # The bindings assume that it is set.

try:
    import llama_cpp
    from llama_cpp._ctypes_extensions import load_shared_library
except (OSError, RuntimeError, AttributeError) as failure:
    raise StepEvalError(
        f"llama.cpp does not load: {failure}. Install it again:\n  {reinstall_command()}"
    ) from failure

_FOLDER = llama_cpp.llama_cpp._base_path
# A wheel holds each library under three names, and opening another name would load a second copy
# with its own state. So ggml is reached through libllama, except on Windows, which cannot do that.
_LIBRARIES = [llama_cpp.llama_cpp._lib]
if sys.platform == "win32":
    _LIBRARIES += [load_shared_library(name, _FOLDER) for name in ("ggml-base", "ggml")]
_ERROR_LEVEL = 4
_errors: deque[str] = deque(maxlen=3)
_listeners: dict[int, list[str]] = {}  # By thread.

# The bindings' annotations describe ctypes values too loosely for a strict type check.
llama: Any = llama_cpp


def mismatch(what: str) -> StepEvalError:
    return StepEvalError(
        f"This llama.cpp is not the one in {BINDINGS}: {what}. Unset LLAMA_CPP_LIB_PATH if it is "
        f"set, or install it again:\n  {reinstall_command()}"
    )


def ggml(name: str, returns: Any, *takes: Any) -> Any:
    for library in _LIBRARIES:
        if hasattr(library, name):
            return ctypes.CFUNCTYPE(returns, *takes)((name, library))
    raise mismatch(f"it has no {name}")


class InitParams(ctypes.Structure):
    """`struct ggml_init_params`, for an arena: the memory in which ggml describes tensors."""

    _fields_ = (
        ("mem_size", ctypes.c_size_t),
        ("mem_buffer", ctypes.c_void_p),
        ("no_alloc", ctypes.c_bool),
    )


new_arena = ggml("ggml_init", ctypes.c_void_p, InitParams)
free_arena = ggml("ggml_free", None, ctypes.c_void_p)


def last_errors() -> str:
    """Return the errors that llama.cpp has logged since the last call."""
    text = "; ".join(_errors)
    _errors.clear()
    return text or "llama.cpp gave no reason"


@contextmanager
def captured_log() -> Iterator[list[str]]:
    """Collect everything that llama.cpp logs on this thread inside the `with` block."""
    try:
        yield _listeners.setdefault(threading.get_ident(), [])
    finally:
        del _listeners[threading.get_ident()]


def build_description() -> str:
    return f"{BINDINGS}: {llama.llama_print_system_info().decode()}"


def _hear(level: int, text: bytes, _: object) -> None:
    if level == _ERROR_LEVEL:
        _errors.append(text.decode(errors="replace").strip())
    if (lines := _listeners.get(threading.get_ident())) is not None:
        lines.append(text.decode(errors="replace"))


_log_callback = llama.llama_log_callback(_hear)
llama.llama_log_set(_log_callback, None)

# A portable build keeps its back ends in plug-ins. Left alone, llama.cpp would look for them in
# the current directory.
if not ggml("ggml_backend_reg_count", ctypes.c_size_t)():
    ggml("ggml_backend_load_all_from_path", None, ctypes.c_char_p)(os.fsencode(_FOLDER))
llama.llama_backend_init()
