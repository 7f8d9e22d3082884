"""Runs ggml's CPU kernels on numpy arrays. A graph is built once, and threads run copies of it."""

import ctypes
from collections.abc import Sequence
from ctypes import c_int, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepeval_local.native.cpu import CpuBackend, graph_bytes, new_graph
from stepeval_local.native.library import InitParams, free_arena, ggml, mismatch, new_arena
from stepeval_local.native.tensor import DTYPES, Array, Tensor

_TYPES = {dtype: code for code, dtype in DTYPES.items()}
_TO_BE_COMPUTED = 16  # GGML_TENSOR_FLAG_COMPUTE
_N_NODES = 4  # The offset of that field in `struct ggml_cgraph`.

_nodes = ggml("ggml_graph_nodes", c_void_p, c_void_p)
_node_count = ggml("ggml_graph_n_nodes", c_int, c_void_p)


class Graph:
    """A list of operations, which run in order. Their arrays must outlive every run."""

    def __init__(self) -> None:
        self._operations: list[tuple[int, float]] = []
        self._arrays: list[tuple[int, ...]] = []  # For each node, its output and two inputs.

    def __len__(self) -> int:
        return len(self._operations)

    def add(
        self, op: int, output: Array, first: Array, second: Array | None = None, scale: float = 0
    ) -> None:
        """Add a node. Unlike in ggml's constructors, the caller chooses the output's layout."""
        self._operations.append((op, scale))
        self._arrays += (
            _described(output),
            _described(first),
            _ABSENT if second is None else _described(second),
        )

    def tensors(self, copies: int) -> NDArray[Any]:
        """Build the ggml tensor structures, indexed by (copy, node, output or input)."""
        arrays = np.array(self._arrays).reshape(len(self), 3, -1)
        tensors = np.zeros((copies, len(self), 3), np.dtype(Tensor))
        tensors["type"], tensors["data"] = arrays[..., 0], arrays[..., 1]
        tensors["ne"], tensors["nb"] = arrays[..., 2:6], arrays[..., 6:]
        nodes, inputs = tensors[..., 0], _addresses(tensors)[..., 1:]
        nodes["op"], nodes["op_params"][..., 0] = zip(*self._operations, strict=True)
        nodes["flags"], nodes["src"][..., :2] = _TO_BE_COMPUTED, inputs * (arrays[:, 1:, 1] != 0)
        return tensors


class Copy(NamedTuple):
    thread: int
    nodes: Sequence[int]  # The indexes of the graph's nodes that it runs.


class Program:
    """Copies of a graph that threads run in parallel, without ggml's barrier after each node."""

    def __init__(
        self, cpu: CpuBackend, graph: Graph, copies: Sequence[Copy], regions: Sequence[int]
    ) -> None:
        """`regions` has the address of each block of memory in which the graph's arrays lie."""
        self._cpu, self._tensors = cpu, graph.tensors(len(copies))
        self._data = self._tensors["data"][0].astype(np.int64)
        order = np.argsort(regions, kind="stable")  # qemu 7.2 gets the AVX2 sort wrong.
        self._regions = order[np.searchsorted(np.array(regions)[order], self._data, "right") - 1]
        outputs = _addresses(self._tensors)[..., 0]
        by_thread: dict[int, list[NDArray[np.int64]]] = {}
        for addresses, copy in zip(outputs, copies, strict=True):
            by_thread.setdefault(copy.thread, []).append(addresses[copy.nodes])
        lists = [np.concatenate(each) for each in by_thread.values()]
        self._arena = new_arena(InitParams(sum(graph_bytes(len(each), False) for each in lists)))
        self._plans = [cpu.plan(self._listed(each)) for each in lists]

    def run(self, shifts: NDArray[np.int64]) -> None:
        """Run all copies. `shifts[copy, region]` is the byte offset to add to that region."""
        self._tensors["data"] = self._data + shifts[:, self._regions]
        self._cpu.run_side_by_side(self._plans)

    def close(self) -> None:
        for plan in self._plans:
            self._cpu.free_plan(plan)
        free_arena(self._arena)

    def _listed(self, nodes: NDArray[np.int64]) -> int:
        graph: int = new_graph(self._arena, len(nodes), False)
        ctypes.memmove(_nodes(graph), nodes.ctypes.data, nodes.nbytes)
        c_int.from_address(graph + _N_NODES).value = len(nodes)
        if _node_count(graph) != len(nodes):
            raise mismatch("its struct ggml_cgraph has another layout")
        return graph


_ABSENT = (0,) * 10


def _described(array: Array) -> tuple[int, ...]:
    """Return the array's ggml type, address, `ne` and `nb`."""
    outer, beyond = 4 - array.ndim, array.strides[0] * len(array)
    shape = *array.shape[::-1], *(1,) * outer, *array.strides[::-1], *(beyond,) * outer
    return _TYPES[array.dtype], array.__array_interface__["data"][0], *shape


def _addresses(tensors: NDArray[Any]) -> NDArray[np.int64]:
    offsets = np.arange(tensors.size, dtype=np.int64).reshape(tensors.shape) * tensors.itemsize
    return offsets + tensors.ctypes.data
