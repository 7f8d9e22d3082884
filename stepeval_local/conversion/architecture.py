"""Reads a model's shape from `config.json`, and lists the tensors that it must have."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from stepeval_local._util.errors import CheckpointError
from stepeval_local.model_format.shape import ModelShape

_FAMILIES = {
    "Qwen3ForCausalLM": "qwen3",
    "LlamaForCausalLM": "llama",
    "SmolLM3ForCausalLM": "smollm3",
}
# Where transformers' config class for a family has other defaults than LlamaConfig.
_DEFAULTS: dict[str, dict[str, object]] = {
    "qwen3": {"head_dim": 128},
    "smollm3": {"num_key_value_heads": 4, "tie_word_embeddings": True, "rope_theta": 2_000_000},
}
_NO_ROPE_INTERVAL = 4  # llama.cpp leaves rope out of every fourth layer of SmolLM3.
# Settings that llama.cpp's graph for these families takes for granted.
_ASSUMED = {
    "hidden_act": "silu",
    "use_sliding_window": False,
    "partial_rotary_factor": 1,
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleaved": False,
}


@dataclass(frozen=True)
class TensorSpec:
    source_name: str
    gguf_name: str
    shape: tuple[int, ...]
    layer: int | None = None
    # llama.cpp's Llama rotates neighbouring rows where transformers rotates a head's two halves.
    interleave_heads_of: int | None = None


@dataclass(frozen=True)
class Architecture(ModelShape):
    family: str
    rope_theta: float
    norm_epsilon: float
    tied: bool

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Read `config.json`. Missing settings get the defaults that transformers gives them."""
        family = _family(config)
        config = {**_DEFAULTS.get(family, {}), **config}
        rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        _refuse_unsupported(config, rope)
        width, heads = _count(config, "hidden_size"), _count(config, "num_attention_heads")
        architecture = cls(
            family=family,
            layers=_count(config, "num_hidden_layers"),
            width=width,
            feed_forward=_count(config, "intermediate_size"),
            heads=heads,
            kv_heads=_count(config, "num_key_value_heads", heads),
            head_size=_count(config, "head_dim", width // heads),
            vocabulary=_count(config, "vocab_size"),
            context=_count(config, "max_position_embeddings"),
            rope_theta=float(rope.get("rope_theta") or config.get("rope_theta") or 10_000),
            norm_epsilon=float(config.get("rms_norm_eps", 1e-6)),
            tied=bool(config.get("tie_word_embeddings", False)),
        )
        if family == "smollm3":
            _refuse_other_rope_layers(config, architecture)
        return architecture

    def has_rope(self, layer: int) -> bool:
        return self.family != "smollm3" or (layer + 1) % _NO_ROPE_INTERVAL != 0

    def tensors(self) -> Iterator[TensorSpec]:
        table = (self.vocabulary, self.width)
        yield TensorSpec("model.embed_tokens.weight", "token_embd.weight", table)
        for layer in range(self.layers):
            yield from self._layer_tensors(layer)
        yield TensorSpec("model.norm.weight", "output_norm.weight", (self.width,))
        if not self.tied:
            yield TensorSpec("lm_head.weight", "output.weight", table)

    def _layer_tensors(self, layer: int) -> Iterator[TensorSpec]:
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        parts: list[tuple[str, str, tuple[int, ...]]] = [
            ("input_layernorm", "attn_norm", (self.width,)),
            ("self_attn.q_proj", "attn_q", (queries, self.width)),
            ("self_attn.k_proj", "attn_k", (keys, self.width)),
            ("self_attn.v_proj", "attn_v", (keys, self.width)),
            ("self_attn.o_proj", "attn_output", (self.width, queries)),
            ("post_attention_layernorm", "ffn_norm", (self.width,)),
            ("mlp.gate_proj", "ffn_gate", (self.feed_forward, self.width)),
            ("mlp.up_proj", "ffn_up", (self.feed_forward, self.width)),
            ("mlp.down_proj", "ffn_down", (self.width, self.feed_forward)),
        ]
        if self.family == "qwen3":
            parts.append(("self_attn.q_norm", "attn_q_norm", (self.head_size,)))
            parts.append(("self_attn.k_norm", "attn_k_norm", (self.head_size,)))
        for source, target, shape in parts:
            interleaved = self.family != "qwen3" and target in ("attn_q", "attn_k")
            yield TensorSpec(
                f"model.layers.{layer}.{source}.weight",
                f"blk.{layer}.{target}.weight",
                shape,
                layer,
                self.head_size if interleaved else None,
            )


def _family(config: Mapping[str, Any]) -> str:
    name = (config.get("architectures") or [config.get("model_type")])[0]
    family = _FAMILIES.get(name, name)
    if family not in _FAMILIES.values():
        raise CheckpointError(
            f"its architecture is {name}, and only {', '.join(_FAMILIES)} can be converted"
        )
    return str(family)


def _refuse_unsupported(config: Mapping[str, Any], rope: Mapping[str, Any]) -> None:
    if config.get("quantization_config"):
        raise CheckpointError("it is already quantized. Convert the original bf16 checkpoint")
    scaling = rope.get("rope_type", rope.get("type", "default"))
    if scaling != "default":
        raise CheckpointError(f"it uses {scaling} rope scaling, which is not implemented")
    for setting, assumed in _ASSUMED.items():
        value = rope.get(setting, config.get(setting))
        if value is not None and value != assumed:
            raise CheckpointError(
                f"config.json sets {setting} to {value}, which is not implemented"
            )


def _refuse_other_rope_layers(config: Mapping[str, Any], architecture: Architecture) -> None:
    if listed := config.get("no_rope_layers"):  # Despite its name, 1 means that a layer has rope.
        is_usual = all(bool(has) == architecture.has_rope(n) for n, has in enumerate(listed))
    else:
        is_usual = config.get("no_rope_layer_interval", _NO_ROPE_INTERVAL) == _NO_ROPE_INTERVAL
    if not is_usual:
        raise CheckpointError(
            "its layers without rope are not every fourth one, and only that pattern is implemented"
        )


def _count(config: Mapping[str, Any], key: str, default: int | None = None) -> int:
    value = default if config.get(key) is None else config[key]
    if not isinstance(value, int) or not 0 < value < 2**31:
        raise CheckpointError(f"config.json needs a positive whole number for {key}, not {value!r}")
    return value
