"""ggml's kernels for quantized weights, for work on numpy arrays outside llama.cpp's graph."""

from ctypes import c_int, c_int64, c_size_t, c_void_p

import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from stepeval_local.native.cpu import CpuBackend, append, new_graph
from stepeval_local.native.library import InitParams, free_arena, ggml, new_arena
from stepeval_local.native.tensor import Tensor, new_tensor

_row_size = ggml("ggml_row_size", c_size_t, c_int, c_int64)
_quantize = ggml(
    "ggml_quantize_chunk", c_size_t, c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p
)
_mul_mat = ggml("ggml_mul_mat", c_void_p, c_void_p, c_void_p, c_void_p)


def quantize(
    rows: NDArray[np.float32], ggml_type: int, importance: NDArray[np.float32] | None = None
) -> NDArray[np.uint8]:
    """Quantize each row. The width must be a whole number of blocks. This releases the GIL.

    `importance` has a weight for each column, by which the blocks' scales are fitted.
    """
    rows = np.ascontiguousarray(rows, np.float32)
    count, width = rows.shape
    blocks = np.empty((count, _row_size(ggml_type, width)), np.uint8)
    weights = None if importance is None else np.ascontiguousarray(importance, np.float32)
    address = None if weights is None else weights.ctypes.data
    _quantize(ggml_type, rows.ctypes.data, blocks.ctypes.data, 0, count, width, address)
    return blocks


def product(
    cpu: CpuBackend, blocks: NDArray[np.uint8], ggml_type: int, inputs: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Compute `inputs @ weights.T` as llama.cpp does. `blocks` has the weights' encoded rows."""
    inputs = np.ascontiguousarray(inputs)
    (tokens, width), rows = inputs.shape, len(blocks)
    outputs = np.empty((tokens, rows), np.float32)
    arena = new_arena(InitParams(2**14, no_alloc=True))
    try:
        weights = new_tensor(arena, ggml_type, width, rows, 1, 1)
        vectors = new_tensor(arena, GGMLQuantizationType.F32, width, tokens, 1, 1)
        node = _mul_mat(arena, weights, vectors)
        for tensor, array in ((weights, blocks), (vectors, inputs), (node, outputs)):
            Tensor.from_address(tensor).data = array.ctypes.data
        append(graph := new_graph(arena, 8, False), node)
        cpu.run(graph)
    finally:
        free_arena(arena)
    return outputs
