"""ggml's tensors as numpy arrays."""

import ctypes
from ctypes import c_char, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepeval_local.native.library import InitParams, free_arena, ggml, mismatch, new_arena

Array = NDArray[Any]

DTYPES: dict[int, np.dtype[Any]] = {0: np.dtype("f4"), 1: np.dtype("f2")}

new_tensor = ggml("ggml_new_tensor_4d", c_void_p, c_void_p, c_int, *[c_int64] * 4)


class Tensor(ctypes.Structure):
    """`struct ggml_tensor`"""

    _fields_ = (
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", c_int),
        ("op_params", c_float * 16),  # Declared as int32, and used here only where they are floats.
        ("flags", c_int32),
        ("src", c_void_p * 10),
        ("view_src", c_void_p),
        ("view_offs", c_size_t),
        ("data", c_void_p),
        ("name", c_char * 64),
        ("extra", c_void_p),
        ("padding", c_char * 8),
    )

    def source(self, index: int) -> "Tensor":
        return Tensor.from_address(self.src[index])

    def array(self) -> Array:
        """Return a view of the tensor's memory, with four axes in numpy's order."""
        shape, strides, dtype = self.ne[::-1], self.nb[::-1], DTYPES[self.type]
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        memory = (ctypes.c_byte * (last + dtype.itemsize)).from_address(self.data)
        return np.ndarray(shape, dtype, memoryview(memory), strides=strides)


def checked_operations() -> tuple[int, ...]:
    """Have ggml build a node of each kind that we use, and check that `Tensor` reads it right.

    Return the nodes' values in `enum ggml_op`, which change between releases.
    """
    arena = new_arena(InitParams(2**16))

    def node(name: str, *arguments: int | float | None) -> Tensor:
        types = (c_float if isinstance(each, float) else c_void_p for each in arguments)
        return Tensor.from_address(ggml(name, c_void_p, c_void_p, *types)(arena, *arguments))

    try:
        one = new_tensor(arena, 0, 2, 3, 1, 1)
        ggml("ggml_set_name", c_void_p, c_void_p, c_char_p)(one, b"one")
        made, data = Tensor.from_address(one), ggml("ggml_get_data", c_void_p, c_void_p)(one)
        soft_max = node("ggml_soft_max_ext", one, None, 0.5, 0.0)
        flash = node("ggml_flash_attn_ext", one, one, one, None, 0.5, 0.0, 0.0)
        found = made.ne[:], made.nb[:2], made.data, made.name, flash.src[2], flash.op_params[0]
        if found != ([2, 3, 1, 1], [4, 8], data, b"one", one, soft_max.op_params[0]):
            raise mismatch("its struct ggml_tensor has another layout")
        nodes = (
            made,
            node("ggml_dup", one),
            node("ggml_add", one, one),
            node("ggml_mul_mat", one, one),
        )
        return *(each.op for each in nodes), soft_max.op, flash.op
    finally:
        free_arena(arena)


NONE, DUP, ADD, MUL_MAT, SOFT_MAX, FLASH_ATTN_EXT = checked_operations()
