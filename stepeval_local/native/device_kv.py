"""llama.cpp's own KV cache, which a GPU uses."""

import ctypes
import os
from pathlib import Path

from stepeval_local.native.host_kv import PREFIX
from stepeval_local.native.library import last_errors, llama


class DeviceKV:
    block = 1

    def __init__(self, context: int) -> None:
        self._context, self._memory = context, llama.llama_get_memory(context)

    def open(self, seq_id: int, in_prefix: int) -> None:
        if in_prefix:
            self.copy(PREFIX, seq_id, range(in_prefix))

    def reserve(self, seq_id: int, cells: int) -> None:
        """Do nothing: the whole cache was allocated with the context."""

    def copy(self, source: int, target: int, positions: range) -> None:
        llama.llama_memory_seq_cp(self._memory, source, target, positions.start, positions.stop)

    def truncate(self, seq_id: int, tokens: int) -> None:
        llama.llama_memory_seq_rm(self._memory, seq_id, tokens, -1)

    def release(self, seq_id: int) -> None:
        self.truncate(seq_id, 0)

    def save_prefix(self, path: Path) -> None:
        size = llama.llama_state_seq_save_file(self._context, os.fsencode(path), PREFIX, None, 0)
        if not size or size != path.stat().st_size:
            raise OSError(last_errors())

    def load_prefix(self, path: Path) -> bool:
        no_tokens, count = (ctypes.c_int32 * 1)(), ctypes.c_size_t()
        return bool(
            llama.llama_state_seq_load_file(
                self._context, os.fsencode(path), PREFIX, no_tokens, 0, ctypes.byref(count)
            )
        )
