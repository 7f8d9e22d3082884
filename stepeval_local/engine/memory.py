"""How many layers go to the GPU and how many KV cells fit. Arithmetic only."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepeval_local._util.errors import StepEvalError
from stepeval_local._util.units import GIB, MIB, size_text
from stepeval_local.model_format.shape import SizedShape

CELL_BLOCK = 256  # llama.cpp rounds its pool up to a multiple of this.
_GPU_RESERVE = 768 * MIB  # For the driver and the libraries' workspaces, on each GPU.
_MAX_CELLS_WITHOUT_FLASH = 8192
_POOL_BEFORE_LAYERS = 8192  # Room for a batch is worth more than a last few layers.


@dataclass(frozen=True)
class Plan:
    device: str
    gpu_layers: int  # As llama.cpp counts them: the output layer is the first.
    max_cells: int
    max_sequences: int
    batch_rows: int
    budget: int
    max_cells_without_flash: int

    def wants_flash(self, cells: int, sequences: int) -> bool:
        """On a CPU, a lone sequence decodes faster without flash attention."""
        return sequences > 1 or cells > self.max_cells_without_flash

    @property
    def tile(self) -> int:
        """The CPU's kernels work on this many sequences at a time, full or not."""
        return 16 if self.device == "cpu" else 1


def plan_memory(
    shape: SizedShape, budget: int, process_bytes: int, device: str, gpu_free: Sequence[int] = ()
) -> Plan:
    """`budget` bounds the process, which holds `process_bytes` before the model is loaded."""
    # A CPU gains little past 64 sequences, and its matrix product works 256 rows at a time.
    max_sequences, batch_rows = (64, 256) if device == "cpu" else (128, 1024)
    work = _work_bytes(shape, max_sequences, batch_rows)
    cell_overhead = 2 * batch_rows + 512  # Its column of the attention mask, and bookkeeping.
    host_bytes = process_bytes + shape.weight_bytes + work + 640 * shape.vocabulary
    host_layers, gpu_layers, cells = shape.layers, 0, max_sequences * shape.context

    if device != "cpu":
        # Outside the layers are the output matrix and the smaller embeddings, which stay behind.
        output = (shape.weight_bytes - shape.layers * shape.layer_bytes) * 3 // 5
        room = sum(max(0, free - _GPU_RESERVE - work) for free in gpu_free) - output
        pool = min(_POOL_BEFORE_LAYERS, shape.context) * shape.cell_bytes_per_layer
        layers = min(shape.layers, room // (shape.layer_bytes + pool))
        if layers < 1:
            raise GpuTooSmall(
                f"The {device} device has {size_text(sum(gpu_free))} free, too little for one "
                "layer of the model. Free its memory, or pass --device cpu."
            )
        gpu_layers = layers + 1
        cell_bytes = layers * shape.cell_bytes_per_layer + cell_overhead
        cells = min(cells, (room - layers * shape.layer_bytes) // cell_bytes)
        if device == "cuda":  # Metal's memory is the process's own.
            host_layers -= layers
            host_bytes -= layers * shape.layer_bytes

    cell_bytes = host_layers * shape.cell_bytes_per_layer + cell_overhead
    if device == "cpu":
        host_bytes += _regrouping_bytes(shape, batch_rows, (budget - host_bytes) // cell_bytes)
    cells = min(cells, (budget - host_bytes) // cell_bytes) // CELL_BLOCK * CELL_BLOCK
    if cells < CELL_BLOCK:
        typical = host_bytes + min(shape.context, 4096) * cell_bytes
        raise StepEvalError(
            f"The model does not fit in {budget / GIB:.2f} GiB of memory: it needs about "
            f"{typical / GIB:.2f} GiB. Raise --memory, or use a smaller --quant."
        )
    scores = 4 * batch_rows * shape.heads  # What a cell adds when all its scores are held at once.
    plain = min(_MAX_CELLS_WITHOUT_FLASH, (budget - host_bytes) // (cell_bytes + 2 * scores))
    return Plan(device, gpu_layers, cells, max_sequences, min(batch_rows, cells), budget, plain)


class GpuTooSmall(StepEvalError):
    pass


def _work_bytes(shape: SizedShape, sequences: int, batch_rows: int) -> int:
    """llama.cpp's activations, and its two copies of the logits."""
    activations = batch_rows * (3 * shape.feed_forward + 8 * shape.width)
    return 4 * (activations + 2 * (sequences + 1) * shape.vocabulary)


def _regrouping_bytes(shape: SizedShape, batch_rows: int, cells: int) -> int:
    """Our attention copies one layer of a sequence's cells, and repeats a prompt's mask."""
    masks = 2 * batch_rows * shape.heads // shape.kv_heads
    rows = 3 * 4 * batch_rows * shape.heads * shape.head_size  # Queries, and the result twice.
    return rows + max(0, min(cells, shape.context)) * (shape.cell_bytes_per_layer + masks)
