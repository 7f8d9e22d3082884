"""ggml's tensors as numpy arrays."""

import ctypes
from ctypes import c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepeval_local.native.library import ggml

Array = NDArray[Any]

DTYPES: dict[int, np.dtype[Any]] = {0: np.dtype("f4"), 1: np.dtype("f2"), 26: np.dtype("i4")}

_operation_name = ggml("ggml_op_name", c_char_p, c_int)


def operation(name: str) -> int:
    """A member of `enum ggml_op`, whose numbers change between releases."""
    return next(code for code in count() if _operation_name(code) == name.encode())


class Tensor(ctypes.Structure):
    """The leading fields of `struct ggml_tensor`."""

    _fields_ = (
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", c_int),
        ("op_params", c_float * 16),  # Declared as int32, and read here only where they are floats.
        ("flags", c_int32),
        ("src", c_void_p * 10),
        ("view_src", c_void_p),
        ("view_offs", c_size_t),
        ("data", c_void_p),
    )

    def source(self, index: int) -> "Tensor":
        return Tensor.from_address(self.src[index])

    def array(self) -> Array:
        """The same memory, with four axes in numpy's order."""
        shape, strides, dtype = self.ne[::-1], self.nb[::-1], DTYPES[self.type]
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        memory = (ctypes.c_byte * (last + dtype.itemsize)).from_address(self.data)
        return np.ndarray(shape, dtype, memoryview(memory), strides=strides)
