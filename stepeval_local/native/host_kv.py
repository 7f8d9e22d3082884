"""Keeps the CPU's KV cache outside llama.cpp, in the layout that suits matrix products."""

import mmap
import sys
from pathlib import Path
from typing import Protocol

import numpy as np

from stepeval_local.native.tensor import Array

PREFIX = 0  # The sequence whose cells all others may begin with.
_ALIGNMENT = 32  # In cells. The fast kernels take only whole vectors.


class AttentionShape(Protocol):
    @property
    def layers(self) -> int: ...
    @property
    def kv_heads(self) -> int: ...
    @property
    def head_size(self) -> int: ...


def aligned(cells: int) -> int:
    return cells + -cells % _ALIGNMENT


class Segment:
    """One sequence's own cells, which follow its `start` cells of the prefix."""

    def __init__(self, shape: AttentionShape, start: int) -> None:
        self.start = start
        self.layers: list[Array] = [np.empty((2, shape.kv_heads, 0), np.float16)] * shape.layers
        self.addresses: list[int] = []  # The address of each layer's array.
        self._head_size = shape.head_size

    def keys(self, layer: int) -> Array:
        """Return a layer's keys, as (KV head, cell, size)."""
        return self._keys(self.layers[layer])

    def values(self, layer: int) -> Array:
        """Return a layer's values, as (KV head, size, cell)."""
        return self._values(self.layers[layer])

    def grow(self, cells: int) -> None:
        """Make room for `cells`, a layer at a time, so that a sequence is never held twice."""
        for layer, old in enumerate(self.layers):
            new = _zeros((*old.shape[:2], aligned(cells) * self._head_size))
            if held := old.shape[2] // self._head_size:
                self._keys(new)[:, :held] = self._keys(old)
                self._values(new)[..., :held] = self._values(old)
            self.layers[layer] = new
        self.addresses = [each.ctypes.data for each in self.layers]

    def _keys(self, layer: Array) -> Array:
        keys: Array = layer[0].reshape(layer.shape[1], -1, self._head_size)
        return keys

    def _values(self, layer: Array) -> Array:
        values: Array = layer[1].reshape(layer.shape[1], self._head_size, -1)
        return values


class HostKV:
    block = 64  # Cells by which a sequence grows. Each growth copies it.

    def __init__(self, shape: AttentionShape) -> None:
        self.segments: dict[int, Segment] = {}
        self._shape = shape

    def open(self, seq_id: int, in_prefix: int) -> None:
        self.segments[seq_id] = Segment(self._shape, in_prefix)

    def reserve(self, seq_id: int, cells: int) -> None:
        self.segments[seq_id].grow(cells)

    def copy(self, source: int, target: int, positions: range) -> None:
        donor, taker, count = self.segments[source], self.segments[target], len(positions)
        for layer in range(self._shape.layers):
            taker.keys(layer)[:, :count] = donor.keys(layer)[:, :count]
            taker.values(layer)[..., :count] = donor.values(layer)[..., :count]

    def truncate(self, seq_id: int, tokens: int) -> None:
        """Do nothing: attention never looks past a token's own position."""

    def release(self, seq_id: int) -> None:
        del self.segments[seq_id]

    def save_prefix(self, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(layer.data for layer in self.segments[PREFIX].layers)

    def load_prefix(self, path: Path) -> bool:
        with path.open("rb") as file:
            layers = self.segments[PREFIX].layers
            return all(file.readinto(layer.data) == layer.nbytes for layer in layers)


def _zeros(shape: tuple[int, ...]) -> Array:
    """Allocate with mmap, so that freed memory returns at once. A heap would exceed `--memory`."""
    size = 2 * shape[0] * shape[1] * shape[2]
    try:
        if sys.platform == "win32":
            memory = mmap.mmap(-1, size)
        else:
            memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | getattr(mmap, "MAP_POPULATE", 0))
    except OSError as error:
        raise MemoryError(f"the system has no more memory for the KV cache ({error})") from error
    return np.ndarray(shape, np.float16, memory)  # type: ignore[arg-type,unused-ignore]
