"""llama.cpp's own quantization kernels."""

from ctypes import c_int, c_int64, c_size_t, c_void_p

import numpy as np
from numpy.typing import NDArray

from stepeval_local.native.library import ggml

_row_size = ggml("ggml_row_size", c_size_t, c_int, c_int64)
_quantize = ggml(
    "ggml_quantize_chunk", c_size_t, c_int, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p
)


def quantize(
    rows: NDArray[np.float32], ggml_type: int, importance: NDArray[np.float32] | None = None
) -> NDArray[np.uint8]:
    """Encode a matrix whose width suits the type, a row to a row. Other threads run meanwhile.

    `importance` has a weight for each column, by which the blocks' scales are fitted.
    """
    rows = np.ascontiguousarray(rows, np.float32)
    count, width = rows.shape
    blocks = np.empty((count, _row_size(ggml_type, width)), np.uint8)
    weights = None if importance is None else np.ascontiguousarray(importance, np.float32)
    address = None if weights is None else weights.ctypes.data
    _quantize(ggml_type, rows.ctypes.data, blocks.ctypes.data, 0, count, width, address)
    return blocks
