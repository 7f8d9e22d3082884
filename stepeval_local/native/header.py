"""Reads a GGUF header with llama.cpp's parser. The `gguf` package takes seconds on Qwen3."""

import ctypes
import os
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stepeval_local.native.library import ggml, last_errors

_STRING, _ARRAY = 8, 9
_NUMBERS = dict(enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "?"]))
_NUMBERS |= {10: "u8", 11: "i8", 12: "f8"}


class _Options(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("ctx", c_void_p))


def _at(name: str, returns: Any) -> Any:
    return ggml(f"gguf_get_{name}", returns, c_void_p, c_int64)


_open = ggml("gguf_init_from_file", c_void_p, c_char_p, _Options)
_free = ggml("gguf_free", None, c_void_p)
_find_key = ggml("gguf_find_key", c_int64, c_void_p, c_char_p)
_data_offset = ggml("gguf_get_data_offset", c_size_t, c_void_p)
_tensor_count = ggml("gguf_get_n_tensors", c_int64, c_void_p)
_array_string = ggml("gguf_get_arr_str", c_char_p, c_void_p, c_int64, c_size_t)
_type, _array_type = _at("kv_type", c_int), _at("arr_type", c_int)
_string, _number = _at("val_str", c_char_p), _at("val_data", c_void_p)
_array_length, _array_data = _at("arr_n", c_size_t), _at("arr_data", c_void_p)
_tensor_name = _at("tensor_name", c_char_p)
_tensor_offset, _tensor_size = _at("tensor_offset", c_size_t), _at("tensor_size", c_size_t)


@dataclass(frozen=True)
class Extent:
    offset: int
    size: int


class Header:
    """An open header. Each accessor checks the stored type, as llama.cpp aborts on a wrong one."""

    def __init__(self, path: Path) -> None:
        self._file = _open(os.fsencode(path), _Options(no_alloc=True))
        if not self._file:
            raise ValueError(last_errors())

    def close(self) -> None:
        _free(self._file)

    @property
    def data_offset(self) -> int:
        return int(_data_offset(self._file))

    def tensors(self) -> dict[str, Extent]:
        file, start = self._file, self.data_offset
        return {
            _tensor_name(file, index).decode(): Extent(
                start + _tensor_offset(file, index), _tensor_size(file, index)
            )
            for index in range(_tensor_count(file))
        }

    def text(self, key: str) -> str | None:
        index, kind = self._find(key)
        return _string(self._file, index).decode() if kind == _STRING else None

    def integer(self, key: str) -> int | None:
        index, kind = self._find(key)
        return _integers(_number(self._file, index), kind, 1)[0] if kind in _NUMBERS else None

    def integers(self, key: str) -> list[int]:
        index, kind, length = self._find_array(key)
        if kind not in _NUMBERS or not length:
            return []
        return _integers(_array_data(self._file, index), kind, length)

    def text_at(self, key: str, position: int) -> str:
        index, kind, length = self._find_array(key)
        if kind != _STRING or not 0 <= position < length:
            raise ValueError(f"{key} has no entry {position}")
        return str(_array_string(self._file, index, position).decode())

    def _find(self, key: str) -> tuple[int, int]:
        index = _find_key(self._file, key.encode())
        return index, _type(self._file, index) if index >= 0 else -1

    def _find_array(self, key: str) -> tuple[int, int, int]:
        index, kind = self._find(key)
        if kind != _ARRAY:
            return index, -1, 0
        return index, _array_type(self._file, index), _array_length(self._file, index)


def _integers(address: int, kind: int, count: int) -> list[int]:
    dtype = np.dtype(_NUMBERS[kind])
    stored = np.frombuffer(ctypes.string_at(address, count * dtype.itemsize), dtype)
    values: list[int] = stored.astype(np.int64).tolist()
    return values
