"""Attention for a decoding step on the CPU, with the shared cells read once for all sequences.

llama.cpp walks the whole context for each sequence and head, one cell at a time. With a long
preamble that is half of a step. Here the same sum is regrouped into two passes of its own kernel:

1. All sequences attend to the cells that they share, in one pass wide enough for the kernel's
   fast, tiled path.
2. Each query head's result becomes one stand-in cell: its value is that result, and its key
   scores the log of the shared cells' total weight. Attending to the stand-in and the sequence's
   own cells then gives what attending to everything would.

llama.cpp's evaluation callback is the way in. A batch of any other shape is left to llama.cpp.
"""

import ctypes
from dataclasses import dataclass
from itertools import count

import numpy as np

from stepeval_local.native.kernels import Array, CpuKernels, Tensor
from stepeval_local.native.library import ggml, llama

# Below these, two passes measure no faster than one.
MIN_QUERIES = 24
MIN_SHARED_CELLS = 256

_TILE_ROWS = 64
_PROBES = 8
_NO_OP = 0
_op_name = ggml("ggml_op_name", ctypes.c_char_p, ctypes.c_int)
_ATTENTION = next(op for op in count() if _op_name(op) == b"FLASH_ATTN_EXT")
_OP_OFFSET = Tensor.op.offset
_QUERIES, _KEYS, _VALUES, _MASK, _CELLS = 0, 1, 2, 3, 5


@dataclass(frozen=True)
class _Split:
    """A batch's cells: the first `shared` of the pool, then each sequence's stand-ins and own."""

    shared: int
    own_mask: Array
    own_cells: Array


class SharedAttention:
    def __init__(self, threads: int) -> None:
        self._kernels = CpuKernels(threads)
        self._probed_values = np.empty((0, 0, 0), np.float16)
        self._is_new_batch = True
        self._split: _Split | None = None
        self._failure: BaseException | None = None
        self.callback = llama.ggml_backend_sched_eval_callback(self._visit)

    def end_batch(self) -> None:
        """Forget the batch, and raise what the callback could not raise through C."""
        failure, self._failure, self._is_new_batch = self._failure, None, True
        if failure:
            raise failure

    def close(self) -> None:
        self._kernels.close()
        self.callback = None

    def _visit(self, address: int, is_question: bool, _: object) -> bool:
        """llama.cpp asks whether to stop at each node, and calls again once it has reached it."""
        if is_question and ctypes.c_int.from_address(address + _OP_OFFSET).value != _ATTENTION:
            return False
        node = Tensor.from_address(address)
        try:
            if not is_question:
                node.op = _ATTENTION  # llama.cpp reuses its graph.
                node.array()[:] = self._attend(node)
                return True
            if self._is_new_batch:
                self._split, self._is_new_batch = _split(node), False
            if self._split:
                node.op = _NO_OP
            return self._split is not None
        except BaseException as error:
            self._failure = error
            return False

    def _attend(self, node: Tensor) -> Array:
        assert self._split
        queries, keys, values = (
            node.source(_QUERIES),
            node.source(_KEYS)[0],
            node.source(_VALUES)[0],
        )
        scale = ctypes.c_float.from_buffer(node.op_params).value
        shared = self._split.shared
        stand_ins = self._stand_ins(queries, keys[:, :shared], values[:, :shared], scale)
        if stand_ins is None:
            return self._kernels.attend(
                queries, keys, values, scale, node.source(_MASK), node.source(_CELLS)
            )
        # The kernel reads cells from the pool only, so the stand-ins borrow its first ones.
        borrowed = np.s_[:, : stand_ins[0].shape[1]]
        saved = keys[borrowed].copy(), values[borrowed].copy()
        keys[borrowed], values[borrowed] = stand_ins
        try:
            own = self._split.own_mask, self._split.own_cells
            return self._kernels.attend(queries, keys, values, scale, *own)
        finally:
            keys[borrowed], values[borrowed] = saved

    def _stand_ins(
        self, queries: Array, keys: Array, values: Array, scale: float
    ) -> tuple[Array, Array] | None:
        """A key and a value for each query head, or None where floats cannot hold them."""
        sequences, (kv_heads, _, size) = len(queries), keys.shape
        by_kv_head = queries.reshape(sequences, kv_heads, -1, size).swapaxes(0, 1)
        rows = by_kv_head.reshape(kv_heads, -1, size)
        tile = np.pad(rows, ((0, 0), (0, max(0, _TILE_ROWS - rows.shape[1])), (0, 0)))
        attended = self._kernels.attend(tile, keys, self._with_probes(values), scale)
        attended = attended[0, : rows.shape[1]].swapaxes(0, 1)

        # The kernel does not give the total weight, but one cell's score and share of it do.
        shares = attended[..., size:]
        scores = scale * np.einsum("hrs,hcs->hrc", rows, keys[:, :_PROBES].astype(np.float32))
        best = shares.argmax(-1, keepdims=True)
        share, score = np.take_along_axis(shares, best, -1), np.take_along_axis(scores, best, -1)
        with np.errstate(all="ignore"):
            log_total = score - np.log(share)
            lengths = scale * np.square(rows).sum(-1, keepdims=True)
            stand_in_keys = rows * (log_total / lengths)
        if not (share.min() > 1e-30 and np.abs(stand_in_keys).max() < np.finfo(np.float16).max):
            return None
        return stand_in_keys, attended[..., :size]

    def _with_probes(self, values: Array) -> Array:
        """The values with extra columns, in each of which one of the first cells alone has a 1."""
        kv_heads, cells, size = values.shape
        if self._probed_values.shape[1] != cells:
            self._probed_values = np.zeros((kv_heads, cells, size + _PROBES), np.float16)
            self._probed_values[:, :_PROBES, size:] = np.eye(_PROBES)
        self._probed_values[..., :size] = values
        return self._probed_values


def _split(node: Tensor) -> _Split | None:
    sequences, heads, rows, _ = node.source(_QUERIES).shape
    group = heads // node.source(_KEYS).shape[1]  # The query heads that share a head of keys.
    if rows != 1 or sequences * group < MIN_QUERIES or not node.sources[_CELLS]:
        return None
    mask, cells = node.source(_MASK), node.source(_CELLS)[0, 0]
    in_common = ((cells == np.arange(cells.shape[1])) & (mask[:, 0, 0] == 0)).all(axis=0)
    shared = int(in_common.argmin())
    if shared < max(MIN_SHARED_CELLS, sequences * group):
        return None
    stand_ins = np.arange(sequences * group, dtype=np.int32).reshape(sequences, group)
    own_mask = np.empty((sequences, group, 1, group + cells.shape[1] - shared), np.float16)
    own_mask[..., 0, :group] = np.where(np.eye(group), 0, -np.inf)
    own_mask[..., group:] = mask[..., shared:]
    return _Split(shared, own_mask, np.hstack([stand_ins, cells[:, shared:]]))
