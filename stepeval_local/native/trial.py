"""Runs each kind of matrix product once, since they use a build's newest CPU instructions."""

from contextlib import closing
from ctypes import c_void_p
from itertools import product

from stepeval_local.native.cpu import CpuBackend, append, new_graph
from stepeval_local.native.library import InitParams, ggml, new_arena
from stepeval_local.native.tensor import new_tensor

_TYPES = {"F16": 1, "Q8_0": 8, "Q4_K": 12, "BF16": 30}

_zeroed = ggml("ggml_set_zero", c_void_p, c_void_p)
_product = ggml("ggml_mul_mat", c_void_p, c_void_p, c_void_p, c_void_p)


def run() -> None:
    arena = new_arena(InitParams(2**20))
    graph = new_graph(arena, 64, False)
    for kind, rows in product(_TYPES.values(), (1, 16)):
        weights = new_tensor(arena, kind, 256, 16, 1, 1)
        inputs = new_tensor(arena, 0, 256, rows, 1, 1)
        append(graph, _product(arena, _zeroed(weights), _zeroed(inputs)))
    with closing(CpuBackend(1)) as cpu:
        cpu.run_side_by_side([cpu.plan(graph)])


if __name__ == "__main__":
    run()
