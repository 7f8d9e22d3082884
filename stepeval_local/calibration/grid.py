"""Reads which values a K-quant's blocks can hold, and packs the chosen levels into them."""

import numpy as np
from gguf import GGML_QUANT_SIZES
from gguf import GGMLQuantizationType as Type
from gguf.quants import Q4_K
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]

TYPES = Type.Q4_K, Type.Q6_K


class Grid:
    """The values that a matrix can hold: `lowest + level * step`, for each row and column group."""

    def __init__(self, blocks: Bytes, kind: Type) -> None:
        """`blocks` are a matrix's encoded rows."""
        self._kind = kind
        self._blocks = blocks.reshape(len(blocks), -1, GGML_QUANT_SIZES[kind][1], copy=False)
        flat = self._blocks.reshape(-1, self._blocks.shape[2])
        if kind == Type.Q4_K:
            units = flat[:, :4].view(np.float16).astype(np.float32)
            scales, minima = Q4_K.get_scale_min(flat[:, 4:16])
            steps, lowest = units[:, :1] * scales, -units[:, 1:] * minima
            self._group, self._top_level = 32, 15
        else:
            steps = flat[:, 208:].view(np.float16).astype(np.float32) * flat[:, 192:208].view("i1")
            lowest = -32 * steps
            self._group, self._top_level = 16, 63
        self._steps = steps.reshape(len(blocks), -1).T.copy()  # (group, row)
        self._lowest = lowest.reshape(len(blocks), -1).T.copy()
        self._inverses = 1 / np.where(self._steps, self._steps, np.float32(np.inf))

    def nearest(self, column: int, values: Floats) -> tuple[Floats, Floats]:
        """For one column's value in each row, return the nearest level and that level's weight."""
        group = column // self._group
        levels = np.rint((values - self._lowest[group]) * self._inverses[group])
        levels.clip(0, self._top_level, out=levels)
        return levels, self._lowest[group] + levels * self._steps[group]

    def set_levels(self, levels: Bytes) -> None:
        """Write `levels`, (column, row), over those in the blocks, and leave the scales."""
        if self._kind == Type.Q4_K:
            self._blocks[..., 16:] = _packed(levels, bits=4, run=32)
        else:
            self._blocks[..., :128] = _packed(levels & np.uint8(15), bits=4, run=64)
            self._blocks[..., 128:192] = _packed(levels >> np.uint8(4), bits=2, run=32)


def _packed(levels: Bytes, bits: int, run: int) -> Bytes:
    """Pack levels as (row, block, byte). Runs of columns share bytes, lowest bits first."""
    rows, shifts = levels.shape[1], np.arange(0, 8, bits, dtype=np.uint8)
    runs = levels.reshape(-1, len(shifts), run, rows)
    packed: Bytes = np.bitwise_or.reduce(runs << shifts[:, None, None], axis=1)
    return packed.reshape(-1, 256 * bits // 8, rows).transpose(2, 0, 1)
