"""Writes GGUF files. Each piece of a tensor is read once, and quantized for every output."""

import dataclasses
import hashlib
import json
import math
import os
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gguf import GGML_QUANT_VERSION, GGUF_DEFAULT_ALIGNMENT, GGUFWriter
from numpy.typing import NDArray

from stepeval_local._util.files import replacing, sha256_of, sole_writer
from stepeval_local._util.progress import progress
from stepeval_local.conversion.checkpoint import Checkpoint
from stepeval_local.conversion.quants import FILE_TYPES, tensor_size, tensor_type
from stepeval_local.conversion.weights import Weight
from stepeval_local.model_format import stamp
from stepeval_local.native.quantized import quantize
from stepeval_local.protocol.prompt import Prompt

_THREADS = min(os.cpu_count() or 1, 32)


class GgufOutput:
    def __init__(
        self, path: Path, checkpoint: Checkpoint, quant: str, prompt: Prompt, is_draft: bool
    ) -> None:
        self._checkpoint = checkpoint
        self._tensor_digest = hashlib.sha256()
        writer = GGUFWriter(path, checkpoint.architecture.family)
        _add_provenance(writer, checkpoint, prompt)
        if is_draft:  # The header cannot grow once the tensors follow it.
            writer.add_bool(stamp.CALIBRATED, True)
        _add_architecture(writer, checkpoint, quant)
        _add_tokenizer(writer, checkpoint)
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
        finally:
            writer.close()
        self._file = path.open("r+b")
        header = self._file.read()
        self._header = header + _padding(len(header))
        self._file.seek(len(self._header))

    def write(self, blocks: NDArray[np.uint8] | bytes) -> None:
        self._file.write(memoryview(blocks))  # type: ignore[arg-type]
        self._tensor_digest.update(memoryview(blocks))  # type: ignore[arg-type]

    def end_tensor(self) -> None:
        self.write(_padding(self._file.tell()))

    def finish(self) -> None:
        self._file.seek(0)
        self._file.write(_sealed(self._header, self._checkpoint, self._tensor_digest.hexdigest()))

    def close(self) -> None:
        self._file.close()


def seal_again(path: Path, checkpoint: Checkpoint, data_offset: int) -> None:
    """Bring the digests up to date, after tensors were replaced."""
    tensor_digest = sha256_of(path, data_offset)
    with path.open("r+b") as file:
        header = _sealed(file.read(data_offset), checkpoint, tensor_digest)
        os.fsync(file.fileno())  # Or a power cut could leave this header above older tensors.
        file.seek(0)
        file.write(header)
        file.flush()
        os.fsync(file.fileno())


def _sealed(header: bytes, source: Checkpoint, tensor_digest: str) -> bytes:
    """Fill in the header's digests. The fingerprint does not depend on the model's name or path."""
    parts: list[object] = [
        tensor_digest,
        dataclasses.asdict(source.architecture),
        vars(source.tokenizer),
        source.chat_template,
        source.special_tokens,
        source.end_tokens,
    ]
    if source.repetition_penalty != 1:
        parts.append(source.repetition_penalty)
    fingerprint = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
    return stamp.sealed(header, fingerprint, tensor_digest)


def _padding(position: int) -> bytes:
    return bytes(-position % GGUF_DEFAULT_ALIGNMENT)


def _add_provenance(writer: GGUFWriter, checkpoint: Checkpoint, prompt: Prompt) -> None:
    writer.add_uint32(stamp.FORMAT_KEY, stamp.FORMAT)
    for key in (stamp.HEADER_DIGEST, stamp.TENSOR_DIGEST, stamp.FINGERPRINT):
        writer.add_string(key, stamp.BLANK_DIGEST)
    writer.add_name(checkpoint.name.encode(errors="replace").decode())
    if checkpoint.revision:
        writer.add_string(stamp.REVISION, checkpoint.revision)
    if checkpoint.repetition_penalty != 1:
        writer.add_string(stamp.REPETITION_PENALTY, str(checkpoint.repetition_penalty))
    writer.add_string(stamp.PROMPT, prompt.text)


def _add_architecture(writer: GGUFWriter, checkpoint: Checkpoint, quant: str) -> None:
    model = checkpoint.architecture
    writer.add_file_type(FILE_TYPES[quant])
    writer.add_uint32(stamp.FILE_TYPE, FILE_TYPES[quant])
    writer.add_quantization_version(GGML_QUANT_VERSION)
    writer.add_block_count(model.layers)
    writer.add_context_length(model.context)
    writer.add_embedding_length(model.width)
    writer.add_feed_forward_length(model.feed_forward)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.kv_heads)
    writer.add_key_length(model.head_size)
    writer.add_value_length(model.head_size)
    writer.add_rope_dimension_count(model.head_size)
    writer.add_rope_freq_base(model.rope_theta)
    writer.add_layer_norm_rms_eps(model.norm_epsilon)
    writer.add_vocab_size(model.vocabulary)
    for spec in model.tensors():
        kind = tensor_type(spec, model, quant)
        size = tensor_size(spec, kind)
        writer.add_tensor_info(spec.gguf_name, spec.shape, np.dtype("f4"), size, raw_dtype=kind)


def _add_tokenizer(writer: GGUFWriter, checkpoint: Checkpoint) -> None:
    tokenizer = checkpoint.tokenizer
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(tokenizer.pre_tokenizer)
    writer.add_token_list(tokenizer.tokens)
    writer.add_token_types([int(kind) for kind in tokenizer.types])
    writer.add_token_merges(tokenizer.merges)
    writer.add_bos_token_id(checkpoint.begin_token)
    writer.add_eos_token_id(checkpoint.end_tokens[0])
    writer.add_add_bos_token(False)  # A chat template writes its own.
    writer.add_chat_template(checkpoint.chat_template)
    writer.add_array(stamp.END_TOKENS, checkpoint.end_tokens)
    writer.add_bool(stamp.NORMALIZE_NFC, tokenizer.normalize_nfc)
    writer.add_string(stamp.SPECIAL_TOKENS, json.dumps(checkpoint.special_tokens))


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
