"""Wraps a llama.cpp context, which runs batches of numbered sequences and returns logits."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import c_bool, c_void_p
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepeval_local.native.attention import Piece
from stepeval_local.native.cpu import CpuBackend
from stepeval_local.native.detour import AttentionDetour
from stepeval_local.native.device_kv import DeviceKV
from stepeval_local.native.host_kv import PREFIX, AttentionShape, HostKV
from stepeval_local.native.library import (
    InitParams,
    free_arena,
    ggml,
    last_errors,
    llama,
    new_arena,
)
from stepeval_local.native.model import Model

_set_flag = ggml("ggml_set_no_alloc", None, c_void_p, c_bool)
_read_flag = ggml("ggml_get_no_alloc", c_bool, c_void_p)
_attach_threadpool = ggml("llama_attach_threadpool", None, c_void_p, c_void_p, c_void_p)


class Span(NamedTuple):
    """One sequence's tokens in a batch."""

    seq_id: int
    start: int  # The position of the first token.
    tokens: Sequence[int]
    outputs: int  # How many of the last tokens need logits.


@dataclass(frozen=True)
class Capacity:
    cells: int
    sequences: int  # How many can run at once.
    batch_tokens: int


class StopFlag:
    """Ends a running batch from another thread.

    llama.cpp polls it after every operation. A Python callback would wait for the GIL each time, so
    this borrows a flag that a C function can read: the `no_alloc` of an empty ggml arena.
    """

    def __init__(self) -> None:
        self.address = new_arena(InitParams())
        self.callback = ctypes.cast(_read_flag, llama.ggml_abort_callback)

    def set(self) -> None:
        _set_flag(self.address, True)

    def __del__(self) -> None:
        free_arena(self.address)


class Context:
    """A llama.cpp context. With a `cascade` shape, it uses our own CPU attention and KV cache."""

    def __init__(
        self,
        model: Model,
        capacity: Capacity,
        threads: int,
        cascade: AttentionShape | None = None,
        stop: StopFlag | None = None,
        outputs: int = 0,
    ) -> None:
        self.capacity = capacity
        self._vocabulary_size = model.vocabulary_size
        self._cpu = CpuBackend(threads)
        self._detour = AttentionDetour(self._cpu, cascade.layers) if cascade else None
        options = llama.llama_context_default_params()
        options.n_ctx = capacity.batch_tokens if cascade else capacity.cells
        options.n_batch = options.n_ubatch = capacity.batch_tokens
        options.n_seq_max = capacity.sequences + 2  # With the prefix, and one that has finished.
        options.n_outputs_max = max(outputs, options.n_seq_max)
        options.n_threads = options.n_threads_batch = threads
        options.kv_unified = True
        if self._detour:  # On a GPU, llama.cpp finds out whether flash attention suits the model.
            options.flash_attn_type, options.cb_eval = 1, self._detour.callback
        if stop:
            options.abort_callback, options.abort_callback_data = stop.callback, stop.address
        if model.device == "metal":
            # With lists of cells, Metal would reserve a copy of a layer's cache for each sequence.
            os.environ["LLAMA_KV_ROWS_DISABLE"] = "1"
        self._handle = llama.llama_init_from_model(model.handle, options)
        if not self._handle:
            self._cpu.close()
            raise MemoryError(f"llama.cpp could not allocate its memory: {last_errors()}")
        _attach_threadpool(self._handle, self._cpu.threadpool, None)
        self._batch = llama.llama_batch_init(capacity.batch_tokens, 0, 1)
        self.kv = HostKV(cascade) if cascade else DeviceKV(self._handle)

    def run(self, spans: Sequence[Span]) -> NDArray[np.float32]:
        """Run a batch and return the requested logits, which are valid until the next call."""
        self._fill_batch(spans)
        if self._detour and isinstance(self.kv, HostKV):
            llama.llama_memory_clear(llama.llama_get_memory(self._handle), False)
            self._detour.begin_batch(self.kv.segments[PREFIX], _pieces(spans, self.kv))
        status = llama.llama_decode(self._handle, self._batch)
        if self._detour:
            self._detour.end_batch(is_complete=not status)
        if status == -2:
            raise MemoryError(f"llama.cpp could not allocate a batch: {last_errors()}")
        if status:
            raise RuntimeError(f"llama.cpp failed with status {status}: {last_errors()}")
        shape = (sum(span.outputs for span in spans), self._vocabulary_size)
        if not shape[0]:
            return np.empty(shape, np.float32)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._handle), shape)

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        llama.llama_free(self._handle)
        self._cpu.close()
        if self._detour:
            self._detour.callback = None
        del self.kv

    def _fill_batch(self, spans: Sequence[Span]) -> None:
        batch, count = self._batch, sum(len(span.tokens) for span in spans)
        if count > self.capacity.batch_tokens:  # llama.cpp would abort.
            raise ValueError(
                f"a batch of {count} tokens is over the limit of {self.capacity.batch_tokens}"
            )
        batch.n_tokens, row = count, 0
        ids, id_counts = batch.seq_id, batch.n_seq_id
        positions, tokens, wants_logits = batch.pos, batch.token, batch.logits
        for span in spans:
            for at, token in enumerate(span.tokens):
                ids[row][0], id_counts[row] = span.seq_id, 1
                positions[row], tokens[row] = span.start + at, token
                wants_logits[row] = len(span.tokens) - at <= span.outputs
                row += 1


def _pieces(spans: Sequence[Span], kv: HostKV) -> list[Piece]:
    pieces, row = [], 0
    for seq_id, start, tokens, _ in spans:
        segment, count = kv.segments[seq_id], len(tokens)
        cell = start - segment.start
        if cell < 0 or cell + count > segment.keys(0).shape[1]:  # The kernels check no bounds.
            raise ValueError(f"sequence {seq_id} has no cells for positions from {start}")
        pieces.append(Piece(segment, slice(row, row + count), slice(cell, cell + count)))
        row += count
    return pieces
