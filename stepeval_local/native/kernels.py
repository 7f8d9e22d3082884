"""ggml's CPU kernels, on numpy arrays."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from itertools import product
from typing import NamedTuple

import numpy as np

from stepeval_local.native.library import Arena, free_arena, ggml, new_arena
from stepeval_local.native.tensor import DTYPES, Array, Tensor

_CACHE_LINE = 64
_TYPES = {dtype: code for code, dtype in DTYPES.items()}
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
_new_plan = ggml("ggml_backend_graph_plan_create", c_void_p, c_void_p, c_void_p)
_free_plan = ggml("ggml_backend_graph_plan_free", None, c_void_p, c_void_p)
_follow_plan = ggml("ggml_backend_graph_plan_compute", c_int, c_void_p, c_void_p)
_registry = ggml("ggml_backend_reg_by_name", c_void_p, c_char_p)
_function = ggml("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)


class Attention(NamedTuple):
    """What one layer attends with. Each sequence has a list of cells, and a mask over that list."""

    queries: Array  # (sequence, head, row, size)
    keys: Array  # (KV head, cell, size)
    values: Array  # Likewise.
    scale: float
    mask: Array  # (sequence, head, row, place in the list)
    cells: Array  # (sequence, place in the list)

    @property
    def group(self) -> int:
        """How many query heads share a KV head."""
        heads: int = self.queries.shape[1]
        return heads // len(self.keys)


class _Plan(ctypes.Structure):
    """The leading fields of `struct ggml_cplan`, with which the CPU's graph plan begins."""

    _fields_ = (("work_size", c_size_t), ("work_data", c_void_p))


class CpuKernels:
    """They run on ggml's threads. numpy's would fight those for the same cores."""

    def __init__(self, threads: int) -> None:
        self._backend = _new_backend(0, None)
        set_threads = _function(_registry(b"CPU"), b"ggml_backend_set_n_threads")
        ctypes.CFUNCTYPE(None, c_void_p, c_int)(set_threads)(self._backend, threads)
        self._arena = new_arena(Arena(mem_size=2**16, no_alloc=True))

    def attend(self, layer: Attention) -> Array:
        """The result is (sequence, row, head, size)."""
        _reset_arena(self._arena)
        operands = layer.queries, layer.keys, layer.values, layer.mask, layer.cells
        return self._run(
            _attention_to_cells(self._arena, *map(self._wrap, operands), layer.scale, 0, 0)
        )

    def attend_to_all(
        self, queries: Array, keys: Array, values: Array, scale: float, mask: Array | None = None
    ) -> Array:
        """The same with no list of cells. It is fastest with no mask."""
        _reset_arena(self._arena)
        operands = [*map(self._wrap, (queries, keys, values))]
        masking = None if mask is None else self._wrap(mask)
        return self._run(_attention(self._arena, *operands, masking, scale, 0, 0))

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
        result = np.empty(node.ne[::-1], np.float32)
        node.data = result.ctypes.data
        graph = _new_graph(self._arena, 16, False)
        _add_to_graph(graph, address)
        self._compute(graph)
        return result

    def _compute(self, graph: int) -> None:
        """ggml does not align its scratch memory, and attention is a third slower for it."""
        address = _new_plan(self._backend, graph)
        plan = _Plan.from_address(address)
        unaligned = plan.work_data
        try:
            scratch = np.empty(plan.work_size + _CACHE_LINE, np.uint8)
            plan.work_data = scratch.ctypes.data + -scratch.ctypes.data % _CACHE_LINE
            if _follow_plan(self._backend, address):
                raise MemoryError("ggml could not run a kernel")
        finally:
            plan.work_data = unaligned
            _free_plan(self._backend, address)

    def _wrap(self, array: Array) -> int:
        outer = 4 - array.ndim
        address: int = _new_tensor(
            self._arena, _TYPES[array.dtype], *array.shape[::-1], *[1] * outer
        )
        tensor = Tensor.from_address(address)
        tensor.data = array.ctypes.data
        if not array.flags.c_contiguous:
            tensor.nb[: array.ndim] = array.strides[::-1]
        return address
