"""Reads from llama.cpp's log how large a context's compute buffers would be."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from stepeval_local._util.units import MIB
from stepeval_local.native.context import Capacity, Context
from stepeval_local.native.devices import Device
from stepeval_local.native.library import captured_log, mismatch
from stepeval_local.native.model import Model

_BUFFER = re.compile(r"(\S+) +(\w+) buffer size = +([0-9.]+) MiB")


class Buffers(NamedTuple):
    host: int
    gpu: int  # On the GPU that needs the most.


def compute_buffers(
    path: Path, gpus: Sequence[Device], capacities: Sequence[Capacity]
) -> list[Buffers]:
    """Measure the buffers for each capacity, with every layer offloaded. Nothing is allocated."""
    found = []
    with closing(Model(path, gpus, gpu_layers=-1, no_alloc=True)) as model:
        for capacity in capacities:
            with captured_log() as log:
                Context(model, capacity, threads=1).close()
            found.append(buffers_in(log, "compute"))
    if not all(each.gpu for each in found):
        raise mismatch("its log gives no compute buffer for the GPU")
    return found


def buffers_in(log: Sequence[str], *kinds: str) -> Buffers:
    sizes: dict[str, int] = {}
    for place, kind, mib in _BUFFER.findall("".join(log)):
        owner = "host" if place.startswith("CPU") or place.endswith("_Host") else place
        if kind in kinds:
            sizes[owner] = sizes.get(owner, 0) + int(float(mib) * MIB)
    return Buffers(sizes.pop("host", 0), max(sizes.values(), default=0))
