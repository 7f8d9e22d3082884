"""A llama.cpp context: one KV cache, shared by numbered sequences."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepeval_local.native.detour import AttentionDetour
from stepeval_local.native.library import Arena, free_arena, ggml, last_errors, llama, new_arena
from stepeval_local.native.model import Model

_set_flag = ggml("ggml_set_no_alloc", None, ctypes.c_void_p, ctypes.c_bool)
_read_flag = ggml("ggml_get_no_alloc", ctypes.c_bool, ctypes.c_void_p)


class BatchToken(NamedTuple):
    seq_id: int
    position: int
    token: int
    wants_logits: bool


class StopFlag:
    """Ends a running batch from another thread.

    llama.cpp polls it after every operation. A Python callback would wait for the interpreter's
    lock each time, so the flag is one that a C function reads: an empty arena's.
    """

    def __init__(self) -> None:
        self.address = new_arena(Arena())
        self.callback = ctypes.cast(_read_flag, llama.ggml_abort_callback)

    def set(self) -> None:
        _set_flag(self.address, True)

    def __del__(self) -> None:
        free_arena(self.address)


class Context:
    def __init__(
        self,
        model: Model,
        *,
        cells: int,
        slots: int,
        batch_rows: int,
        threads: int,
        on_cpu: bool,
        flash: bool = True,
        stop: StopFlag | None = None,
    ) -> None:
        self.settings = batch_rows, flash  # What a saved state depends on, besides the model.
        self._vocabulary_size = model.vocabulary_size
        self._attention = AttentionDetour(threads) if on_cpu else None
        options = llama.llama_context_default_params()
        options.n_ctx = cells
        options.n_batch = options.n_ubatch = batch_rows
        options.n_seq_max = options.n_outputs_max = slots
        options.n_threads = options.n_threads_batch = threads
        options.kv_unified = True
        if on_cpu:  # On a GPU, llama.cpp finds out whether its kernel suits the model.
            options.flash_attn_type = int(flash)
        if self._attention:
            options.cb_eval = self._attention.callback
        if stop:
            options.abort_callback, options.abort_callback_data = stop.callback, stop.address
        self._handle = llama.llama_init_from_model(model.handle, options)
        if not self._handle:
            if self._attention:
                self._attention.close()
            raise MemoryError(f"llama.cpp could not set aside its memory: {last_errors()}")
        self._memory = llama.llama_get_memory(self._handle)
        self._batch = llama.llama_batch_init(batch_rows, 0, 1)
        self.max_rows = llama.llama_n_batch(self._handle)

    def run(self, rows: Sequence[BatchToken]) -> NDArray[np.float32]:
        """The logits of the rows that want them. They last until the next call."""
        if len(rows) > self.max_rows:  # llama.cpp would abort.
            raise ValueError(f"a batch of {len(rows)} rows is over the limit of {self.max_rows}")
        batch = self._batch
        batch.n_tokens = len(rows)
        for index, row in enumerate(rows):
            batch.seq_id[index][0], batch.pos[index], batch.token[index], batch.logits[index] = row
            batch.n_seq_id[index] = 1
        status = llama.llama_decode(self._handle, batch)
        if self._attention:
            self._attention.end_batch()
        if status:
            raise RuntimeError(f"llama.cpp failed with status {status}: {last_errors()}")
        shape = (sum(row.wants_logits for row in rows), self._vocabulary_size)
        if not shape[0]:
            return np.empty(shape, np.float32)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._handle), shape)

    def share(self, source: int, target: int, length: int) -> None:
        llama.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def release(self, seq_id: int) -> None:
        llama.llama_memory_seq_rm(self._memory, seq_id, -1, -1)

    def save(self, seq_id: int, path: Path) -> int:
        """Write a sequence's cells to a file, and return the size that the file should have."""
        size: int = llama.llama_state_seq_save_file(
            self._handle, os.fsencode(path), seq_id, None, 0
        )
        if not size:
            raise OSError(last_errors())
        return size

    def load(self, seq_id: int, path: Path) -> bool:
        no_tokens, count = (ctypes.c_int32 * 1)(), ctypes.c_size_t()
        return bool(
            llama.llama_state_seq_load_file(
                self._handle, os.fsencode(path), seq_id, no_tokens, 0, ctypes.byref(count)
            )
        )

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        llama.llama_free(self._handle)
        if self._attention:
            self._attention.close()
