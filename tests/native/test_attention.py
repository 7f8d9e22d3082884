"""Our regrouped attention gives the sums of the textbook's, and the logits of llama.cpp's own."""

from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from checkpoints import random_checkpoint
from hypothesis import given, settings
from hypothesis import strategies as st

from stepeval_local import convert
from stepeval_local.native import detour
from stepeval_local.native.attention import CascadeAttention, PrefillAttention, regrouping_for
from stepeval_local.native.context import BatchToken, Context
from stepeval_local.native.kernels import Attention, CpuKernels
from stepeval_local.native.model import Model

SHARED = 300
POOL = 1024
# A few roundings to float16, in which the pool holds every key and value. The values are below 1.
TOLERANCE = 4 * 2**-11

heads = st.tuples(st.integers(1, 3), st.sampled_from([1, 3, 4]), st.sampled_from([64, 128]))
seeds = st.integers(0, 2**32)


def random_layer(seed, head_shape, sequences, rows, sharpness=1):
    """Every sequence sees the pool's first cells, then some of its own from anywhere."""
    random, (kv_heads, group, size) = np.random.default_rng(seed), head_shape
    queries = sharpness * random.normal(size=(sequences, kv_heads * group, rows, size))
    keys, values = random.uniform(-1, 1, (2, POOL, kv_heads, size)).astype("f2").swapaxes(1, 2)
    cells = np.full((sequences, POOL), -1, "i4")
    mask = np.full((sequences, 1, rows, POOL), -np.inf, "f2")
    for sequence in range(sequences):
        length = SHARED + rows + random.integers(100)
        cells[sequence, :length] = np.r_[:SHARED, random.permutation(range(SHARED, POOL))][:length]
        mask[sequence, 0][np.tri(rows, POOL, length - rows, bool)] = 0
    return Attention(queries.astype("f2").astype("f4"), keys, values, size**-0.5, mask, cells)


def textbook(layer):
    results = []
    for queries, mask, cells in zip(layer.queries, layer.mask, layer.cells, strict=True):
        keys, values = (
            each[:, cells[cells >= 0]].astype("f8").repeat(layer.group, axis=0)
            for each in (layer.keys, layer.values)
        )
        scores = layer.scale * queries @ keys.mT + mask[..., cells >= 0]
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        results.append((weights @ values / weights.sum(-1, keepdims=True)).swapaxes(0, 1))
    return np.stack(results)


def check(layer, kind, threads=2):
    pool = layer.keys.copy(), layer.values.copy()
    with closing(CpuKernels(threads)) as kernels:
        regrouping = regrouping_for(layer, kernels)
        assert isinstance(regrouping, kind)
        assert np.abs(regrouping(layer) - textbook(layer)).max() < TOLERANCE
    assert np.array_equal(pool, (layer.keys, layer.values))


@settings(max_examples=20)
@given(seeds, heads, st.integers(64, 200), st.integers(1, 3))
def test_a_prompt(seed, head_shape, rows, threads):
    check(random_layer(seed, head_shape, 1, rows), PrefillAttention, threads)


@settings(max_examples=20)
@given(seeds, heads, st.integers(20, 64), st.sampled_from([1, 4]), st.integers(1, 3))
def test_a_decoding_step(seed, head_shape, sequences, sharpness, threads):
    check(random_layer(seed, head_shape, sequences, 1, sharpness), CascadeAttention, threads)


@pytest.mark.parametrize(
    ("sharpness", "has_summaries"),
    [
        (4, True),
        (256, False),  # Weights so uneven that the probes underflow.
        (0, False),  # A query of zeros has no key that scores what is needed.
    ],
)
def test_a_step_without_summaries_is_still_right(sharpness, has_summaries):
    layer = random_layer(0, (2, 4, 64), 20, 1, sharpness)
    with closing(CpuKernels(2)) as kernels:
        assert (regrouping_for(layer, kernels)._summaries(layer) is not None) == has_summaries
    check(layer, CascadeAttention)


def logits_of_a_run(path, sequences, flash):
    """Batches of one shape follow each other, for which llama.cpp reuses its graph."""
    tokens = iter(np.random.default_rng(0).integers(0, 600, 10_000).tolist())
    options = {"cells": 4096, "slots": 64, "batch_rows": 512, "threads": 2, "on_cpu": True}
    with closing(Model(path)) as model, closing(Context(model, **options, flash=flash)) as context:
        context.run([BatchToken(0, position, next(tokens), False) for position in range(SHARED)])
        slots, own = range(1, sequences + 1), range(SHARED, SHARED + 70)
        for slot in slots:
            context.share(0, slot, SHARED)
        batches = [
            [BatchToken(slot, at, next(tokens), at == own[-1]) for at in own] for slot in slots
        ]
        batches += [
            [BatchToken(s, own.stop + step, next(tokens), True) for s in slots] for step in (0, 1)
        ]
        return np.vstack([context.run(rows).copy() for rows in batches])


def sharp_model(config):
    def set_norms(tensors):
        for name, values in tensors.items():
            if "norm" in name:
                values.fill(4 if "q_norm" in name else 1)

    folder, _ = random_checkpoint("model", edit=set_norms, **config)
    return convert(folder, Path("out"), quant=["bf16"])[0]


@pytest.mark.parametrize(
    ("sequences", "flash", "config", "steps"),
    [
        (12, True, {}, CascadeAttention),
        (19, True, {"num_attention_heads": 8, "head_dim": 128}, CascadeAttention),
        (21, True, {"num_key_value_heads": 4}, CascadeAttention),
        (1, True, {}, type(None)),
        (1, False, {}, type(None)),
        (1, False, {"num_attention_heads": 16, "num_key_value_heads": 1}, type(None)),
        (12, False, {"num_key_value_heads": 1}, type(None)),
    ],
)
def test_logits_match(sequences, flash, config, steps, monkeypatch):
    path, kinds = sharp_model(config), Counter()

    def spy(*arguments):
        regrouping = regrouping_for(*arguments)
        kinds[type(regrouping)] += 1
        return regrouping

    monkeypatch.setattr(detour, "regrouping_for", spy)
    ours = logits_of_a_run(path, sequences, flash)
    assert kinds == {PrefillAttention: 1 + sequences, steps: 2}
    monkeypatch.setattr(detour, "regrouping_for", lambda *_: None)
    theirs = logits_of_a_run(path, sequences, flash)
    assert (ours - theirs).std() < 0.01 * theirs.std()  # The weights round activations to bfloat16.


def test_a_failure_in_the_callback_is_raised(monkeypatch):
    def fail(*_):
        raise MemoryError("no room")

    monkeypatch.setattr(PrefillAttention, "__call__", fail)
    with pytest.raises(MemoryError, match="no room"):
        logits_of_a_run(sharp_model({}), 1, True)
