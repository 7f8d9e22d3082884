"""Converts in one pass: each piece of a tensor is read once and quantized for every output."""

import math
import os
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stepeval_local._util.files import replacing, sole_writer
from stepeval_local._util.progress import progress
from stepeval_local.conversion.checkpoint import Checkpoint
from stepeval_local.conversion.gguf_output import GgufOutput
from stepeval_local.conversion.quants import tensor_type
from stepeval_local.conversion.weights import Weight
from stepeval_local.native.quantized import quantize
from stepeval_local.protocol.prompt import Prompt

_THREADS = min(os.cpu_count() or 1, 32)


@dataclass(frozen=True)
class _Piece:
    weight: Weight
    rows: range
    is_last: bool


def write_ggufs(
    checkpoint: Checkpoint, targets: Mapping[str, Path], prompt: Prompt, is_draft: bool = False
) -> None:
    """Write a GGUF for each quantization in `targets`. A draft is to be calibrated afterwards."""
    weights = checkpoint.weights()

    def encode(piece: _Piece) -> list[NDArray[np.uint8]]:
        values, spec = piece.weight.read_rows(piece.rows), piece.weight.spec
        return [quantize(values, tensor_type(spec, checkpoint.architecture, q)) for q in targets]

    with ExitStack() as stack:
        outputs = []
        for quant, path in targets.items():
            stack.enter_context(sole_writer(path))
            scratch = stack.enter_context(replacing(path, checkpoint.files))
            output = GgufOutput(scratch, checkpoint, quant, prompt, is_draft)
            outputs.append(stack.enter_context(closing(output)))
        total = sum(math.prod(weight.spec.shape) for weight in weights)
        advance = stack.enter_context(progress(f"Converting {checkpoint.name}", total))
        pool = stack.enter_context(ThreadPoolExecutor(_THREADS))

        def write(piece: _Piece, encoded: Future[list[NDArray[np.uint8]]]) -> None:
            for output, blocks in zip(outputs, encoded.result(), strict=True):
                output.write(blocks)
                if piece.is_last:
                    output.end_tensor()
            advance(len(piece.rows) * piece.weight.spec.shape[-1])

        # Only a few pieces are in flight, so memory does not grow with the model.
        in_flight: deque[tuple[_Piece, Future[list[NDArray[np.uint8]]]]] = deque()
        for piece in _pieces(weights):
            in_flight.append((piece, pool.submit(encode, piece)))
            if len(in_flight) > 3 * _THREADS:
                write(*in_flight.popleft())
        while in_flight:
            write(*in_flight.popleft())
        for output in outputs:
            output.finish()


def _pieces(weights: list[Weight]) -> Iterator[_Piece]:
    for weight in weights:
        pieces = weight.pieces()
        yield from (_Piece(weight, rows, rows is pieces[-1]) for rows in pieces)
