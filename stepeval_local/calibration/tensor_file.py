"""Reads and replaces the tensors of a GGUF file in place."""

import os
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from stepeval_local.conversion.architecture import Architecture
from stepeval_local.conversion.quants import tensor_type
from stepeval_local.native.header import Header


class TensorFile:
    def __init__(self, path: Path, architecture: Architecture, quant: str) -> None:
        self._path = path
        self._specs = {spec.gguf_name: spec for spec in architecture.tensors()}
        self.types = {
            name: tensor_type(spec, architecture, quant) for name, spec in self._specs.items()
        }
        with closing(Header(path)) as header:
            self._extents = header.tensors()

    def rows_of(self, name: str) -> int:
        return self._specs[name].shape[0]

    def blocks(self, name: str) -> NDArray[np.uint8]:
        """Read a tensor's encoded rows."""
        extent, shape = self._extents[name], self._specs[name].shape
        content = np.fromfile(self._path, np.uint8, extent.size, offset=extent.offset)
        return content.reshape(*shape[:-1], -1)

    def values(
        self, name: str, rows: NDArray[np.intp] | slice = slice(None)
    ) -> NDArray[np.float32]:
        values: NDArray[np.float32] = gguf.dequantize(self.blocks(name)[rows], self.types[name])
        return values

    def replace(self, name: str, blocks: NDArray[np.uint8]) -> None:
        """Overwrite a tensor, and wait until it is on disk."""
        with self._path.open("r+b") as file:
            file.seek(self._extents[name].offset)
            file.write(blocks.data)
            file.flush()
            os.fsync(file.fileno())
