"""The values that Q4_K's blocks can hold, and how a choice among them is packed."""

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from gguf.quants import Q4_K
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

TYPE = GGMLQuantizationType.Q4_K
_GROUP = 32  # Columns that share a step.
_TOP_LEVEL = 15
_BLOCK_BYTES = GGML_QUANT_SIZES[TYPE][1]


class Grid:
    """A weight is `lowest + level * step`. Each row has both for every group of columns."""

    def __init__(self, blocks: Bytes) -> None:
        """From a matrix's encoded rows."""
        flat = blocks.reshape(-1, _BLOCK_BYTES)
        units = flat[:, :4].view(np.float16).astype(np.float32)
        scales, minima = Q4_K.get_scale_min(flat[:, 4:16])
        self._steps, self._lowest = (
            each.reshape(len(blocks), -1).T.copy()  # (group, row)
            for each in (units[:, :1] * scales, -units[:, 1:] * minima)
        )
        self._inverses = 1 / np.where(self._steps, self._steps, np.float32(np.inf))

    def nearest(self, column: int, values: Floats) -> tuple[Floats, Floats]:
        """For a value in each row, the nearest level and the weight that it stands for."""
        group = column // _GROUP
        levels = np.rint((values - self._lowest[group]) * self._inverses[group])
        levels.clip(0, _TOP_LEVEL, out=levels)
        return levels, self._lowest[group] + levels * self._steps[group]


def set_levels(blocks: Bytes, levels: Bytes) -> None:
    """Write `levels`, (column, row), over those in `blocks`, and leave the scales."""
    # Two groups share their bytes, with the first in the low halves.
    pairs = levels.reshape(-1, 2, _GROUP, len(blocks))
    packed = (pairs[:, 0] | pairs[:, 1] << 4).reshape(-1, 128, len(blocks))
    blocks.reshape(len(blocks), -1, _BLOCK_BYTES, copy=False)[..., 16:] = packed.transpose(2, 0, 1)
