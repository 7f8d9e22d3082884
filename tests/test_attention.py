"""Our regrouped attention gives the logits of llama.cpp's own."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from checkpoints import random_checkpoint

from stepeval_local.models.source import Source
from stepeval_local.native import attention
from stepeval_local.native.context import Context, Row
from stepeval_local.native.model import Model

SHARED = 300


def decode_twice(path, sequences):
    """The second step shows that the first gave back the cells that it borrowed."""
    tokens = iter(np.random.default_rng(0).integers(0, 600, 10_000).tolist())
    options = {"cells": 2048, "slots": 64, "batch_rows": 512, "threads": 2, "on_cpu": True}
    with closing(Model(path)) as model, closing(Context(model, **options)) as context:
        context.run([Row(0, position, next(tokens), False) for position in range(SHARED)])
        slots = range(1, sequences + 1)
        for slot in slots:
            context.share(0, slot, SHARED)
            context.run([Row(slot, SHARED + at, next(tokens), False) for at in range(slot)])
        steps = [[Row(s, SHARED + s + step, next(tokens), True) for s in slots] for step in (0, 1)]
        return np.stack([context.run(rows).copy() for rows in steps])


def model_with(sharpness, **config):
    def set_norms(tensors):
        for name, values in tensors.items():
            if "norm" in name:
                values.fill(sharpness if "q_norm" in name else 1)

    folder, _ = random_checkpoint("model", edit=set_norms, **config)
    return Source(str(folder)).convert_to(Path("out"), ["bf16"], None)[0]


@pytest.mark.parametrize(
    ("sequences", "sharpness", "config", "regrouped"),
    [
        (12, 1, {}, True),
        (37, 4, {"num_attention_heads": 8, "head_dim": 128}, True),
        (30, 4, {"num_key_value_heads": 4}, True),
        (20, 64, {}, False),  # Weights so uneven that the probes underflow.
        (20, 0, {}, False),  # A query of zeros has no key that scores what is needed.
    ],
)
def test_logits_match(sequences, sharpness, config, regrouped, monkeypatch):
    path = model_with(sharpness, **config)
    outcomes, original = [], attention.SharedAttention._stand_ins

    def spy(*arguments):
        outcomes.append(original(*arguments))
        return outcomes[-1]

    def check(shared, node, attend=attention.SharedAttention._attend):
        queries, keys, values, mask, cells = map(node.source, (0, 1, 2, 3, 5))
        plain = shared._kernels.attend(
            queries, keys[0], values[0], queries.shape[-1] ** -0.5, mask, cells
        )
        attended = attend(shared, node)
        # No more than a few roundings to float16, in which the pool holds every key and value.
        assert np.abs(attended - plain).max() < 4 * 2**-11 * np.abs(values[0, :, :SHARED]).max()
        return attended

    monkeypatch.setattr(attention.SharedAttention, "_stand_ins", spy)
    monkeypatch.setattr(attention.SharedAttention, "_attend", check)
    ours = decode_twice(path, sequences)
    assert [outcome is not None for outcome in outcomes] == [regrouped] * 4
    monkeypatch.setattr(attention, "MIN_QUERIES", 10**6)
    theirs = decode_twice(path, sequences)
    assert (ours - theirs).std() < 0.01 * theirs.std()  # The weights round activations to bfloat16.
