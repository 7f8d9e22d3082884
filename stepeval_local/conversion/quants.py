"""Chooses each tensor's type in each quantization, as llama.cpp's `llama-quant.cpp` does."""

import math
from dataclasses import fields

from gguf import GGML_QUANT_SIZES, LlamaFileType
from gguf import GGMLQuantizationType as Type

from stepeval_local.conversion.architecture import Architecture, TensorSpec
from stepeval_local.model_format.shape import ModelShape, SizedShape

FILE_TYPES = {
    "q4_k_m": LlamaFileType.MOSTLY_Q4_K_M,
    "q8_0": LlamaFileType.MOSTLY_Q8_0,
    "bf16": LlamaFileType.MOSTLY_BF16,
}
# The type to fall back on when a row is not a whole number of blocks.
_NARROWER = {Type.Q4_K: Type.Q5_0, Type.Q6_K: Type.Q8_0, Type.Q5_0: Type.F16, Type.Q8_0: Type.F16}


def tensor_type(spec: TensorSpec, architecture: Architecture, quant: str) -> Type:
    if len(spec.shape) == 1:
        return Type.F32
    if quant == "q4_k_m":
        chosen = Type.Q6_K if _is_sensitive(spec, architecture) else Type.Q4_K
    else:
        chosen = Type[quant.upper()]
    while spec.shape[-1] % GGML_QUANT_SIZES[chosen][0]:
        chosen = _NARROWER[chosen]
    return chosen


def tensor_size(spec: TensorSpec, kind: Type) -> int:
    block_values, block_bytes = GGML_QUANT_SIZES[kind]
    return math.prod(spec.shape) // block_values * block_bytes


def sized(architecture: Architecture, quant: str) -> SizedShape:
    """Return the model's shape, with the size that its weights will have once converted."""
    sizes = {s: tensor_size(s, tensor_type(s, architecture, quant)) for s in architecture.tensors()}
    in_layers = sum(size for spec, size in sizes.items() if spec.layer is not None)
    return SizedShape(
        **{each.name: getattr(architecture, each.name) for each in fields(ModelShape)},
        weight_bytes=sum(sizes.values()),
        layer_bytes=in_layers // architecture.layers,
        embedding_bytes=0 if architecture.tied else next(iter(sizes.values())),
    )


def file_size(architecture: Architecture, quant: str) -> int:
    """Estimate the size of the GGUF file, including its tokenizer."""
    return sized(architecture, quant).weight_bytes + 64 * architecture.vocabulary


def _is_sensitive(spec: TensorSpec, architecture: Architecture) -> bool:
    if spec.layer is None:
        return spec.gguf_name == "output.weight" or architecture.tied
    eighth = architecture.layers // 8
    outer = spec.layer < eighth or spec.layer >= 7 * architecture.layers // 8
    every_third = (spec.layer - eighth) % 3 == 2
    return (outer or every_third) and spec.gguf_name.endswith(("attn_v.weight", "ffn_down.weight"))
