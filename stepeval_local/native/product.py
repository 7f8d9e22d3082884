"""ggml's product with quantized weights, on numpy arrays, for work outside llama.cpp's graph."""

from ctypes import c_void_p

import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from stepeval_local.native.cpu import CpuBackend, append, new_graph
from stepeval_local.native.library import InitParams, free_arena, ggml, new_arena
from stepeval_local.native.tensor import Tensor, new_tensor

_mul_mat = ggml("ggml_mul_mat", c_void_p, c_void_p, c_void_p, c_void_p)


def product(
    cpu: CpuBackend, blocks: NDArray[np.uint8], ggml_type: int, inputs: NDArray[np.float32]
) -> NDArray[np.float32]:
    """`inputs @ weights.T`, as llama.cpp computes it. `blocks` has the weights' encoded rows."""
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
