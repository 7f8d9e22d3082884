"""Writes a checkpoint with Qwen3-8B's width and real vocabulary, and random weights."""

import gzip
import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stepeval_local.conversion.architecture import Architecture, TensorSpec

# The prompt's last token, then the start of an answer.
OPENING = ["ĊĊ", '{"', "reason", "ing", '":', 'Ġ"']
CONFIG = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "hidden_act": "silu",
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "max_position_embeddings": 40960,
    "rope_theta": 1000000,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
    "bos_token_id": 151643,
    "eos_token_id": 151645,
    "dtype": "bfloat16",
}


def write_checkpoint(folder: Path, layers: int, tokenizer_folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = gzip.decompress((tokenizer_folder / "tokenizer.json.gz").read_bytes())
    (folder / "tokenizer.json").write_bytes(tokenizer)
    shutil.copyfile(tokenizer_folder / "tokenizer_config.json", folder / "tokenizer_config.json")
    config = CONFIG | {"num_hidden_layers": layers}
    specs = list(Architecture.from_config(config).tensors())

    header, offset = {}, 0
    for spec in specs:
        end = offset + 2 * math.prod(spec.shape)
        header[spec.source_name] = {
            "dtype": "BF16",
            "shape": spec.shape,
            "data_offsets": [offset, end],
        }
        offset = end
    encoded = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
    encoded += b" " * (-len(encoded) % 8)

    vocabulary = json.loads(tokenizer)["model"]["vocab"]
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        for seed, spec in enumerate(specs):
            (_values(spec, vocabulary, seed).view(np.uint32) >> 16).astype("<u2").tofile(file)
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")


def _values(spec: TensorSpec, vocabulary: dict[str, int], seed: int) -> NDArray[np.float32]:
    """Return random weights, adjusted to do two things that a trained judge also does.

    The model opens its answer by itself, and then writes only words. So for every program, the
    grammar has nothing to override, and every answer runs to the token limit.
    """
    if len(spec.shape) == 1:
        return np.ones(spec.shape, np.float32)
    values = np.random.default_rng(seed).random(spec.shape, np.float32)
    values -= 0.5
    values *= 0.07
    opening = [vocabulary[token] for token in OPENING]
    signals = np.random.default_rng(0).choice([-1, 1], (len(opening) - 1, spec.shape[1]))
    if spec.gguf_name == "token_embd.weight":
        values[opening[:-1]] = 1000 * signals  # Large enough to survive every layer.
    if spec.gguf_name == "output.weight":
        words = [token for text, token in vocabulary.items() if re.fullmatch("Ġ[a-z]+", text)]
        values[np.setdiff1d(np.arange(len(values)), words)] *= 0.01
        values[opening[1:]] = 0.005 * signals
    return values
