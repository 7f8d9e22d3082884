"""Whether this build of llama.cpp runs on this processor, found out without dying of it."""

import multiprocessing
import re
import signal
from multiprocessing.connection import Connection

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found,unused-ignore]

# llama.cpp's name for each x86 extension, and numpy's, which asks the processor itself.
_FEATURES = {
    "AVX": "AVX",
    "AVX2": "AVX2",
    "F16C": "F16C",
    "FMA": "FMA3",
    "AVX512": "AVX512F",
    "AVX512_VBMI": "AVX512VBMI",
    "AVX512_VNNI": "AVX512VNNI",
    "AVX512_BF16": "AVX512BF16",
}
_ILLEGAL_INSTRUCTION = (-signal.SIGILL, 0xC000001D)


def check_build() -> str:
    """The features that the build uses. Raise ValueError if it cannot run here."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.Process(target=_try_build, args=[sender])
    child.start()
    child.join()
    if child.exitcode in _ILLEGAL_INSTRUCTION:
        raise ValueError(
            "llama.cpp was built for a newer processor, and uses instructions that this one lacks"
        )
    if not receiver.poll():
        raise ValueError(f"llama.cpp crashed as it loaded (status {child.exitcode})")
    loaded, description = receiver.recv()
    if not loaded:
        raise ValueError(f"llama.cpp does not load: {description}")
    used = re.findall(r"(\w+) = 1\b", description)
    if lacking := [name for name in used if not __cpu_features__.get(_FEATURES.get(name), True)]:
        raise ValueError(f"llama.cpp was built for a newer processor, with {', '.join(lacking)}")
    return " ".join(used)


def _try_build(sender: Connection) -> None:
    try:
        from stepeval_local.native.devices import back_ends
        from stepeval_local.native.kernels import CpuKernels
        from stepeval_local.native.library import build_description

        has_cpu = "cpu" in back_ends()
        if has_cpu:
            CpuKernels(threads=1).try_matrix_products()
        sender.send((has_cpu, build_description() if has_cpu else "no CPU back end suits"))
    except Exception as error:
        sender.send((False, str(error)))
