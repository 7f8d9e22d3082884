"""The parts of calibration: the forward pass, the grid and the compensation."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
from checkpoints import random_checkpoint

from stepeval_local import convert
from stepeval_local.calibration.forward import ForwardPass, stage_count
from stepeval_local.calibration.gptq import Compensation
from stepeval_local.calibration.grid import TYPES, Grid
from stepeval_local.calibration.tensor_file import TensorFile
from stepeval_local.calibration.text import CalibrationText, Exchange
from stepeval_local.conversion.checkpoint import open_checkpoint
from stepeval_local.native.context import Capacity, Context, Span
from stepeval_local.native.cpu import CpuBackend
from stepeval_local.native.model import Model
from stepeval_local.native.quantized import quantize


def logits_of_llama_cpp(path, tokens, outputs):
    with (
        closing(Model(path)) as model,
        closing(Context(model, Capacity(1024, 1, 1024), 1, outputs=outputs)) as context,
    ):
        return context.run([Span(0, 0, tokens, outputs)]).copy()


@pytest.mark.parametrize(
    ("family", "prefix_tokens"), [("Qwen3", 300), ("Llama", 0), ("SmolLM3", 20)]
)
def test_the_forward_pass_is_llama_cpps(family, prefix_tokens):
    def sharpen(tensors):
        for name, values in tensors.items():
            if "norm" in name:
                values += 1

    config = {"architectures": [f"{family}ForCausalLM"], "num_hidden_layers": 4}
    folder, tensors = random_checkpoint("model", edit=sharpen, **config)
    [path] = convert(folder, Path("out"), quant="bf16")
    model = open_checkpoint(folder, "model").architecture
    tokens = np.random.default_rng(0).integers(0, 600, 700).tolist()
    exchanges = [Exchange(tokens[300:310], tokens[310:330]), Exchange(tokens[400:], tokens[:20])]
    text = CalibrationText(tokens[:prefix_tokens], exchanges)

    with closing(CpuBackend(1)) as cpu:
        stages = list(ForwardPass(model, TensorFile(path, model, "bf16"), text, cpu).stages())
    assert len(stages) == stage_count(model)
    ours = stages[-1].inputs[-20:] @ tensors["lm_head.weight"].T
    theirs = logits_of_llama_cpp(path, text.prefix + tokens[400:] + tokens[:20], 20)
    assert (ours - theirs).std() < 0.03 * theirs.std()


@pytest.mark.parametrize("kind", TYPES)
def test_levels_are_packed_as_ggml_reads_them(kind):
    random = np.random.default_rng(0)
    weights = random.standard_normal((5, 512), np.float32)
    weights[0] = 0
    blocks = quantize(weights, kind)
    grid, wanted = Grid(blocks, kind), 2 * random.standard_normal((512, 5), np.float32)
    levels, rounded = np.array([*map(grid.nearest, range(512), wanted)]).swapaxes(0, 1)
    grid.set_levels(levels.astype(np.uint8))
    assert np.allclose(gguf.dequantize(blocks, kind), rounded.T, atol=1e-6)
    assert set(levels.flat) == set(range(16 if kind.name == "Q4_K" else 64))


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("sink_size", [1, 10_000])
def test_compensation_lowers_the_error_on_the_sink_and_on_unseen_inputs(kind, sink_size):
    random = np.random.default_rng(sink_size)
    inputs = random.standard_normal((1500, 60)) @ random.standard_normal((60, 512))
    inputs += random.standard_normal(inputs.shape)
    inputs[:, 7] *= 30  # Real models have a few loud columns, and some that are silent.
    inputs[:, 300] = 0
    inputs[0] = random.standard_normal(512)
    inputs[0, [40, 400]] *= sink_size
    shown, held_out = np.split(inputs.astype(np.float32), [1200])
    text = CalibrationText([0] * 200, [Exchange([0] * 500, [0] * 500)])
    weights = random.standard_normal((260, 512), np.float32)
    pieces = [range(start, start + 4) for start in range(0, 260, 4)]
    original = SimpleNamespace(pieces=lambda: pieces, read_rows=weights.__getitem__)

    def error(blocks, on):
        return ((on @ (gguf.dequantize(blocks, kind) - weights).T) ** 2).mean()

    blocks = quantize(weights, kind)
    with ThreadPoolExecutor(2) as pool:
        compensation = Compensation(shown, text.weights, pool)
        compensation.fit_scales(blocks, kind, original)
        compensation.round(blocks, kind, original)
    by_importance = quantize(weights, kind, (held_out**2).mean(0))
    assert error(blocks, held_out) < 0.3 * error(by_importance, held_out)
    assert error(blocks, shown[:1]) < 0.2 * error(by_importance, shown[:1])
