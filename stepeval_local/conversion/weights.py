"""Reads the tensors in a checkpoint's safetensors shards, a few rows at a time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from stepeval_local._util.errors import CheckpointError
from stepeval_local.conversion.architecture import Architecture, TensorSpec

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_PIECE_VALUES = 2**20


@dataclass(frozen=True)
class Weight:
    spec: TensorSpec
    stored: LocalTensor

    def pieces(self) -> list[range]:
        """Split the rows into ranges that are quick to read and never split an attention head."""
        *outer, width = self.spec.shape
        rows, head = range(math.prod(outer)), self.spec.interleave_heads_of or 1
        step = max(1, _PIECE_VALUES // width // head) * head
        return [rows[start : start + step] for start in rows[::step]]

    def read_rows(self, rows: range) -> NDArray[np.float32]:
        """Read these rows, in llama.cpp's order. The range must not split an attention head."""
        dtype, width = np.dtype(_STORED_AS[self.stored.dtype]), self.spec.shape[-1]
        place = self.stored.data_range
        offset = place.offset + rows.start * width * dtype.itemsize
        raw = np.fromfile(place.filename, dtype, len(rows) * width, offset=offset)
        values: NDArray[np.float32]
        if self.stored.dtype == "BF16":
            values = np.left_shift(raw, 16, dtype=np.uint32).view(np.float32)
        else:
            values = raw.astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise CheckpointError(f"The weights of {self.spec.source_name} hold NaN or infinity.")
        if head_size := self.spec.interleave_heads_of:
            values = values.reshape(-1, 2, head_size // 2, width).swapaxes(1, 2)
        return values.reshape(len(rows), width)


def find_weights(shards: Iterable[Path], architecture: Architecture) -> list[Weight]:
    """Find every tensor that the architecture needs. Refuse shards that hold any other."""
    stored: dict[str, LocalTensor] = {}
    for shard in shards:
        tensors = _read_shard(shard)
        if twice := tensors.keys() & stored.keys():
            raise CheckpointError(f"two shards hold the same tensor, {min(twice)}")
        stored |= tensors
    weights = [_match(spec, stored.pop(spec.source_name, None)) for spec in architecture.tensors()]
    if (head := stored.pop("lm_head.weight", None)) and not _is_copy(head, weights[0]):
        raise CheckpointError(
            "config.json ties the embeddings, but the stored lm_head.weight differs from them. "
            "If the head was trained, set tie_word_embeddings to false"
        )
    # transformers ignores cached rope frequencies too.
    unknown = [name for name in stored if not name.endswith(".inv_freq")]
    if unknown:
        raise CheckpointError(f"it has a tensor that config.json does not call for: {unknown[0]}")
    return weights


def _is_copy(stored: LocalTensor, original: Weight) -> bool:
    other = _match(replace(original.spec, source_name="lm_head.weight"), stored)
    pieces = original.pieces()
    return all(np.array_equal(other.read_rows(at), original.read_rows(at)) for at in pieces)


def _read_shard(shard: Path) -> dict[str, LocalTensor]:
    if not shard.is_file():
        raise CheckpointError(f"the shard {shard.name} is missing")
    try:
        tensors = SafetensorsLocal(shard).tensors
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CheckpointError(
            f"{shard.name} is not a safetensors file. It may be damaged, or a Git LFS pointer"
        ) from error
    ends = (tensor.data_range.offset + tensor.data_range.size for tensor in tensors.values())
    if max(ends, default=0) > shard.stat().st_size:
        raise CheckpointError(f"{shard.name} is cut short. Download or copy it again")
    return tensors


def _match(spec: TensorSpec, stored: LocalTensor | None) -> Weight:
    name = spec.source_name
    if stored is None:
        raise CheckpointError(f"the tensor {name} is missing")
    if stored.dtype not in _STORED_AS:
        raise CheckpointError(
            f"{name} is {stored.dtype}, and only bf16, f16 and f32 weights can be converted"
        )
    if stored.shape != spec.shape:
        raise CheckpointError(f"{name} has the shape {stored.shape}; config.json says {spec.shape}")
    expected_bytes = math.prod(spec.shape) * np.dtype(_STORED_AS[stored.dtype]).itemsize
    if stored.data_range.size != expected_bytes:
        raise CheckpointError(f"{name} has more or fewer bytes than its shape needs")
    return Weight(spec, stored)
