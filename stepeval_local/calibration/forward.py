"""Runs the model over all calibration text at once, pausing before each matrix product.

llama.cpp takes a few tokens through every layer. Calibration instead needs every token at one
layer, with the earlier matrices already rounded again, and only has memory for that one layer.
"""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stepeval_local.calibration.grid import Floats
from stepeval_local.calibration.tensor_file import TensorFile
from stepeval_local.calibration.text import CalibrationText
from stepeval_local.conversion.architecture import Architecture
from stepeval_local.native.attention import CascadeAttention, Operands, Piece
from stepeval_local.native.cpu import CpuBackend
from stepeval_local.native.host_kv import PREFIX, HostKV
from stepeval_local.native.quantized import product

_BATCH_TOKENS = 256


class Stage(NamedTuple):
    """Matrices that share an input. The pass reads them from the file only when it resumes."""

    matrices: list[str]
    inputs: Floats  # (token, column)


def stage_count(model: Architecture) -> int:
    """Count the stages: four in each layer, and one for the output head."""
    return 4 * model.layers + 1


class ForwardPass:
    def __init__(
        self, model: Architecture, file: TensorFile, text: CalibrationText, cpu: CpuBackend
    ) -> None:
        self._model, self._file, self._text, self._cpu = model, file, text, cpu
        frequencies = model.rope_theta ** -(np.arange(0, model.head_size, 2) / model.head_size)
        angles = np.outer(text.positions, frequencies)[:, None]
        self._cos, self._sin = np.cos(angles).astype("f4"), np.sin(angles).astype("f4")

    def stages(self) -> Iterator[Stage]:
        residual = self._file.values("token_embd.weight", self._text.tokens)
        for layer in range(self._model.layers):
            residual += yield from self._attention(layer, residual)
            residual += yield from self._feed_forward(layer, residual)
        head = "token_embd.weight" if self._model.tied else "output.weight"
        yield Stage([head], self._normed("output_norm.weight", residual))

    def _attention(self, layer: int, residual: Floats) -> Generator[Stage, None, Floats]:
        inputs = self._normed(_name(layer, "attn_norm"), residual)
        matrices = [_name(layer, part) for part in ("attn_q", "attn_k", "attn_v")]
        yield Stage(matrices, inputs)
        by_head = len(inputs), -1, self._model.head_size
        queries, keys, values = (self._times(name, inputs).reshape(by_head) for name in matrices)
        if self._model.family == "qwen3":
            queries = self._normed(_name(layer, "attn_q_norm"), queries)
            keys = self._normed(_name(layer, "attn_k_norm"), keys)
        if self._model.has_rope(layer):
            self._rotate(queries)
            self._rotate(keys)
        inputs = self._attend(queries, keys, values).reshape(len(inputs), -1)
        yield Stage([_name(layer, "attn_output")], inputs)
        return self._times(_name(layer, "attn_output"), inputs)

    def _feed_forward(self, layer: int, residual: Floats) -> Generator[Stage, None, Floats]:
        inputs = self._normed(_name(layer, "ffn_norm"), residual)
        gate, up, down = (_name(layer, part) for part in ("ffn_gate", "ffn_up", "ffn_down"))
        yield Stage([gate, up], inputs)
        hidden = self._times(up, inputs)
        for rows, gates in self._times_by_batch(gate, inputs):  # All at once would double memory.
            gates *= expit(gates)
            hidden[rows] *= gates
        yield Stage([down], hidden)
        return self._times(down, hidden)

    def _attend(self, queries: Floats, keys: Floats, values: Floats) -> Floats:
        """Run the engine's own attention, with a KV cache of one layer."""
        whole = Operands(queries, keys, values, np.empty_like(queries))
        cache, scale = HostKV(replace(self._model, layers=1)), self._model.head_size**-0.5
        for shared, rows in self._text.sequences():
            seq_id = PREFIX if rows.start == 0 else PREFIX + 1
            cache.open(seq_id, shared)
            cache.reserve(seq_id, len(rows))
            prefix, own = cache.segments[PREFIX], cache.segments[seq_id]
            for done in range(0, len(rows), _BATCH_TOKENS):
                at = rows[done : done + _BATCH_TOKENS]
                batch = Operands(*(each[at.start : at.stop] for each in whole))
                piece = Piece(own, slice(0, len(at)), slice(done, done + len(at)))
                attention = CascadeAttention(self._cpu, prefix, [piece], batch, scale)
                with closing(attention):
                    attention.run(0, [each.ctypes.data for each in batch])
        return whole.result

    def _times(self, matrix: str, inputs: Floats) -> Floats:
        outputs = np.empty((len(inputs), self._file.rows_of(matrix)), np.float32)
        for rows, batch in self._times_by_batch(matrix, inputs):
            outputs[rows] = batch
        return outputs

    def _times_by_batch(self, matrix: str, inputs: Floats) -> Iterator[tuple[slice, Floats]]:
        blocks, kind = self._file.blocks(matrix), self._file.types[matrix]
        for start in range(0, len(inputs), _BATCH_TOKENS):
            rows = slice(start, start + _BATCH_TOKENS)
            yield rows, product(self._cpu, blocks, kind, inputs[rows])

    def _normed(self, norm: str, vectors: Floats) -> Floats:
        mean_square = np.vecdot(vectors, vectors)[..., None] / vectors.shape[-1]
        normed: Floats = vectors / np.sqrt(mean_square + self._model.norm_epsilon)
        normed *= self._file.values(norm)
        return normed

    def _rotate(self, heads: Floats) -> None:
        """Apply RoPE in place. It pairs a head's halves in Qwen3, and neighbours in the others."""
        if self._model.family == "qwen3":
            x, y = np.split(heads, 2, axis=-1)
        else:
            x, y = heads[..., ::2], heads[..., 1::2]
        x[:], y[:] = x * self._cos - y * self._sin, x * self._sin + y * self._cos


def _name(layer: int, part: str) -> str:
    return f"blk.{layer}.{part}.weight"
