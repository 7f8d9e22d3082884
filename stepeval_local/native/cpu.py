"""Wraps ggml's CPU back end, with a thread pool that lasts between computations."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np

from stepeval_local.native.library import InitParams, free_arena, ggml, mismatch, new_arena
from stepeval_local.native.tensor import Array

_CACHE_LINE = 64


class _ThreadpoolParams(ctypes.Structure):
    """`struct ggml_threadpool_params`"""

    _fields_ = (
        ("cpumask", c_bool * 512),
        ("n_threads", c_int),
        ("prio", c_int),
        ("poll", c_uint32),
        ("strict_cpu", c_bool),
        ("paused", c_bool),
    )


_CustomOp = ctypes.CFUNCTYPE(None, c_void_p, c_int, c_int, c_void_p)

graph_bytes = ggml("ggml_graph_overhead_custom", c_size_t, c_size_t, c_bool)
new_graph = ggml("ggml_new_graph_custom", c_void_p, c_void_p, c_size_t, c_bool)
_default_params = ggml("ggml_threadpool_params_init", None, POINTER(_ThreadpoolParams), c_int)
_new_backend = ggml("ggml_backend_init_by_type", c_void_p, c_int, c_char_p)
_free_backend = ggml("ggml_backend_free", None, c_void_p)
_compute = ggml("ggml_backend_graph_compute", c_int, c_void_p, c_void_p)
_new_plan = ggml("ggml_backend_graph_plan_create", c_void_p, c_void_p, c_void_p)
_free_plan = ggml("ggml_backend_graph_plan_free", None, c_void_p, c_void_p)
_follow_plan = ggml("ggml_backend_graph_plan_compute", c_int, c_void_p, c_void_p)
append = ggml("ggml_build_forward_expand", None, c_void_p, c_void_p)
_custom_node = ggml(
    "ggml_custom_4d",
    c_void_p,
    c_void_p,
    c_int,
    *[c_int64] * 4,
    c_void_p,
    c_int,
    _CustomOp,
    c_int,
    c_void_p,
)
_registry = ggml("ggml_backend_reg_by_name", c_void_p, c_char_p)
_address_of = ggml("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)


def _cpu(name: str, returns: Any, *takes: Any) -> Any:
    """Look up a function of the CPU back end, which a portable build keeps in a plug-in."""
    registry = _registry(b"CPU")
    if not (address := registry and _address_of(registry, name.encode())):
        raise mismatch(f"it has no CPU back end that suits this processor and provides {name}")
    return ctypes.CFUNCTYPE(returns, *takes)(address)


_new_threadpool = _cpu("ggml_threadpool_new", c_void_p, POINTER(_ThreadpoolParams))
_free_threadpool = _cpu("ggml_threadpool_free", None, c_void_p)
_set_threadpool = _cpu("ggml_backend_cpu_set_threadpool", None, c_void_p, c_void_p)
_set_threads = _cpu("ggml_backend_set_n_threads", None, c_void_p, c_int)


class CpuBackend:
    """A thread pool for llama.cpp and our attention. Without OpenMP, each graph would start one."""

    def __init__(self, threads: int) -> None:
        _default_params(params := _ThreadpoolParams(), threads)
        if params.n_threads != threads:
            raise mismatch("its struct ggml_threadpool_params has another layout")
        self.threads, self.threadpool = threads, _new_threadpool(params)
        self._pooled, self._single = _new_backend(0, None), _new_backend(0, None)
        _set_threads(self._single, 1)
        _set_threads(self._pooled, threads)
        _set_threadpool(self._pooled, self.threadpool)
        self._scratch: Array = np.zeros((threads, 0), np.float32)
        self._plans: Sequence[int] = ()
        self._failures = 0
        # Our own work gets onto the pool through a one-node graph that calls back on each thread.
        self._callback = _CustomOp(self._run_share)
        self._arena = new_arena(InitParams(2**14))
        self._fan_out = new_graph(self._arena, 1, False)
        append(
            self._fan_out,
            _custom_node(self._arena, 0, 1, 1, 1, 1, None, 0, self._callback, -1, None),
        )

    def scratch(self, size: int) -> Array:
        """Return an aligned row of floats for each thread. It is reused, as new pages are slow."""
        if self._scratch.shape[1] < size:
            size += size // 8
            size += -size % _CACHE_LINE
            memory = np.zeros(self.threads * size + _CACHE_LINE, np.float32)
            start = -memory.ctypes.data % _CACHE_LINE // 4
            self._scratch = memory[start : start + self.threads * size].reshape(self.threads, size)
        return self._scratch

    def plan(self, graph: int) -> int:
        """Make a plan that runs the graph on a single thread."""
        return int(_new_plan(self._single, graph))

    def free_plan(self, plan: int) -> None:
        _free_plan(self._single, plan)

    def run_side_by_side(self, plans: Sequence[int]) -> None:
        self._plans, self._failures = plans, 0
        self.run(self._fan_out)

    def run(self, graph: int) -> None:
        """Run a graph, with all threads sharing the work of each node."""
        if _compute(self._pooled, graph) or self._failures:
            raise RuntimeError("ggml could not run a kernel")

    def close(self) -> None:
        for backend in (self._pooled, self._single):
            _free_backend(backend)
        _free_threadpool(self.threadpool)
        free_arena(self._arena)
        del self._callback, self._scratch

    def _run_share(self, _: object, thread: int, threads: int, __: object) -> None:
        for plan in self._plans[thread::threads]:
            if _follow_plan(self._single, plan):
                self._failures += 1
