"""Attention on the CPU, regrouped so that llama.cpp's own kernel takes its fast, tiled path.

That path works on 64 query rows that see the same keys, and llama.cpp gives it one head's rows at a
time. So a prompt's last tile is part empty, and a decoding step, with one row for each sequence,
never gets there. With GQA, groups of query heads share their keys, and a group's rows go in
together. It also waits on memory for keys that lie apart, as one head's do in the pool, so it gets
a copy. The sums are the same.
"""

from collections.abc import Callable

import numpy as np

from stepeval_local.native.kernels import Attention, CpuKernels
from stepeval_local.native.tensor import Array

_TILE_ROWS = 64  # A prompt with fewer queries than this cannot take the tiled path.
# Below these, two passes measure no faster than llama.cpp's one.
MIN_DECODE_QUERIES = 20
MIN_SHARED_CELLS = 256

_PROBES = 16  # So many that the kernel's rows of float32 stay aligned.

# From one layer's attention to its result: (sequence, row, head, size).
Regrouping = Callable[[Attention], Array]


def regrouping_for(layer: Attention, kernels: CpuKernels) -> Regrouping | None:
    """A faster way through every layer of this one's batch, if there is one."""
    sequences, _, rows, _ = layer.queries.shape
    if sequences == 1 and rows * layer.group >= _TILE_ROWS:
        return PrefillAttention(layer, kernels)
    if sequences > 1 and rows == 1 and sequences * layer.group >= MIN_DECODE_QUERIES:
        shared = _shared_cells(layer)
        if shared >= max(MIN_SHARED_CELLS, sequences * layer.group):
            return CascadeAttention(layer, kernels, shared)
    return None


class PrefillAttention:
    """Many rows of one sequence, in one pass."""

    def __init__(self, layer: Attention, kernels: CpuKernels) -> None:
        self._kernels = kernels
        self._mask = layer.mask[0, 0].astype(np.float16, copy=False).repeat(layer.group, axis=0)

    def __call__(self, layer: Attention) -> Array:
        queries = _grouped(layer.queries[0].swapaxes(0, 1), len(layer.keys))
        listed = np.ix_(range(len(layer.keys)), layer.cells[0])
        keys, values = layer.keys[listed], layer.values[listed]
        attended = self._kernels.attend_to_all(queries, keys, values, layer.scale, self._mask)
        return _ungrouped(attended[0], layer.group)[np.newaxis]


class CascadeAttention:
    """One row of each of many sequences, with the cells that they share read once for all.

    1. All sequences attend to the pool's first `shared` cells, in one tiled pass.
    2. Each query head's result becomes one summary cell: its value is that result, and its key
       scores the log of the shared cells' total weight. Attending to the summary and the
       sequence's own cells then gives what attending to everything would.
    """

    def __init__(self, layer: Attention, kernels: CpuKernels, shared: int) -> None:
        self._kernels, self._shared = kernels, shared
        sequences, group = len(layer.queries), layer.group
        summaries = np.arange(sequences * group, dtype=np.int32).reshape(sequences, group)
        self._own_cells = np.hstack([summaries, layer.cells[:, shared:]])
        self._own_mask = np.empty((sequences, group, 1, self._own_cells.shape[1]), np.float16)
        self._own_mask[..., 0, :group] = np.where(np.eye(group), 0, -np.inf)
        self._own_mask[..., group:] = layer.mask[..., shared:]
        # The values with extra columns, in each of which one of the first cells alone has a 1.
        kv_heads, _, size = layer.values.shape
        self._probed_values = np.zeros((kv_heads, shared, size + _PROBES), np.float16)
        self._probed_values[:, :_PROBES, size:] = np.eye(_PROBES)

    def __call__(self, layer: Attention) -> Array:
        summaries = self._summaries(layer)
        if summaries is None:
            return self._kernels.attend(layer)
        # The kernel reads cells from the pool only, so the summaries borrow its first ones.
        keys, values = (each[:, : summaries[0].shape[1]] for each in (layer.keys, layer.values))
        saved = keys.copy(), values.copy()
        keys[:], values[:] = summaries
        try:
            return self._kernels.attend(layer._replace(mask=self._own_mask, cells=self._own_cells))
        finally:
            keys[:], values[:] = saved

    def _summaries(self, layer: Attention) -> tuple[Array, Array] | None:
        """A key and a value for each query head, or None where floats cannot hold them."""
        queries = _grouped(layer.queries[:, :, 0], len(layer.keys))
        _, rows, size = queries.shape
        tile = np.pad(queries, ((0, 0), (0, max(0, _TILE_ROWS - rows)), (0, 0)))
        keys = np.ascontiguousarray(layer.keys[:, : self._shared])
        self._probed_values[..., :size] = layer.values[:, : self._shared]
        attended = self._kernels.attend_to_all(tile, keys, self._probed_values, layer.scale)
        attended = attended[0, :rows].swapaxes(0, 1)

        # The kernel does not give the total weight, but one cell's score and share of it do.
        shares = attended[..., size:]
        probe, share = shares.argmax(-1), shares.max(-1)
        probe_keys = keys[:, :_PROBES].astype(np.float32)[np.arange(len(keys))[:, None], probe]
        with np.errstate(all="ignore"):
            log_total = layer.scale * np.vecdot(queries, probe_keys) - np.log(share)
            stretch = log_total / (layer.scale * np.vecdot(queries, queries))
            summary_keys = queries * stretch[..., np.newaxis]
        if not (share.min() > 1e-30 and np.abs(summary_keys).max() < np.finfo(np.float16).max):
            return None
        return summary_keys, attended[..., :size]


def _shared_cells(layer: Attention) -> int:
    """How many of the pool's first cells every sequence sees."""
    is_in_place = layer.cells == np.arange(layer.cells.shape[1])
    return int((is_in_place & (layer.mask[:, 0, 0] == 0)).all(axis=0).argmin())


def _grouped(queries: Array, kv_heads: int) -> Array:
    """From (row, head, size) to (KV head, each row's group of heads, size)."""
    rows, _, size = queries.shape
    return queries.reshape(rows, kv_heads, -1, size).swapaxes(0, 1).reshape(kv_heads, -1, size)


def _ungrouped(attended: Array, group: int) -> Array:
    """From (each row's group of heads, KV head, size) to (row, head, size)."""
    _, kv_heads, size = attended.shape
    by_row = attended.reshape(-1, group, kv_heads, size).swapaxes(1, 2)
    return by_row.reshape(-1, kv_heads * group, size)
