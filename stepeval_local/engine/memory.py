"""Calculates how many layers go to the GPU and how many KV cells fit. It allocates nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.units import GIB, MIB, size_text
from stepeval_local.model_format.shape import SizedShape

CELL_BLOCK = 256  # llama.cpp rounds its KV cache up to a multiple of this.
_MOST_CELLS = 2**18
_CELLS_BEFORE_LAYERS = 8192  # Room for a batch is worth more than offloading the last few layers.
_CELL_BOOKKEEPING = 512
_VULKAN_TENSOR = 128 * MIB  # The smallest limit on a tensor's size that Vulkan allows a device.


class Cost(NamedTuple):
    """A memory cost in bytes: a fixed part, and a part for each cell of the KV cache."""

    fixed: int
    per_cell: int

    def plus(self, fixed: int, per_cell: int = 0) -> "Cost":
        return Cost(self.fixed + fixed, self.per_cell + per_cell)

    def of(self, cells: int) -> int:
        return self.fixed + cells * self.per_cell

    def cells_in(self, room: int) -> int:
        return (room - self.fixed) // self.per_cell // CELL_BLOCK * CELL_BLOCK


@dataclass(frozen=True)
class Gpus:
    kind: str
    free_bytes: Sequence[int]
    share_memory: bool  # Whether they use the process's memory, as Apple's and integrated ones do.
    # The compute buffers on each GPU and on the host, if llama.cpp could be asked.
    workspace: tuple[Cost, Cost] | None = None


@dataclass(frozen=True)
class Plan:
    device: str
    gpu_layers: int  # As llama.cpp counts them: the output layer is the first.
    max_cells: int
    max_sequences: int
    batch_tokens: int
    budget: int
    host: Cost  # What the process holds.
    gpu: Cost


class GpuTooSmall(StepEvalError):
    pass


def batch_limits(gpus: Gpus | None) -> tuple[int, int]:
    """Return the most sequences and the most tokens that one batch may have."""
    if not gpus:
        # A CPU gains little past 64 sequences, and its matrix products take 256 tokens at a time.
        return 64, 256
    return (64, 512) if gpus.share_memory else (128, 1024)


def plan_memory(
    shape: SizedShape, budget: int, process_bytes: int, least_cells: int, gpus: Gpus | None = None
) -> Plan:
    """Fit the model and a KV cache in `budget` bytes, of which `process_bytes` are already used."""
    sequences, tokens = batch_limits(gpus)
    logits = 4 * (sequences + 1) * shape.vocabulary
    activations = logits + 4 * tokens * (3 * shape.feed_forward + 8 * shape.width)
    cell = shape.layers * shape.cell_bytes_per_layer
    tokenizer = 640 * shape.vocabulary
    host = Cost(process_bytes + shape.weight_bytes + tokenizer + logits, cell)
    gpu, layers, cells = Cost(0, 0), 0, min(_MOST_CELLS, sequences * shape.context)
    if gpus:
        host, gpu, layers, gpu_cells = _offloaded(
            shape, gpus, host, activations, budget, least_cells
        )
        cells = min(cells, gpu_cells)
    else:
        # llama.cpp's cache of one batch, attention's scratch, and a layer that is growing.
        attention = 48 * MIB  # About 3 MiB for each thread.
        host = host.plus(activations + tokens * cell + attention, shape.cell_bytes_per_layer // 2)
    cells = min(cells, host.cells_in(budget))
    if cells < least_cells:
        needed = host.of(least_cells + CELL_BLOCK)
        raise StepEvalError(
            f"The model does not fit in {budget / GIB:.2f} GiB of memory. With its prompt and one "
            f"answer it needs about {needed / GIB + 0.005:.2f} GiB, of which "
            f"{size_text(shape.weight_bytes)} are weights. Raise --memory if the machine has that "
            "much, or use a smaller --quant."
        )
    device = gpus.kind if gpus else "cpu"
    gpu_layers = layers + 1 if layers else 0
    return Plan(device, gpu_layers, cells, sequences, min(tokens, cells), budget, host, gpu)


def _offloaded(
    shape: SizedShape, gpus: Gpus, host: Cost, activations: int, budget: int, least_cells: int
) -> tuple[Cost, Cost, int, int]:
    """Return the costs on the host and on the GPUs, and the layers and cells that the GPUs hold."""
    mask, layer_cell = 2 * batch_limits(gpus)[1], shape.cell_bytes_per_layer
    on_gpu, on_host = gpus.workspace or (Cost(activations, mask + layer_cell), Cost(0, mask))
    # A card's driver and libraries need memory too. Apple's free figure already allows for that.
    driver, count = (128 if gpus.share_memory else 768) * MIB, len(gpus.free_bytes)
    room = sum(max(0, free - driver) for free in gpus.free_bytes)
    # Besides the layers, the GPU holds the output matrix. The input embeddings stay on the host.
    output = shape.weight_bytes - shape.layers * shape.layer_bytes - shape.embedding_bytes
    base = Cost(output + count * on_gpu.fixed, count * on_gpu.per_cell)
    host = host.plus(on_host.fixed, on_host.per_cell + _CELL_BOOKKEEPING)
    wanted = max(least_cells, min(_CELLS_BEFORE_LAYERS, shape.context))
    if gpus.share_memory:
        host = host.plus(count * on_gpu.fixed, base.per_cell)
        wanted = min(least_cells + 4 * CELL_BLOCK, max(least_cells, host.cells_in(budget)))
    wanted += -wanted % CELL_BLOCK
    layers = min(
        shape.layers, (room - base.of(wanted)) // (shape.layer_bytes + wanted * layer_cell)
    )
    if layers < 1:
        raise GpuTooSmall(
            f"The {gpus.kind} device has {size_text(sum(gpus.free_bytes))} free, too little for "
            "one layer of the model. Free its memory, or pass --device cpu."
        )
    gpu = base.plus(layers * shape.layer_bytes, layers * layer_cell)
    cells = gpu.cells_in(room)
    if gpus.kind == "vulkan":
        # ggml aborts if a layer's keys pass the limit, and attends on the CPU if the mask nears it.
        cells = min(cells, Cost(1, max(2 * mask, layer_cell // 2)).cells_in(_VULKAN_TENSOR))
    if not gpus.share_memory:
        host = host.plus(-layers * shape.layer_bytes, -layers * layer_cell)
    return host.plus(activations if layers < shape.layers else 0), gpu, layers, cells
