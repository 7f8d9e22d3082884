"""Makes a model's memory plan from this machine's memory and GPUs."""

from dataclasses import replace
from pathlib import Path

import psutil

from stepeval_local._util.terminal import log
from stepeval_local._util.units import GIB, MIB
from stepeval_local.engine.gpus import choose_gpus
from stepeval_local.engine.machine import default_budget, default_threads
from stepeval_local.engine.memory import Cost, Gpus, GpuTooSmall, Plan, batch_limits, plan_memory
from stepeval_local.model_format.shape import SizedShape
from stepeval_local.native.context import Capacity
from stepeval_local.native.devices import Device
from stepeval_local.native.workspace import compute_buffers

PROCESS_BYTES = 192 * MIB  # Python and the libraries.
_LONG_CASE = 2048  # Tokens beside the prefix that the default budget tries to hold.


def plan_for(
    shape: SizedShape,
    least_cells: int,
    device: str,
    memory_gib: float | None,
    held_bytes: int = 0,
    path: Path | None = None,
) -> tuple[Plan, list[Device]]:
    """Plan memory and choose GPUs. With a `path`, ask llama.cpp for the size of a GPU's buffers."""
    process_bytes = PROCESS_BYTES + held_bytes
    if memory_gib is None:
        # An explicit --memory ignores the process's real size, so that its batches are repeatable.
        process_bytes = max(process_bytes, psutil.Process().memory_info().rss)
        cells = (least_cells + _LONG_CASE) * shape.layers * shape.cell_bytes_per_layer
        budget = default_budget(process_bytes + shape.weight_bytes + cells + 3 * GIB // 4)
    else:
        budget = int(memory_gib * GIB)
    if chosen := choose_gpus(device):
        gpus = Gpus(chosen[0].kind, [each.free_bytes for each in chosen], chosen[0].shares_memory)
        try:
            plan = plan_memory(shape, budget, process_bytes, least_cells, gpus)
            if path:
                gpus = replace(gpus, workspace=_workspace(path, chosen, gpus, plan))
                asked = plan_memory(shape, budget, process_bytes, least_cells, gpus)
                plan = replace(asked, max_cells=min(asked.max_cells, plan.max_cells))
            return plan, chosen
        except GpuTooSmall:
            if device != "auto":
                raise
            if path:
                log.warning("The GPU has too little free memory for this model. Using the CPU.")
    return plan_memory(shape, budget, process_bytes, least_cells), []


def _workspace(path: Path, chosen: list[Device], gpus: Gpus, estimate: Plan) -> tuple[Cost, Cost]:
    """Fit a line through the GPU's and the host's compute buffer sizes at two cache sizes.

    A buffer is as large as its graph's peak, so between the two sizes it stays below that line.
    """
    sequences, tokens = batch_limits(gpus)
    few, many = tokens, max(estimate.max_cells, 2 * tokens)
    small, large = compute_buffers(
        path, chosen, [Capacity(n, sequences, tokens) for n in (few, many)]
    )

    def line(low: int, high: int) -> Cost:
        per_cell = max(0, -(-(high - low) // (many - few)))
        return Cost(low - few * per_cell, per_cell)

    return line(small.gpu, large.gpu), line(small.host, large.host)


def threads_for(shape: SizedShape) -> int:
    """Return how many threads to use. Tiny layers get fewer, as synchronizing would dominate."""
    return max(1, min(default_threads(), shape.layer_bytes // (512 * 1024)))
