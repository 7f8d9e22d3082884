"""ggml's tensors as numpy arrays, and its CPU kernels on them."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepeval_local.native.library import Arena, free_arena, ggml, new_arena

Array = NDArray[Any]

_DTYPES: dict[int, np.dtype[Any]] = {0: np.dtype("f4"), 1: np.dtype("f2"), 26: np.dtype("i4")}
_TYPES = {dtype: code for code, dtype in _DTYPES.items()}
_Q8_0, _Q4_K = 8, 12

_reset_arena = ggml("ggml_reset", None, c_void_p)
_new_graph = ggml("ggml_new_graph_custom", c_void_p, c_void_p, c_size_t, c_bool)
_add_to_graph = ggml("ggml_build_forward_expand", None, c_void_p, c_void_p)
_new_tensor = ggml("ggml_new_tensor_4d", c_void_p, c_void_p, c_int, *[c_int64] * 4)
_attention = ggml("ggml_flash_attn_ext", c_void_p, *[c_void_p] * 5, *[c_float] * 3)
_attention_to_cells = ggml("ggml_flash_attn_ext_rows", c_void_p, *[c_void_p] * 6, *[c_float] * 3)
_matrix_product = ggml("ggml_mul_mat", c_void_p, *[c_void_p] * 3)
_new_backend = ggml("ggml_backend_init_by_type", c_void_p, c_int, c_char_p)
_free_backend = ggml("ggml_backend_free", None, c_void_p)
_compute = ggml("ggml_backend_graph_compute", c_int, c_void_p, c_void_p)
_registry = ggml("ggml_backend_reg_by_name", c_void_p, c_char_p)
_function = ggml("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)


class Tensor(ctypes.Structure):
    """The leading fields of `struct ggml_tensor`."""

    _fields_ = (
        ("type", c_int),
        ("buffer", c_void_p),
        ("sizes", c_int64 * 4),
        ("strides", c_size_t * 4),
        ("op", c_int),
        ("op_params", c_int32 * 16),
        ("flags", c_int32),
        ("sources", c_void_p * 10),
        ("view_source", c_void_p),
        ("view_offset", c_size_t),
        ("data", c_void_p),
    )

    def source(self, index: int) -> Array:
        return Tensor.from_address(self.sources[index]).array()

    def array(self) -> Array:
        """The same memory, with four axes in numpy's order."""
        shape, strides, dtype = self.sizes[::-1], self.strides[::-1], _DTYPES[self.type]
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        memory = (ctypes.c_byte * (last + dtype.itemsize)).from_address(self.data)
        return np.ndarray(shape, dtype, memoryview(memory), strides=strides)


class CpuKernels:
    """They run on llama.cpp's own threads. numpy's would fight them for the same cores."""

    def __init__(self, threads: int) -> None:
        self._backend = _new_backend(0, None)
        set_threads = _function(_registry(b"CPU"), b"ggml_backend_set_n_threads")
        ctypes.CFUNCTYPE(None, c_void_p, c_int)(set_threads)(self._backend, threads)
        self._arena = new_arena(Arena(size=2**16, no_alloc=True))

    def attend(
        self, queries: Array, keys: Array, values: Array, scale: float, *mask_and_cells: Array
    ) -> Array:
        """Attend, from (sequence, head, row, size) to (sequence, row, head, size).

        Keys and values are (head, cell, size). A mask and a list of cells for each sequence
        limit what it sees; without them it sees every cell.
        """
        _reset_arena(self._arena)
        operands = [self._wrap(array) for array in (queries, keys, values, *mask_and_cells)]
        if mask_and_cells:
            address = _attention_to_cells(self._arena, *operands, scale, 0, 0)
        else:
            address = _attention(self._arena, *operands, None, scale, 0, 0)
        return self._run(address)

    def try_matrix_products(self) -> None:
        """Run the quantized kernels once. They hold a build's newest instructions."""
        for weight_type, rows in product((_Q8_0, _Q4_K), (1, 16)):
            _reset_arena(self._arena)
            zeros, inputs = np.zeros((16, 256), np.float32), np.ones((rows, 256), np.float32)
            weights = _new_tensor(self._arena, weight_type, 256, 16, 1, 1)
            Tensor.from_address(weights).data = zeros.ctypes.data
            self._run(_matrix_product(self._arena, weights, self._wrap(inputs)))

    def close(self) -> None:
        free_arena(self._arena)
        _free_backend(self._backend)

    def _run(self, address: int) -> Array:
        node = Tensor.from_address(address)
        result = np.empty(node.sizes[::-1], np.float32)
        node.data = result.ctypes.data
        graph = _new_graph(self._arena, 16, False)
        _add_to_graph(graph, address)
        if _compute(self._backend, graph):
            raise MemoryError("ggml could not run a kernel")
        return result

    def _wrap(self, array: Array) -> int:
        outer = 4 - array.ndim
        address: int = _new_tensor(
            self._arena, _TYPES[array.dtype], *array.shape[::-1], *[1] * outer
        )
        tensor = Tensor.from_address(address)
        tensor.data = array.ctypes.data
        if not array.flags.c_contiguous:
            tensor.strides[: array.ndim] = array.strides[::-1]
        return address
