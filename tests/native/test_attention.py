"""Cascade attention gives the sums of the textbook's, and the logits of llama.cpp's own."""

import platform
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from checkpoints import random_checkpoint
from hypothesis import given, settings
from hypothesis import strategies as st

from stepeval_local import convert
from stepeval_local.model_format.model_file import read_model_file
from stepeval_local.model_format.shape import ModelShape
from stepeval_local.native import attention
from stepeval_local.native.attention import CascadeAttention, Operands, Piece
from stepeval_local.native.context import Capacity, Context, Span
from stepeval_local.native.cpu import CpuBackend
from stepeval_local.native.host_kv import Segment
from stepeval_local.native.model import Model

# A few roundings to float16, for values below 1. On ARM, ggml also adds up in float16.
TOLERANCE = (4 if platform.machine().lower() in ("x86_64", "amd64") else 24) * 2**-11

heads = st.tuples(st.integers(1, 3), st.sampled_from([1, 3, 4, 16]), st.sampled_from([32, 64, 128]))
# How much of the prefix a sequence lacks, the cells that it has, and its tokens in the batch.
sequences = st.tuples(
    st.sampled_from([0, 0, 1, 999]), st.integers(0, 70), st.sampled_from([1, 1, 2, 40])
)


def filled(shape, start, cells, random):
    segment = Segment(shape, start)
    segment.grow(max(cells, 1))
    for layer in segment.layers:
        layer[:] = random.uniform(-1, 1, layer.shape)
    return segment


def textbook(queries, keys, values):
    """(head, size) of one token, from (KV head, cell, size)."""
    keys, values = (
        each.astype("f8").repeat(len(queries) // len(each), 0) for each in (keys, values)
    )
    scores = np.einsum("hd,hcd->hc", queries, keys) * queries.shape[1] ** -0.5
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("hc,hcd->hd", weights / weights.sum(-1, keepdims=True), values)


@settings(max_examples=60)
@given(
    heads,
    st.sampled_from([0, 5, 300]),
    st.lists(sequences, min_size=1, max_size=5),
    st.sampled_from([1, 2, 5]),
    st.sampled_from([2**10, 2**18]),
)
def test_any_mix_of_prefill_and_decode(head_shape, prefix_cells, batch, threads, most_scores):
    random, (kv_heads, group, size) = np.random.default_rng(0), head_shape
    shape = ModelShape(2, 0, 0, kv_heads * group, kv_heads, size, 0, 0)
    prefix, pieces, tokens = filled(shape, 0, prefix_cells, random), [], 0
    for lacking, held, count in batch:
        segment = filled(shape, max(0, prefix_cells - lacking), held + count, random)
        pieces.append(Piece(segment, slice(tokens, tokens + count), slice(held, held + count)))
        tokens += count

    def operands():
        queries = 3 * random.normal(size=(tokens, shape.heads, size))
        keys, values = random.uniform(-1, 1, (2, tokens, kv_heads, size)).astype("f2")
        return Operands(
            queries.astype("f2").astype("f4"), keys, values, np.empty(queries.shape, "f4")
        )

    layers = [operands(), operands()]
    with closing(CpuBackend(threads)) as cpu, pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention, "MOST_SCORES", most_scores)
        with closing(CascadeAttention(cpu, prefix, pieces, layers[0], size**-0.5)) as cascade:
            for layer, each in enumerate(layers):
                cascade.run(layer, [array.ctypes.data for array in each])
    for layer, (queries, keys, values, result) in enumerate(layers):
        for own, rows, cells in pieces:
            assert np.array_equal(own.keys(layer)[:, cells].swapaxes(0, 1), keys[rows])
            assert np.array_equal(own.values(layer)[..., cells].transpose(2, 0, 1), values[rows])
            all_keys = np.hstack([prefix.keys(layer)[:, : own.start], own.keys(layer)])
            all_values = np.hstack([prefix.values(layer).mT[:, : own.start], own.values(layer).mT])
            for row in range(rows.start, rows.stop):
                seen = slice(own.start + cells.start + row - rows.start + 1)
                expected = textbook(queries[row], all_keys[:, seen], all_values[:, seen])
                assert np.abs(result[row] - expected).max() < TOLERANCE


def logits_of_a_run(path, cascade):
    """Prefill, a copied goal, growth, mixed batches, and like ones, which reuse a graph."""
    tokens = iter(np.random.default_rng(0).integers(0, 600, 10_000).tolist())
    lengths, logits = {0: 0, 1: 300, 2: 320, 3: 299}, []
    shape = read_model_file(path).shape if cascade else None
    with (
        closing(Model(path)) as model,
        closing(Context(model, Capacity(2048, 8, 512), 2, shape)) as context,
    ):

        def run(counts):
            spans = [
                Span(n, lengths[n], [next(tokens) for _ in range(count)], 1)
                for n, count in counts.items()
            ]
            for seq_id, count in counts.items():
                lengths[seq_id] += count
                context.kv.reserve(seq_id, lengths[seq_id] - {0: 0, 3: 299}.get(seq_id, 300))
            logits.append(context.run(spans).copy())

        context.kv.open(0, 0)
        run({0: 300})
        for seq_id, in_prefix in ((1, 300), (2, 300), (3, 299)):
            context.kv.open(seq_id, in_prefix)
        run({1: 63})
        context.kv.reserve(2, 20)
        context.kv.copy(1, 2, range(300, 320))
        for counts in (
            {1: 1, 2: 40},
            {1: 1, 2: 1, 3: 30},
            {1: 2, 2: 2},
            {1: 1, 2: 1},
            {2: 1, 3: 1},
            {3: 1},
        ):
            run(counts)
    return np.vstack(logits)


def sharp_model(config):
    def set_norms(tensors):
        for name, values in tensors.items():
            if "norm" in name:
                values.fill(4 if "q_norm" in name else 1)

    folder, _ = random_checkpoint("model", edit=set_norms, **config)
    return convert(folder, Path("out"), quant="bf16")[0]


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"num_attention_heads": 8, "head_dim": 128},
        {"num_key_value_heads": 4},
        {"num_attention_heads": 16, "num_key_value_heads": 1},
        {"architectures": ["LlamaForCausalLM"]},
    ],
)
@pytest.mark.arm
def test_logits_match(config):
    path = sharp_model(config)
    ours, theirs = logits_of_a_run(path, True), logits_of_a_run(path, False)
    # The weights round activations to bfloat16.
    assert (ours - theirs).std(axis=1).max() < 8 * TOLERANCE * theirs.std()


def test_a_failure_in_the_callback_is_raised(monkeypatch):
    def fail(*_):
        raise MemoryError("no room")

    monkeypatch.setattr(CascadeAttention, "run", fail)
    with pytest.raises(MemoryError, match="no room"):
        logits_of_a_run(sharp_model({}), True)
